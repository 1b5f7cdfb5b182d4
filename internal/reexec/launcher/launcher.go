//go:build linux || darwin

package launcher

import (
	"os"
	"syscall"

	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/reexec/tty"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

func init() {
	if t, ok := launchid.GetCurrent(); ok {
		l := &launcher{}
		l.exitWithError(l.runCommand(t))
	}
	if launchid.HasRole("group-probe") {
		serveGroupProbe()
	}
}

type launcher struct {
	conn     *wire.Conn
	terminal *terminal // nil without one
	signals  *forwarder
}

// runCommand exits with the command's status. It returns only on failure, with the reason.
func (l *launcher) runCommand(t launchid.ID) string {
	if t.Program == 0 {
		return "the command's Path was changed; leave it as srtexec set it"
	}
	fds, err := wire.ListInherited()
	if err != nil {
		return err.Error()
	}
	l.conn, err = connectToCaller(t)
	if err != nil {
		return "cannot reach the Sandbox that made this command; is it closed? " + err.Error()
	}
	dir, _ := syscall.Getwd() // the caller refuses an empty one, if it needs it
	launch := &wire.Launch{Program: t.Program, Dir: dir, Args: os.Args, Env: syscall.Environ(), Files: map[int]int{}}
	for _, fd := range fds {
		launch.Files[fd] = fd
		syscall.CloseOnExec(fd) // the group probe would hold a pipe open
	}
	launch.Wrapped, err = wire.WrapFiles(launch.Files)
	if err == nil {
		err = l.conn.Send(launch)
	}
	if err != nil {
		return err.Error()
	}
	for _, number := range launch.Wrapped {
		_ = syscall.Close(launch.Files[number])
	}
	l.signals = newForwarder(l.conn)
	for {
		m, err := l.conn.Receive()
		if err != nil {
			return "the calling process has gone, and the sandbox with it"
		}
		switch m := m.(type) {
		case *wire.UseTerminal:
			l.terminal = relayTerminal(m.Master)
		case *wire.Started:
			// Close the descriptors, so that a pipe reaches EOF when the command closes it. exitWithError still needs
			// stderr.
			for _, fd := range fds {
				if fd != 2 && (fd > 2 || !tty.IsTerminal(fd)) {
					releaseDescriptor(fd)
				}
			}
		case *wire.Arm:
			go l.signals.forwardSignals(l.terminal)
		case *wire.Stopped:
			l.signals.followStop(l.terminal)
		case *wire.Failed:
			return m.Reason
		case *wire.Exited:
			l.releaseResources()
			ExitWithStatus(syscall.WaitStatus(m.Status))
		}
	}
}

func connectToCaller(t launchid.ID) (*wire.Conn, error) {
	fd, err := wire.NewSocket(syscall.AF_UNIX)
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; err == syscall.EINTR; {
		err = syscall.Connect(fd, &syscall.SockaddrUnix{Name: t.Socket()})
	}
	if err != nil {
		return nil, err
	}
	// Another user could have bound the address after the caller closed it.
	if _, uid, _ := wire.GetPeerCredentials(fd); uid != os.Geteuid() {
		return nil, syscall.EACCES
	}
	return wire.NewConn(fd, wire.MaxCommand), nil
}

// releaseDescriptor closes fd. A standard descriptor is reopened on /dev/null, so that its number is not
// reused.
func releaseDescriptor(fd int) {
	_ = syscall.Close(fd)
	if fd <= 2 {
		_, _ = syscall.Open(os.DevNull, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	}
}

func (l *launcher) releaseResources() {
	l.terminal.close()
	l.signals.close()
}

func (l *launcher) exitWithError(reason string) {
	l.releaseResources()
	_, _ = syscall.Write(2, []byte("srtexec: "+reason+"\n"))
	// Not os.Exit, which runs the race detector's and the coverage hooks.
	syscall.Exit(FailureStatus)
}

// ExitWithStatus terminates this process with status, which may be death by a signal.
func ExitWithStatus(status syscall.WaitStatus) {
	if status.Signaled() {
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{})
		raiseSignal(status.Signal())
		syscall.Exit(128 + int(status.Signal()))
	}
	syscall.Exit(status.ExitStatus())
}
