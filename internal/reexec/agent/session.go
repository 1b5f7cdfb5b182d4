//go:build linux || darwin

package agent

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/srtkit/srtkit/internal/reexec/tty"
)

// becomeSessionLeader makes the terminal at fd the controlling terminal of the agent's session, as a shell
// does. The kernel discards Ctrl-Z for a command that leads its own session, since its process group is
// orphaned. A session has one terminal, so in an instance it returns false while another command has one.
func becomeSessionLeader(fd int) bool {
	_, _ = syscall.Setsid() // it may lead one already
	return tty.Ioctl(fd, syscall.TIOCSCTTY, nil) == nil
}

// forwardHangup sends SIGHUP and SIGCONT to group when the terminal hangs up, since the kernel signals only
// the session leader.
func forwardHangup(group int) {
	if signal.Ignored(syscall.SIGHUP) {
		return
	}
	hungUp := make(chan os.Signal, 1)
	signal.Notify(hungUp, syscall.SIGHUP)
	go func() {
		defer signal.Stop(hungUp)
		for range hungUp {
			fd, err := syscall.Open("/dev/tty", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
			if err != nil {
				_ = syscall.Kill(-group, syscall.SIGHUP)
				_ = syscall.Kill(-group, syscall.SIGCONT)
				return
			}
			_ = syscall.Close(fd) // a command sent the signal
		}
	}()
}
