//go:build linux || darwin

package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/advice"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/guard/guardproc"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/sandbox"
)

var errLauncherDied = errors.New("the launcher died before the command started")

// armDelay is how long a launcher waits before it installs its signal handlers, which takes longer than a short
// command runs. Start returns when the handlers are installed or the command has exited.
const armDelay = 2 * time.Millisecond

// A job is one start of one command.
type job struct {
	broker       *Broker
	token        string
	startTime    time.Time
	command      sandbox.Command
	fileCount    int             // descriptors from this number up are not passed to the command
	ctx          context.Context // bounds the start, and ends when the broker begins to close
	cancel       func()
	sandbox      *sandbox.Sandbox
	passesFiles  bool  // some descriptor is a regular file
	privatePipes []int // the numbers of the descriptors that os/exec created for the command
	proxies      *guardproc.Proxies

	spawning        sync.Once
	process         *sandbox.Process // set by spawning, unless spawnErr is
	spawnErr        error
	hasTerminal     bool
	restoreTerminal func(restore bool)
	started         time.Time

	claimed atomic.Bool // by its launcher, or by abandon
	armed   chan struct{}
	*result
}

// A result outlives its job, for Inspect.
type result struct {
	done   chan struct{}
	report sandbox.Result // valid once done is closed
}

func (b *Broker) newJob(ctx context.Context) *job {
	ctx, endCtx := b.withCloseCancel(ctx)
	return &job{
		broker: b, ctx: ctx, cancel: endCtx, token: rand.Text(), startTime: time.Now(), restoreTerminal: func(bool) {},
		armed: make(chan struct{}), result: &result{done: make(chan struct{})},
	}
}

// tryClaim marks the job as claimed, and reports whether it was unclaimed.
func (j *job) tryClaim() bool { return !j.claimed.Swap(true) }

// acquireSandbox sets j.sandbox to one in which the command can start, and registers the job.
func (j *job) acquireSandbox() (err error) {
	b, c := j.broker, j.command
	if err := checkExec(c); err != nil {
		return err
	}
	program := paths.JoinUncleaned(c.Dir, c.Path)
	if b.instance == nil {
		j.sandbox, err = b.startSandbox(j.ctx, sandbox.Launch{Dir: c.Dir, Env: c.Env, Program: program, PassesFiles: j.passesFiles})
	} else {
		j.sandbox = b.instance
		err = cmp.Or(j.sandbox.Err(), j.sandbox.CheckVisible(c.Dir))
	}
	if err == nil {
		err = j.sandbox.CheckVisible(program)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := cmp.Or(b.checkOpen(), err); err != nil {
		return err
	}
	b.jobs[j.token] = j
	return nil
}

// freeDescriptors closes sandboxes if the process is out of descriptors, since the launcher's
// connection could otherwise never be accepted. Pooled sandboxes are closed first.
func (j *job) freeDescriptors() {
	if j.claimed.Load() {
		return
	}
	probe, err := os.Open(os.DevNull)
	_ = probe.Close() // a nil file is allowed
	if !errors.Is(err, syscall.EMFILE) {
		return
	}
	retired := sandbox.ClosePooled()
	if retired == 0 && j.broker.instance == nil {
		j.sandbox.Stop(fmt.Errorf("%w: %w", sandbox.ErrStopped, syscall.EMFILE))
	}
}

// abandonUnclaimed finishes the job with cause, unless its launcher has connected.
func (j *job) abandonUnclaimed(cause error) {
	if j.tryClaim() {
		j.abortClaimed(cause)
	}
}

// abortClaimed finishes a claimed job whose launcher will get no status.
func (j *job) abortClaimed(cause error) {
	// This waits for startEarly, or keeps it from starting the command.
	j.spawning.Do(func() {})
	if j.process != nil {
		j.process.Kill()
		j.process.Finish(false)
	}
	j.finishJob(PrefixError(cause))
}

func (j *job) finishJob(err error) {
	if j.sandbox != nil && j.broker.instance == nil {
		_ = j.sandbox.Close() // err has the cause
	}
	if j.proxies != nil {
		_ = j.proxies.Flush(closedChannel) // a command that has a status was settled by run
		j.broker.handlers.Go(func() { j.proxies.Wait(j.broker.alive) })
	}
	j.cancel()
	j.broker.mu.Lock()
	delete(j.broker.jobs, j.token)
	j.broker.mu.Unlock()
	j.report.Err = err
	close(j.done)
}

// runCommand starts the command and waits for it. It returns an error if
// there is no exit status to send to the launcher.
func (j *job) runCommand(conn *wire.Conn, pid int, files guardproc.Files) error {
	j.spawnOnce(conn, files)
	defer j.restoreTerminal(false)
	process, err := j.process, j.spawnErr
	if err != nil {
		err = cmp.Or(j.broker.checkOpen(), err)
		if cancelled := j.ctx.Err(); cancelled != nil && errors.Is(err, cancelled) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // as Cancel is about to
		}
		j.finishJob(PrefixError(err))
		return err
	}

	_ = conn.Send(&wire.Started{}) // a dead launcher is detected below
	arm := time.NewTimer(armDelay)
	defer arm.Stop()

	// Stop waiting for the command once its launcher has exited or its broker has closed.
	awaited, cancelWait := context.WithCancel(j.broker.alive)
	defer cancelWait()
	disconnected := make(chan struct{})
	go func() {
		defer cancelWait()
		defer close(disconnected)
		j.forwardSignals(conn, process)
	}()
	var killed, stopped bool
	for running := true; running; {
		select {
		case <-arm.C:
			_ = conn.Send(&wire.Arm{})
		case <-process.Stopped:
			stopped = true
			_ = conn.SendWithDeadline(time.Now().Add(time.Second), &wire.Stopped{})
		case <-process.Exited:
			running = false
		case <-disconnected:
			killed, running = true, false
			if j.broker.instance != nil {
				process.Kill()
			}
		}
	}
	j.collectResult(j.broker.instance == nil)
	outcome := j.report
	lost := sandbox.AsStopped(j.proxies.Flush(awaited.Done()))
	outcome.Err = cmp.Or(outcome.Err, lost)
	if killed {
		j.restoreTerminal(true)
		j.finishJob(PrefixError(lost))
		return nil
	}
	if stopped {
		_ = syscall.Kill(pid, syscall.SIGCONT) // the launcher may have stopped with the command
	}
	if outcome.Err == nil {
		_ = conn.Send(&wire.Exited{Status: uint32(outcome.Status)})
		j.restoreTerminalIfKilled(disconnected)
	}
	j.finishJob(PrefixError(outcome.Err))
	return outcome.Err
}

// collectResult sets j.report for a command that has exited or is to be killed. With isLast, it closes the sandbox too.
func (j *job) collectResult(isLast bool) {
	j.report = j.process.Finish(isLast)
	j.report.Started, j.report.Setup = true, j.started.Sub(j.startTime)
	j.report.Run = max(0, j.report.EndTime.Sub(j.started))
	j.reportHiddenGitFiles()
	if w := j.broker.plan.ExplainTo; w != nil {
		for _, line := range advice.Explain(j.report.Violations, j.report.Dropped, j.report.Status == 0) {
			fmt.Fprintln(w, "srtexec: "+printable.EscapeLine(filepath.Base(j.command.Path)+": "+line))
		}
	}
}

// restoreTerminalIfKilled handles a launcher whose death is not yet known: that hangs up
// the command's pty, so the command's exit may be reported first.
func (j *job) restoreTerminalIfKilled(disconnected <-chan struct{}) {
	if !j.hasTerminal {
		return
	}
	select {
	case <-disconnected:
		j.restoreTerminal(true)
	case <-time.After(time.Second): // the launcher is alive, and still printing
	}
}

func (j *job) forwardSignals(conn *wire.Conn, process *sandbox.Process) {
	arm := sync.OnceFunc(func() { close(j.armed) })
	for {
		m, err := conn.Receive()
		if err != nil {
			return
		}
		wire.CloseDescriptors(m)
		switch m := m.(type) {
		case *wire.Armed:
			arm()
		case *wire.Signal:
			process.Signal(m.Signal, m.Group)
		}
	}
}
