package violation

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// Limits on the memory that one command can make its caller allocate.
const (
	MaxViolations = 100
	maxQueued     = 1000 // the queue of a slow callback
	maxTargetSize = 4096
)

// A Log collects one command's violations. It is safe for concurrent use.
type Log struct {
	ignore   []string
	callback func(settings.Violation)

	mu         sync.Mutex
	kept       []settings.Violation
	dropped    hashSet
	queue      []settings.Violation
	delivering chan struct{} // not nil while a goroutine calls callback; closed when it stops
}

// NewLog applies the ignoreViolations setting to commandLine, as srt does. If callback is
// not nil, it gets each violation in order, on another goroutine.
func NewLog(ignore map[string][]string, commandLine string, callback func(settings.Violation)) *Log {
	l := &Log{callback: callback}
	for pattern, parts := range ignore {
		if pattern == "*" || strings.Contains(commandLine, pattern) {
			l.ignore = append(l.ignore, parts...)
		}
	}
	return l
}

// Add records v, once, unless the settings ignore part of text. It never waits for the callback.
func (l *Log) Add(v settings.Violation, text string) {
	if slices.ContainsFunc(l.ignore, func(part string) bool { return strings.Contains(text, part) }) {
		return
	}
	v.Target = strings.Clone(v.Target[:min(len(v.Target), maxTargetSize)])
	l.mu.Lock()
	defer l.mu.Unlock()
	same := func(other settings.Violation) bool {
		return other.Target == v.Target && other.Kind == v.Kind && other.Reason == v.Reason
	}
	switch {
	case slices.ContainsFunc(l.kept, same):
	case len(l.kept) < MaxViolations:
		l.kept = append(l.kept, v)
	default:
		l.dropped.add(fmt.Sprint(v.Kind, "\x00", v.Target, "\x00", v.Reason))
	}
	if l.callback == nil || len(l.queue) == maxQueued || slices.ContainsFunc(l.queue, same) {
		return
	}
	l.queue = append(l.queue, v)
	if l.delivering == nil {
		l.delivering = make(chan struct{})
		go l.deliverQueued()
	}
}

func (l *Log) deliverQueued() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.queue) > 0 {
		v := l.queue[0]
		l.queue = l.queue[1:]
		l.mu.Unlock()
		l.callback(v)
		l.mu.Lock()
	}
	close(l.delivering)
	l.delivering = nil
}

// GetViolations returns the violations so far, and how many more were dropped. It waits up to a
// second for the callback's queue to drain; the rest is delivered later.
func (l *Log) GetViolations() (kept []settings.Violation, dropped int) {
	l.mu.Lock()
	delivering := l.delivering
	kept, dropped = slices.Clone(l.kept), len(l.dropped)
	l.mu.Unlock()
	if delivering != nil {
		select {
		case <-delivering:
		case <-time.After(time.Second):
		}
	}
	return kept, dropped
}
