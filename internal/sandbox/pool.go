//go:build linux || darwin

package sandbox

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/srt/worker"
)

// Most of a fresh sandbox's time is its start. So once a Factory has started the same one
// twice, it starts the next in advance. A pooled sandbox is used once, and only if the Spec,
// the disk and the process state are unchanged since its start.
const (
	maxPooledPerFactory = 2
	maxPooled           = 8 // in the process
	// refillDelay lets a short command finish before its successor competes for the processor.
	refillDelay = 10 * time.Millisecond
)

var errUnused = errors.New("the sandbox was never used")

// A pooledSandbox is a sandbox that waits for its command.
type pooledSandbox struct {
	*Sandbox
	started  chan struct{}
	snapshot *hostSnapshot // valid once started is closed; nil if the start failed
	expiry   *time.Timer
}

// pool holds the pooled sandboxes of every Factory, oldest first.
var pool struct {
	sync.Mutex
	waiting []*pooledSandbox
	trims   int // a refill that was scheduled before a Trim is canceled
}

// takePooled removes from the pool up to limit sandboxes that match.
func takePooled(limit int, match func(*pooledSandbox) bool) (taken []*pooledSandbox) {
	pool.Lock()
	defer pool.Unlock()
	pool.waiting = slices.DeleteFunc(pool.waiting, func(s *pooledSandbox) bool {
		if len(taken) == limit || !match(s) {
			return false
		}
		s.expiry.Stop()
		taken = append(taken, s)
		return true
	})
	return taken
}

// closePooled stops the pooled sandboxes that match, and waits until they are removed.
func closePooled(match func(*pooledSandbox) bool) (count int) {
	taken := takePooled(maxPooled, match)
	for _, s := range taken {
		s.discardUnused()
		<-s.onState(stateRemoved)
	}
	return len(taken)
}

func (s *pooledSandbox) discardUnused() {
	s.Stop(errUnused)
	<-s.started
	s.snapshot.closeMountTable()
}

// ClosePooled stops every pooled sandbox, and returns their number.
func ClosePooled() int {
	pool.Lock()
	pool.trims++
	pool.Unlock()
	return closePooled(func(*pooledSandbox) bool { return true })
}

// Trim stops the pooled sandboxes, and then every worker that no sandbox is using.
func Trim() {
	ClosePooled()
	Workers.Trim()
}

// isEquivalent reports whether two plans would give the same sandbox.
func (p plan) isEquivalent(other plan) bool {
	return p.launch.PassesFiles == other.launch.PassesFiles && reflect.DeepEqual(p.spec, other.spec)
}

// canPool reports whether the sandbox of p creates no placeholders, and holds no copy of a file that could change.
func (p plan) canPool() bool {
	return p.launch.Program != "" && p.spec.Mode == policy.ModeGuard && reflect.ValueOf(p.spec.Credentials).IsZero()
}

// takeFromPool returns a pooled sandbox that is equivalent to p, or nil. It also schedules a refill.
func (f *Factory) takeFromPool(e *worker.Worker, p plan) *Sandbox {
	if !p.canPool() {
		return nil
	}
	f.mu.Lock()
	repeats := f.lastPlan != nil && f.lastPlan.isEquivalent(p)
	f.lastPlan, f.lastWorker = &p, e
	f.mu.Unlock()
	isOurs := func(s *pooledSandbox) bool { return s.factory == f }
	for repeats {
		taken := takePooled(1, isOurs)
		if taken == nil {
			break
		}
		s := taken[0]
		<-s.started
		if s.worker == e && s.snapshot != nil && s.plan.isEquivalent(p) && s.Err() == nil && s.checkConfinement() == nil && s.snapshot.isUnchanged() {
			s.snapshot.closeMountTable()
			f.scheduleRefill()
			return s.Sandbox
		}
		s.discardUnused()
	}
	for _, s := range takePooled(maxPooled, isOurs) {
		s.discardUnused()
	}
	if repeats {
		f.scheduleRefill()
	}
	return nil
}

func (f *Factory) countPooled() (ours, all int) {
	for _, s := range pool.waiting {
		if s.factory == f {
			ours++
		}
	}
	return ours, len(pool.waiting)
}

// scheduleRefill refills the pool after refillDelay, or at once if it is empty.
func (f *Factory) scheduleRefill() {
	pool.Lock()
	left, _ := f.countPooled()
	f.trimsSeen = pool.trims
	pool.Unlock()
	delay := refillDelay
	if left == 0 {
		delay = 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refillTimer == nil {
		f.refillTimer = time.AfterFunc(delay, f.refillPool)
	} else {
		f.refillTimer.Reset(delay)
	}
}

func (f *Factory) refillPool() {
	for {
		s := f.addPooled()
		if s == nil {
			return
		}
		s.snapshot = s.takeHostSnapshot()
		err := s.startRootProcess(context.Background())
		if err != nil {
			s.snapshot.closeMountTable()
			s.snapshot = nil
		}
		close(s.started)
		if err != nil {
			s.tearDown(err)
			return
		}
		go s.handshakeAndSupervise(context.Background())
	}
}

// addPooled adds a sandbox that is not started yet, or returns nil if the pool is full or closed.
func (f *Factory) addPooled() *pooledSandbox {
	pool.Lock()
	defer pool.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	ours, all := f.countPooled()
	if f.closed || f.trimsSeen != pool.trims || ours >= maxPooledPerFactory || all >= maxPooled || !f.lastWorker.Retain() {
		return nil
	}
	s := &pooledSandbox{Sandbox: newSandbox(f, f.lastWorker, *f.lastPlan), started: make(chan struct{})}
	s.isPooled = true
	s.cleanups = append(s.cleanups, s.worker.Release)
	s.expiry = time.AfterFunc(Workers.IdleTimeout, func() { closePooled(func(other *pooledSandbox) bool { return other == s }) })
	f.live[s.Sandbox] = true
	pool.waiting = append(pool.waiting, s)
	return s
}
