//go:build linux || darwin

package worker

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// Limits on workers, each of which holds about 90 MB.
const (
	maxWorkers     = 12
	maxIdle        = 3
	acquireTimeout = time.Minute
)

// A Spec is the configuration of a worker. Sandboxes with equal Specs share one.
type Spec struct {
	CLIs     []string
	Settings settings.Settings  // the part that srt fixes when it starts
	Masked   map[string]*string // srt keeps one real value for each masked variable
	Debug    *io.Writer         // by address, since writers may not be comparable
}

// A Key is equal for Specs that can share a worker.
type Key [sha256.Size]byte

// Key covers the variables that srt reads, too.
func (s Spec) Key() Key {
	h := sha256.New()
	_ = json.NewEncoder(h).Encode(s.Settings) // they have been marshalled before
	_ = json.NewEncoder(h).Encode(s.Masked)
	fmt.Fprintf(h, "%q %p", s.CLIs, s.Debug)
	for _, name := range []string{"PATH", "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "NODE_EXTRA_CA_CERTS"} {
		fmt.Fprintf(h, "%q", os.Getenv(name))
	}
	return Key(h.Sum(nil))
}

// A Pool shares workers among sandboxes, and retires those that sit idle.
type Pool struct {
	IdleTimeout time.Duration
	OnEmpty     func() // called when the last worker has gone

	sawDeath atomic.Bool

	mu      sync.Mutex
	workers []*Worker // least recently used first
	pins    map[Key]int
	freed   chan struct{} // closed when there may be room
}

// Acquire returns a running worker for spec, which the caller must Release.
func (p *Pool) Acquire(ctx context.Context, spec Spec) (*Worker, error) {
	key := spec.Key()
	limit := time.After(acquireTimeout)
	w, freed := p.tryAcquire(spec, key)
	for w == nil {
		select {
		case <-freed:
			w, freed = p.tryAcquire(spec, key)
		case <-limit:
			return nil, fmt.Errorf("%d different network or credential policies have been in use for %s, which is the limit; end some commands first", maxWorkers, acquireTimeout)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if err := w.starting.waitUntilDone(ctx); err != nil {
		w.Release()
		return nil, err
	}
	return w, nil
}

// tryAcquire returns a worker, or else a channel that is closed when there may be room for one.
func (p *Pool) tryAcquire(spec Spec, key Key) (*Worker, <-chan struct{}) {
	var evicted []*Worker
	defer func() { p.stopWorkers(evicted) }()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		if w.key == key && w.isUsable() {
			w.users++
			return w, nil
		}
	}
	if len(p.workers) >= maxWorkers {
		evicted = p.removeIdle(func(*Worker) bool { return true })
		if evicted == nil {
			if p.freed == nil {
				p.freed = make(chan struct{})
			}
			return nil, p.freed
		}
	}
	w := newWorker(p, spec, key)
	w.users++
	p.workers = append(p.workers, w)
	return w, nil
}

// Release undoes Acquire.
func (w *Worker) Release() {
	p := w.pool
	p.mu.Lock()
	w.users--
	p.workers = append(slices.DeleteFunc(p.workers, func(other *Worker) bool { return other == w }), w)
	if w.idle == nil {
		w.idle = time.AfterFunc(p.IdleTimeout, func() { p.stopIdle(func(other *Worker) bool { return other == w }) })
	}
	w.idle.Reset(p.IdleTimeout)
	surplus := -maxIdle
	for _, other := range p.workers {
		if other.users == 0 {
			surplus++
		}
	}
	retired := p.removeIdle(func(other *Worker) bool {
		surplus--
		return surplus >= 0 || !other.isUsable()
	})
	if p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
	p.mu.Unlock()
	p.stopWorkers(retired)
}

// Pin records that the worker for key will be needed again. unpin reverts that, and with stop set, stops the
// worker if it has no other pins or users.
func (p *Pool) Pin(key Key) (unpin func(stop bool)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pins == nil {
		p.pins = map[Key]int{}
	}
	p.pins[key]++
	return func(stop bool) {
		p.mu.Lock()
		p.pins[key]--
		if p.pins[key] == 0 {
			delete(p.pins, key)
		}
		p.mu.Unlock()
		p.stopIdle(func(w *Worker) bool { return stop && w.key == key && p.pins[key] == 0 })
	}
}

func (p *Pool) stopIdle(which func(*Worker) bool) {
	p.mu.Lock()
	retired := p.removeIdle(which)
	p.mu.Unlock()
	p.stopWorkers(retired)
}

func (p *Pool) removeIdle(which func(*Worker) bool) (removed []*Worker) {
	var kept []*Worker
	for _, w := range p.workers {
		if w.users == 0 && which(w) {
			removed = append(removed, w)
		} else {
			kept = append(kept, w)
		}
	}
	p.workers = kept
	return removed
}

func (p *Pool) stopWorkers(workers []*Worker) {
	for _, w := range workers {
		w.releaseResources()
	}
	p.mu.Lock()
	empty := len(p.workers) == 0
	p.mu.Unlock()
	if empty && len(workers) > 0 && p.OnEmpty != nil {
		p.OnEmpty()
	}
}

// Trim stops every worker that no sandbox is using.
func (p *Pool) Trim() { p.stopIdle(func(*Worker) bool { return true }) }
