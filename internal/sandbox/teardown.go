//go:build linux || darwin

package sandbox

import (
	"context"
	"slices"
	"syscall"

	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/internal/srt/worker"
)

func (s *Sandbox) handshakeAndSupervise(ctx context.Context) {
	_ = s.handshakeAgent(ctx) // it stops the sandbox
	s.superviseUntilStopped()
}

// superviseUntilStopped returns once the sandbox has ended, for whatever cause, and has been torn down.
func (s *Sandbox) superviseUntilStopped() {
	s.reading.Go(func() { s.Stop(s.readAgent()) })
	select {
	case <-s.onState(stateStopping):
	case <-s.root.exited:
		s.Stop(errDied)
	case <-s.worker.Dead():
		// The proxy's port can now be bound by any process.
		s.Stop(wrapStopped(worker.ErrDied))
	}
	s.tearDown(ErrClosed)
}

func (s *Sandbox) tearDown(cause error) {
	s.Stop(cause)
	// The kernel takes longer to destroy the namespaces than a short command runs. For a pooled
	// sandbox with no process left, the caller does not wait for that.
	if s.isPooled && s.isEmpty.Load() {
		s.releaseResources()
		s.advanceTo(stateStopped)
		s.endProcesses()
	} else {
		s.endProcesses()
		s.releaseResources()
	}
	if s.stateDir != "" {
		_ = rundir.RemoveAll(s.stateDir) // on failure, the cleanup process removes it
	}
	_ = s.innerRoot.Close() // a nil file is allowed
	for _, undo := range slices.Backward(s.cleanups) {
		undo()
	}
	s.factory.mu.Lock()
	delete(s.factory.live, s)
	s.factory.mu.Unlock()
	s.advanceTo(stateStopped) // a pooled sandbox may be there already
	s.advanceTo(stateRemoved)
}

// endProcesses returns once no process of the sandbox is left.
func (s *Sandbox) endProcesses() {
	if s.root != nil {
		s.killProcesses()
		s.root.closeFiles()
	}
	if s.conn != nil {
		s.conn.Close()
	}
	s.reading.Wait()
}

// releaseResources closes the relay, the guard and the mounts. No process of a command may remain.
func (s *Sandbox) releaseResources() {
	if s.relay != nil {
		s.relay.Close()
		s.flushViolations()
	}
	s.supervisors.Wait()
	if err := s.releaseConfinement(); err != nil {
		s.mu.Lock()
		s.err = err
		s.mu.Unlock()
	}
	s.markClaims()
	// Only the command's own files must be removed before Wait returns.
	if s.tmp != "" && (s.spec.PrivateTmp != nil || syscall.Rmdir(s.tmp) != nil) {
		_ = rundir.RemoveAll(s.stateDir)
	}
}

func (s *Sandbox) markClaims() {
	for _, claim := range s.spec.Claims {
		claim.WriteMarker()
	}
}
