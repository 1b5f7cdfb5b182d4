//go:build linux || darwin

package sandbox

import (
	"io"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/reexec/launchid"
)

// A rootProcess is bwrap or sandbox-exec: the one child that holds a sandbox.
type rootProcess struct {
	process *os.Process
	stderr  *os.File
	exited  chan struct{}
	code    int // after exited
	first   firstProcess
}

// startRoot runs args with extra as the descriptors from 3 up.
func (s *Sandbox) startRoot(args, env []string, extra ...*os.File) (*rootProcess, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	stderr, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	r := &rootProcess{stderr: stderr, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// --die-with-parent means the thread that forked, so that must stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		r.process, err = os.StartProcess(args[0], args, &os.ProcAttr{
			Dir: "/", Env: launchid.BuildEnv(env...),
			Files: append([]*os.File{null, null, w}, extra...), Sys: getRootAttributes(),
		})
		started <- err
		if err != nil {
			return
		}
		defer close(r.exited)
		defer s.worker.RunDir.RegisterGroup(r.process.Pid)()
		state, _ := r.process.Wait()
		r.code = state.ExitCode()
		if r.code < 0 {
			// Killed at the wrong moment, bwrap leaves a child that waits for it for ever.
			_ = syscall.Kill(-r.process.Pid, syscall.SIGKILL)
		}
	}()
	if err := <-started; err != nil {
		_ = stderr.Close()
		return nil, err
	}
	return r, nil
}

// readStderr returns the output of the root process. Call it after killProcesses.
func (r *rootProcess) readStderr() string {
	_ = r.stderr.SetReadDeadline(time.Now().Add(time.Second))
	text, _ := io.ReadAll(io.LimitReader(r.stderr, 2000))
	return strings.TrimSpace(string(text))
}

func (r *rootProcess) closeFiles() {
	_ = r.stderr.Close()
	r.first.closePidfd()
}
