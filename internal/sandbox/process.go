//go:build linux || darwin

package sandbox

import (
	"cmp"
	"context"
	"io/fs"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/guard/guardproc"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/sandbox/usage"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Command is what to run in a sandbox.
type Command struct {
	Path, Dir string // Dir is absolute
	Args, Env []string
	Files     guardproc.Files

	NewSession  bool
	Controlling bool // the first standard descriptor that is a terminal becomes the controlling one

	Cmd     *exec.Cmd // for the caller's callbacks
	Context context.Context
}

// A Process is a command that has started.
type Process struct {
	Stopped chan struct{} // gets a value when a signal stops it
	Exited  chan struct{} // closed when it, or the sandbox, has ended

	sandbox        *Sandbox
	command        Command
	id             wire.ID
	commandID      uint64 // 0 where a sandbox has only one command
	credential     *worker.Credential
	log            *violation.Log
	record         violation.Record
	releaseJournal func() // removes a temporary journal; may be nil

	once  sync.Once
	end   *wire.Exited // nil if the sandbox ended first
	ended time.Time
}

// Spawn starts c. The caller must call Finish on the Process.
func (s *Sandbox) Spawn(c Command) (*Process, error) {
	p := &Process{Stopped: make(chan struct{}, 1), Exited: make(chan struct{}), sandbox: s, command: c, id: s.newID()}
	var callback func(settings.Violation)
	if s.onViolation != nil {
		callback = func(v settings.Violation) {
			defer s.recoverCallback("OnViolation")
			s.onViolation(c.Cmd, v)
		}
	}
	p.log = violation.NewLog(s.spec.IgnoreViolations, strings.Join(c.Args, " "), callback)
	p.credential = s.newCredential(func() *Process { return p })
	if !hasNetworkNamespace { // the command connects straight to the proxy, which must know its credential first
		s.worker.Flush()
	}
	err := p.requestSpawn()
	if errno, ok := err.(syscall.Errno); ok {
		err = &fs.PathError{Op: "fork/exec", Path: c.Path, Err: errno}
	}
	if err != nil {
		p.unregisterProcess()
		p.finishJournal()
		return nil, err
	}
	go func() {
		select {
		case <-p.Exited:
		case <-s.onState(stateRemoved):
			p.setExited(nil)
		}
	}()
	return p, nil
}

func (p *Process) requestSpawn() error {
	s, c := p.sandbox, p.command
	env, err := s.buildEnvironment(c.Env, p.credential)
	if err != nil {
		return err
	}
	if err := s.Ready(); err != nil {
		return err
	}
	s.prepareNetwork()
	s.advanceTo(stateRunning)
	// Command IDs can only decrease, so they must reach the agent in order.
	s.spawning.Lock()
	defer s.spawning.Unlock()
	if s.launch.Program == "" && s.nextCommandID > 1 {
		s.nextCommandID--
		p.commandID = s.nextCommandID
	}
	s.mu.Lock()
	s.processes[p.id] = p
	s.byCommandID[p.commandID] = p
	s.mu.Unlock()
	p.createJournal()
	_, err = callAgentWithTimeout[*wire.Started](s, &wire.Spawn{
		ID: p.id, Path: s.translateProgramPath(c.Path), Dir: paths.ResolveExisting(c.Dir), Args: c.Args, Env: env, Files: c.Files.ByNumber, Wrapped: c.Files.Wrapped,
		NewSession: c.NewSession, Controlling: c.Controlling, CommandID: p.commandID,
	})
	return err
}

func (p *Process) setExited(end *wire.Exited) {
	p.once.Do(func() {
		p.end, p.ended = end, time.Now()
		close(p.Exited)
	})
}

func (p *Process) handleMessage(m wire.Message) {
	switch m := m.(type) {
	case *wire.Exited:
		// A status that comes while the sandbox is being killed is not the command's own.
		if status := syscall.WaitStatus(m.Status); p.sandbox.Err() == nil && (status.Exited() || status.Signaled()) {
			p.sandbox.isEmpty.Store(m.Last)
			p.setExited(m)
		}
	case *wire.Stopped:
		select {
		case p.Stopped <- struct{}{}:
		default:
		}
	}
}

// Signal sends sig to the command, or to its process group.
func (p *Process) Signal(sig syscall.Signal, group bool) {
	p.sandbox.sendToAgent(&wire.Signal{ID: p.id, Signal: sig, Group: group})
}

// Kill ends the command and all that it has started, and waits for the command.
func (p *Process) Kill() {
	defer time.AfterFunc(agentTimeout, func() { p.sandbox.Stop(errUnresponsive) }).Stop()
	p.sandbox.sendToAgent(&wire.Signal{ID: p.id, Signal: syscall.SIGKILL, Group: true, CommandID: p.commandID})
	<-p.Exited
}

// Finish returns the result. Call it after Exited, or instead of Kill. With last, it closes the sandbox too.
func (p *Process) Finish(last bool) (o Result) {
	s := p.sandbox
	if p.hasFailed() {
		s.waitForSystemLog()
	}
	if last {
		select {
		case <-p.Exited:
			if p.end != nil {
				o.Killed = s.waitForLeftovers(p.command.Context)
			}
		default: // the agent will not report the command's usage
			s.getUsage(s.Ready() == nil)
		}
		o.Err = s.Close()
		o.Usage = s.getUsage(false)
	} else {
		if p.command.Context.Err() != nil { // it may have exited by itself, as on SIGTERM
			p.Kill()
		}
		s.flushViolations()
		o.Err = s.flushGuard()
		s.markClaims()
		o.Err = cmp.Or(s.checkConfinement(), o.Err)
	}
	<-p.Exited
	o.EndTime = p.ended
	if p.end == nil {
		o.Err = s.Err()
		o.Usage = s.getUsage(false)
	} else {
		o.Status = syscall.WaitStatus(p.end.Status)
		o.Usage = usage.Max(o.Usage, settings.Usage{CPU: p.end.CPU, PeakMemory: p.end.PeakMemory})
	}
	// The command may have exceeded a limit, and exited, between two samples.
	if err := wrapStopped(usage.CheckLimits(s.spec.Limits, o.Usage, 0)); err != nil {
		s.Stop(err)
		o.Err = cmp.Or(o.Err, err)
	}
	p.unregisterProcess()
	o.Violations, o.Dropped = p.log.GetViolations()
	o.Footprint, o.Journal = p.record.GetFootprint(), p.finishJournal()
	return o
}

func (p *Process) hasFailed() bool {
	select {
	case <-p.Exited:
		return p.end != nil && p.end.Status != 0
	default:
		return false
	}
}

func (p *Process) unregisterProcess() {
	p.credential.Close()
	s := p.sandbox
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.processes, p.id)
	delete(s.byCommandID, p.commandID)
}
