package proxyfd

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A copier copies between a descriptor of the caller's and one of the command's, on a goroutine of its own.
// Others share the caller's open file, so it cannot be made non-blocking, and the copier polls instead.
type copier struct {
	host, inner int // inner is non-blocking
	stopped     atomic.Bool
	done        chan struct{}
	err         error // after done

	mu   sync.Mutex
	wake int // an eventfd; -1 once the copier is done
}

var errStopped = errors.New("the copier was stopped")

// start takes over inner, and runs the copier until run returns.
func (p *copier) start(g passedFile, inner int, run func() error) (err error) {
	p.inner, p.done = inner, make(chan struct{})
	var wakeErr error
	p.host, err = unix.FcntlInt(uintptr(g.fd), unix.F_DUPFD_CLOEXEC, 0)
	p.wake, wakeErr = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err := errors.Join(err, wakeErr); err != nil {
		p.finish(nil)
		return os.NewSyscallError("dup", err)
	}
	go func() { p.finish(run()) }()
	return nil
}

func (p *copier) finish(err error) {
	_ = unix.Close(p.inner)
	// Some filesystems report a failed write only here.
	if closeErr := unix.Close(p.host); err == nil && p.host >= 0 {
		err = closeErr
	}
	// These errors only mean that one side has closed its end.
	if !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) && !errors.Is(err, errStopped) {
		p.err = err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = unix.Close(p.wake)
	p.wake = -1
	close(p.done)
}

// interrupt makes poll return.
func (p *copier) interrupt() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = unix.Write(p.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // it fails once the copier is done
}

const noTimeout = -1

// poll waits for up to timeout milliseconds, or until interrupt is called. It returns the events of two descriptors,
// of which the second is watched only for errors and hang-ups.
func (p *copier) poll(timeout, first int, firstEvents int16, second int) (int16, int16) {
	polled := []unix.PollFd{{Fd: int32(first), Events: firstEvents}, {Fd: int32(second)}, {Fd: int32(p.wake), Events: unix.POLLIN}}
	_, _ = unix.Poll(polled, timeout) // a signal only makes the copier look again
	if polled[2].Revents != 0 {
		_, _ = unix.Read(p.wake, make([]byte, 8))
	}
	return polled[0].Revents, polled[1].Revents
}

// getEvents returns those that a descriptor has now.
func getEvents(fd int, events int16) int16 {
	polled := []unix.PollFd{{Fd: int32(fd), Events: events}}
	_, _ = unix.Poll(polled, 0) // it does not wait, so no signal interrupts it
	return polled[0].Revents
}

// countUnread returns how many bytes wait in a pipe or socket.
func countUnread(fd int) int {
	count, _ := unix.IoctlGetInt(fd, unix.TIOCINQ) // a descriptor that cannot tell has none
	return count
}

// writeAll calls waitForRoom before each write, of which none is longer than a pipe takes at once.
func writeAll(fd int, data []byte, limit int, waitForRoom func() error) error {
	for len(data) > 0 {
		if err := waitForRoom(); err != nil {
			return err
		}
		n, err := unix.Write(fd, data[:min(len(data), limit)])
		if err != nil && err != unix.EAGAIN && err != unix.EINTR {
			return os.NewSyscallError("write", err)
		}
		data = data[max(0, n):]
	}
	return nil
}

// makePipe returns the copier's end of a new pipe, and the command's.
func makePipe(toCommand bool) (ours int, theirs *os.File, err error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return -1, nil, os.NewSyscallError("pipe", err)
	}
	if toCommand {
		fds[0], fds[1] = fds[1], fds[0]
	}
	ours, theirs = splitPair(fds)
	return ours, theirs, nil
}

func splitPair(fds [2]int) (ours int, theirs *os.File) {
	_ = unix.SetNonblock(fds[0], true) // it is new, so this cannot fail
	return fds[0], os.NewFile(uintptr(fds[1]), "pipe")
}
