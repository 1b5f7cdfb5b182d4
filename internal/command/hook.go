//go:build linux || darwin

package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srtkit/srtkit/internal/reexec/launchid"
)

// Command returns a command that holds no resources until it is started.
func (b *Broker) Command(ctx context.Context, name string, args []string) *exec.Cmd {
	return b.newHook(ctx, name, args).cmd
}

func (b *Broker) newHook(ctx context.Context, name string, args []string) *hook {
	found := exec.CommandContext(ctx, cmp.Or(b.plan.Intercepted.Programs[name], name))
	p := program{name, found.Path}
	b.mu.Lock()
	if b.numbers[p] == 0 {
		b.programs = append(b.programs, p)
		b.numbers[p] = len(b.programs)
	}
	t := b.launchID
	t.Program = b.numbers[p]
	b.mu.Unlock()

	h := &hook{Context: ctx, broker: b, program: p, path: t.Path()}
	cmd := exec.CommandContext(h, h.path, args...)
	cmd.Err, cmd.Env, cmd.Dir = found.Err, b.plan.Environ(), b.dir
	cmd.Cancel = func() error {
		err := cmd.Process.Kill()
		if h.job != nil {
			<-h.job.done
		}
		return err
	}
	h.cmd = cmd
	return h
}

// A hook is a Cmd's context. os/exec has no callback for the start of a command,
// but it calls the context's Done at three points:
//
//  1. Start, before the fork. The sandbox is created here, so that a failure is
//     Start's error, and Env is replaced, so that LD_PRELOAD and the like
//     never reach the launcher.
//  2. Start, after the fork. Waiting here for the launcher means that no
//     signal comes too early for it.
//  3. The goroutine that Wait waits for. Waiting here means that the sandbox
//     has ended when Wait returns, even if the launcher was killed.
//
// checkOrder verifies the first, on which safety depends. A launcher that connects without these
// calls, as for a Cmd rebuilt from Args, is still sandboxed: see claimJob.
type hook struct {
	context.Context
	broker  *Broker
	program program
	path    string
	cmd     *exec.Cmd

	mu        sync.Mutex
	doneCalls int
	err       error
	job       *job
	env       []string
	forked    atomic.Bool
}

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (h *hook) Done() <-chan struct{} {
	h.mu.Lock()
	h.doneCalls++
	doneCalls := h.doneCalls
	h.mu.Unlock()
	switch {
	case doneCalls == 1 && h.Context.Err() == nil:
		if err := h.handleBeforeFork(); err != nil {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.err = err
			return closedChannel
		}
		return nil // Start has already checked the context
	case h.job == nil:
	case doneCalls == 2:
		h.handleAfterFork()
		return h.job.done // not nil, or os/exec would not call Done again
	case isCalledByWatcher():
		select {
		case <-h.job.done:
		case <-h.Context.Done():
		}
	}
	return h.Context.Done()
}

// isCalledByWatcher reports whether os/exec's watchCtx goroutine called Done, rather than Start.
func isCalledByWatcher() bool {
	pc, _, _, _ := runtime.Caller(2)
	return strings.HasSuffix(runtime.FuncForPC(pc).Name(), ".watchCtx")
}

func (h *hook) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err != nil {
		return h.err
	}
	return h.Context.Err()
}

func (h *hook) handleBeforeFork() error {
	cmd := h.cmd
	j := h.broker.newJob(h.Context)
	storeResult(cmd, j)
	err := fmt.Errorf("the command's Path was changed to %q, which would run it outside the sandbox; make a new command instead", cmd.Path)
	if cmd.Path == h.path {
		err = cmp.Or(launchid.CheckPath(h.path), j.readCommand(cmd, h.program))
	}
	if err == nil {
		err = j.acquireSandbox()
	}
	if err == nil {
		err = h.watchFork(j)
		if err != nil && !j.tryClaim() {
			return PrefixError(err) // Close has finished the job
		}
	}
	if err != nil {
		if h.Context.Err() != nil {
			err = h.Context.Err()
		} else if !isOSExecError(err) {
			err = PrefixError(err)
		}
		j.finishJob(err)
		return err
	}
	h.job, h.env = j, cmd.Env

	cmd.Env = launchid.BuildEnv(launchid.JobVar + "=" + j.token)
	if cmd.Cancel == nil {
		// This cancels nothing, but without a Cancel os/exec would not call Done again.
		cmd.Cancel = func() error { return os.ErrProcessDone }
	}
	return nil
}

// watchFork releases the job's sandbox if the fork fails. No callback reports that, but
// Start always closes the pipes that were created for the command.
func (h *hook) watchFork(j *job) error {
	stdout := h.cmd.Stdout
	h.cmd.Stdout = nil
	unused, err := h.cmd.StdoutPipe()
	h.cmd.Stdout = stdout
	if err != nil {
		return err
	}
	go func() {
		_, _ = unused.Read(make([]byte, 1))
		_ = unused.Close()
		if !h.forked.Load() {
			j.abandonUnclaimed(errors.New("the launcher did not start"))
		}
	}()
	return nil
}

func (h *hook) handleAfterFork() {
	h.forked.Store(true)
	j, process := h.job, h.cmd.Process
	h.cmd.Env, h.env = h.env, nil
	if process == nil {
		j.abandonUnclaimed(errors.New("a copy of the command was started"))
		return
	}
	numbers := []int{0, 1, 2}
	for i, file := range h.cmd.ExtraFiles {
		if file != nil {
			numbers = append(numbers, 3+i)
		}
	}
	j.startEarly(process.Pid, numbers)
	// A launcher that exits before it connects can only be detected by polling.
	poll := time.NewTicker(10 * time.Millisecond)
	defer poll.Stop()
	for {
		select {
		case <-j.armed:
			return
		case <-j.done:
			return
		case <-poll.C:
			if hasExited(process.Pid) {
				j.abandonUnclaimed(errLauncherDied)
			} else if err := h.Context.Err(); err != nil && !j.claimed.Load() {
				_ = process.Kill() // it has not connected, so it could forward no signal
				j.abandonUnclaimed(err)
			} else {
				j.freeDescriptors()
			}
		}
	}
}
