package proxyfd

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/reexec/tty"
)

// An inputCopier copies a pipe, FIFO or device to the command.
type inputCopier struct {
	copier
	buffer []byte
}

// startInputCopier takes over to.
func startInputCopier(g passedFile, to int) (*inputCopier, error) {
	f := &inputCopier{buffer: make([]byte, blockSize)}
	if g.hasType(unix.S_IFIFO) && isPipe(to) {
		return f, f.start(g, to, f.teeAll)
	}
	return f, f.start(g, to, f.copyAll)
}

func isPipe(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
	return err == nil
}

// stop reports a failure, which the command took for the input's end.
func (f *inputCopier) stop() error {
	if f == nil {
		return nil
	}
	f.stopped.Store(true)
	f.interrupt()
	select {
	case <-f.done:
		return f.err
	case <-time.After(time.Second): // another reader has taken what a device had for it
		return nil
	}
}

// waitForInput returns errStopped if the command has ended, or has closed its end.
func (f *inputCopier) waitForInput() error {
	for !f.stopped.Load() {
		hostEvents, innerEvents := f.poll(noTimeout, f.host, unix.POLLIN, f.inner)
		if innerEvents != 0 {
			break
		} else if hostEvents != 0 {
			return nil
		}
	}
	return errStopped
}

// copyAll is for a device, from which nothing can be read without using it up.
func (f *inputCopier) copyAll() error {
	// An outputCopier may hold the same socket open. On a pipe this fails, harmlessly.
	defer unix.Shutdown(f.inner, unix.SHUT_WR) //nolint:errcheck // see above
	waitForRoom := func() error {
		for !f.stopped.Load() {
			if events, _ := f.poll(noTimeout, f.inner, unix.POLLOUT, -1); events != 0 {
				return nil
			}
		}
		return errStopped
	}
	isTerminal := tty.IsTerminal(f.host)
	for err := f.waitForInput(); err == nil; err = f.waitForInput() {
		n, err := unix.Read(f.host, f.buffer)
		switch {
		case err == unix.EAGAIN || err == unix.EINTR:
			continue
		case n == 0 || err != nil && isTerminal: // a terminal that has hung up says so with EIO
			return nil
		case err != nil:
			return os.NewSyscallError("read", err)
		}
		if err := writeAll(f.inner, f.buffer[:n], n, waitForRoom); err != nil {
			return err
		}
	}
	return nil
}

var errSharedInput = errors.New("another process read from the same pipe, so both may have been given the same input; give each reader a pipe of its own")

// teeAll leaves unread input in the caller's pipe. It shows the command what that
// holds with tee(2), and takes out of it only as much as the command has then read.
func (f *inputCopier) teeAll() error {
	runtime.LockOSThread() // the thread ends with the goroutine, or is the main one, which init holds
	signals, err := openReadSignalFD(f.inner)
	if err != nil {
		return err
	}
	defer unix.Close(signals)
	var scratch [2]int
	if err := unix.Pipe2(scratch[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return os.NewSyscallError("pipe", err)
	}
	defer unix.Close(scratch[0])
	defer unix.Close(scratch[1])
	// The start of the pipe's content tells whether another reader has taken any.
	peek := func(size int) []byte {
		start := make([]byte, min(size, 256))
		_, _ = unix.Tee(f.host, scratch[1], len(start), unix.SPLICE_F_NONBLOCK) // it fails if the pipe is empty
		n, _ := unix.Read(scratch[0], start)
		return start[:max(0, n)]
	}
	for f.waitForInput() == nil {
		start := peek(blockSize)
		count, err := unix.Tee(f.host, f.inner, blockSize, unix.SPLICE_F_NONBLOCK)
		if err == unix.EAGAIN || err == unix.EINTR {
			f.reclaimUnread() // a command that has filled its own pipe must not make this spin
			continue
		} else if err != nil || count == 0 {
			return err
		}
		isCurrent := func() bool { return bytes.Equal(start, peek(len(start))) }
		consumed := int(count) - f.waitUntilRead(signals, isCurrent)
		if consumed > 0 && (!isCurrent() || !f.discardInput(consumed)) {
			return errSharedInput
		}
	}
	return nil
}

// waitUntilRead returns once the command's pipe is empty, with how many bytes it had to take back.
func (f *inputCopier) waitUntilRead(signals int, isCurrent func() bool) (unread int) {
	const interval = 50 // milliseconds; before Linux 5.14, only a read from a full pipe sends a signal
	for countUnread(f.inner) > 0 {
		signalEvents, innerEvents := f.poll(interval, signals, unix.POLLIN, f.inner)
		if signalEvents != 0 {
			_, _ = unix.Read(signals, f.buffer)
		}
		if f.stopped.Load() || innerEvents != 0 || signalEvents == 0 && !isCurrent() {
			return f.reclaimUnread()
		}
	}
	return 0
}

// reclaimUnread empties the command's pipe in one step, and returns how much was in it.
func (f *inputCopier) reclaimUnread() int {
	reader, err := unix.Open(getFDPath(f.inner), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil { // the command has taken away the permission
		f.stopped.Store(true)
		return countUnread(f.inner)
	}
	defer unix.Close(reader)
	n, _ := unix.Read(reader, f.buffer)
	return max(0, n)
}

// discardInput removes count bytes from the caller's pipe, and reports whether it held that many.
func (f *inputCopier) discardInput(count int) bool {
	into := unix.Iovec{Base: &f.buffer[0]}
	into.SetLen(count)
	n, _ := unix.Vmsplice(f.host, []unix.Iovec{into}, unix.SPLICE_F_NONBLOCK)
	return n == count
}

// openReadSignalFD returns a signalfd that is ready after each read from the pipe whose
// other end is fd. No poll tells of that unless the pipe was full. It is for a locked thread.
func openReadSignalFD(fd int) (int, error) {
	var mask unix.Sigset_t
	mask.Val[0] = 1 << (unix.SIGIO - 1)
	const ownerIsThread = 0 // F_OWNER_TID
	owner := [2]int32{ownerIsThread, int32(unix.Gettid())}
	err := unix.PthreadSigmask(unix.SIG_BLOCK, &mask, nil)
	if _, _, errno := unix.Syscall(unix.SYS_FCNTL, uintptr(fd), unix.F_SETOWN_EX, uintptr(unsafe.Pointer(&owner))); errno != 0 {
		err = errno
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC|unix.O_NONBLOCK)
	}
	if err != nil {
		return -1, os.NewSyscallError("fcntl", err)
	}
	signals, err := unix.Signalfd(-1, &mask, unix.SFD_CLOEXEC|unix.SFD_NONBLOCK)
	return signals, os.NewSyscallError("signalfd", err)
}

// forbidWrites makes reopening the pipe fd for writing fail. That only protects a command from writing to its own input by
// mistake: it could restore the mode, but would reach no other process.
func forbidWrites(fd int) {
	const nobody = 65534 // root's command has no rights over a user that its namespace does not know
	_ = unix.Fchmod(fd, 0o444)
	_ = unix.Fchown(fd, nobody, nobody) // only root can
}
