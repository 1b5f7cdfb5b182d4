//go:build linux || darwin

package launcher

import (
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/srtkit/srtkit/internal/reexec/tty"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// catchAllSignals catches every signal that can be passed on. URG and PROF belong to
// the Go runtime, CHLD to the group probe, and TTIN and TTOU to the terminal relay.
func catchAllSignals() chan os.Signal {
	var all []os.Signal
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		switch sig {
		case syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGURG, syscall.SIGPROF, syscall.SIGCHLD, syscall.SIGTTIN, syscall.SIGTTOU:
		default:
			all = append(all, sig)
		}
	}
	caught := make(chan os.Signal, 64)
	signal.Notify(caught, all...)
	return caught
}

// A forwarder passes the launcher's signals to the command.
type forwarder struct {
	conn     *wire.Conn
	probe    *groupProbe // nil unless the launcher leads a process group
	stopping atomic.Bool // a TSTP has been passed on
	stopped  atomic.Bool // the command has stopped, and the launcher's own SIGTSTP is pending
}

func newForwarder(conn *wire.Conn) *forwarder {
	f := &forwarder{conn: conn}
	if syscall.Getpgrp() == os.Getpid() {
		f.probe = startGroupProbe()
	}
	return f
}

func (f *forwarder) forwardSignals(t *terminal) {
	caught := catchAllSignals()
	f.probe.waitUntilReady()
	_ = f.conn.Send(&wire.Armed{}) // the main loop sees a lost caller
	for s := range caught {
		sig := s.(syscall.Signal)
		toGroup := f.wasSentToGroup(sig)
		switch sig {
		case syscall.SIGWINCH:
			if t.syncSize() {
				continue // the pty has told the command
			}
		case syscall.SIGTSTP:
			if f.stopped.Swap(false) {
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
				continue
			}
			f.stopping.Store(true)
		case syscall.SIGCONT:
			f.stopping.Store(false)
			t.enterRawMode()
		}
		_ = f.conn.Send(&wire.Signal{Signal: sig, Group: toGroup})
	}
}

// wasSentToGroup reports whether the command's children would have got sig too.
func (f *forwarder) wasSentToGroup(sig syscall.Signal) bool {
	if f.probe != nil {
		return f.probe.hasReceived(sig)
	}
	// In the caller's own group, signals to the group come from job control.
	switch sig {
	case syscall.SIGCONT:
		return true
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTSTP:
		fd, err := syscall.Open("/dev/tty", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if err != nil {
			return false
		}
		defer wire.CloseAll([]int{fd})
		return !tty.IsInBackground(fd)
	}
	return false
}

// followStop stops the launcher once a TSTP has stopped the command, so that a
// shell sees its job stop.
func (f *forwarder) followStop(t *terminal) {
	session, _, _ := syscall.RawSyscall(syscall.SYS_GETSID, 0, 0, 0)
	switch {
	case f.stopping.Swap(false):
		t.restoreModes()
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	case !t.isRaw():
	case int(session) == syscall.Getpgrp(): // there is no shell to continue the job
		_ = f.conn.Send(&wire.Signal{Signal: syscall.SIGCONT, Group: true})
	default: // Ctrl-Z went to the pty alone, and was meant for the whole job
		t.restoreModes()
		f.stopped.Store(true)
		_ = syscall.Kill(0, syscall.SIGTSTP)
	}
}

func (f *forwarder) close() {
	if f != nil {
		f.probe.close()
	}
}
