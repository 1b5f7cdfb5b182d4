package violation

import (
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// An Action is a kind of successful access by a command.
type Action int

// The actions.
const (
	Read Action = iota
	Wrote
	Ran
	Reached

	// These are the kinds of Wrote for a change that the guard makes.
	Created
	Modified
	Removed
)

// Limits on each list of a Footprint. They are far above what a large build touches.
const (
	maxTargets = 200_000
	maxBytes   = 32 << 20
)

// A Record collects one command's actions. It is safe for concurrent use, and the zero value is ready.
type Record struct {
	mu      sync.Mutex
	targets [Reached + 1]map[string]bool
	bytes   [Reached + 1]int
	dropped hashSet
}

// Add records an action on target, once.
func (r *Record) Add(action Action, target string) {
	if action > Reached {
		action = Wrote
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.targets[action] == nil {
		r.targets[action] = map[string]bool{}
	}
	switch targets := r.targets[action]; {
	case targets[target]:
	case len(targets) == maxTargets || r.bytes[action] > maxBytes:
		r.dropped.add(strconv.Itoa(int(action)) + target)
	default:
		targets[target] = true
		r.bytes[action] += len(target)
	}
}

// GetFootprint returns what has been recorded.
func (r *Record) GetFootprint() settings.Footprint {
	r.mu.Lock()
	defer r.mu.Unlock()
	sorted := func(action Action) []string { return slices.Sorted(maps.Keys(r.targets[action])) }
	return settings.Footprint{Read: sorted(Read), Written: sorted(Wrote), Ran: sorted(Ran), Reached: sorted(Reached), Dropped: len(r.dropped)}
}
