//go:build linux || darwin

package worker

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Unresponsiveness is counted in ticks rather than elapsed time, so that it does not accumulate while the
// caller itself is stopped or starved.
const (
	tick       = 250 * time.Millisecond
	stallTicks = 8   // after this, requests that are queued behind another fail with errStalled
	killTicks  = 240 // then the worker is killed
)

var (
	// ErrDied means that a worker ended while it was in use.
	ErrDied = errors.New("the srt worker died")

	errStalled = errors.New("the srt worker does not answer")
)

// Retry calls attempt again, a few times, while it fails only because its
// worker died or stalled. Each attempt must Acquire a worker anew.
func Retry[T any](attempt func() (T, error)) (result T, err error) {
	const attempts = 4
	for range attempts {
		result, err = attempt()
		if !errors.Is(err, ErrDied) && !errors.Is(err, errStalled) {
			break
		}
	}
	return result, err
}

// waitWithWatchdog receives from ready, and fails if the process dies or stays unresponsive. While ignoreStall
// returns true, only killTicks applies.
func (p *process) waitWithWatchdog(ctx context.Context, ready <-chan struct{}, ignoreStall func() bool) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	lineCount, silentTicks := p.lineCount.Load(), 0
	for {
		select {
		case <-ready:
			return nil
		case <-p.dead:
			return fmt.Errorf("%w (%s) %s", ErrDied, p.cmd.ProcessState, p.output)
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		silentTicks++
		if now := p.lineCount.Load(); now != lineCount {
			lineCount, silentTicks = now, 0
		}
		switch {
		case silentTicks == 1:
			p.sendRequest(request{ID: noWaiter, Op: "flush"})
		case silentTicks >= killTicks:
			p.killGroup()
			return fmt.Errorf("srt was busy with this policy for %s; a glob with many * in one name can take for ever to match", killTicks*tick)
		case silentTicks >= stallTicks && p.initialized.Load():
			p.markStalled()
			if !ignoreStall() {
				return errStalled
			}
		}
	}
}

// markStalled makes the worker unusable for new sandboxes. It starts one more wait, so that a worker that
// never recovers is killed rather than left to block its sandboxes' connections.
func (p *process) markStalled() {
	if p.stalled.Swap(true) {
		return
	}
	go func() { _ = p.waitForBacklog(context.Background()) }()
}

// waitForBacklog returns once the worker has read all that it was sent, however busy it is.
func (p *process) waitForBacklog(ctx context.Context) error {
	return p.waitWithWatchdog(ctx, p.startRequest(request{Op: "flush"}).replied, alwaysWait)
}

func alwaysWait() bool { return true }
func neverWait() bool  { return false }
