package guard

import (
	"errors"
	"math"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A listener is the kernel's side of a guard: see seccomp_unotify(2).
type listener struct {
	mu sync.RWMutex // keeps a late reply from using fd after it has been closed and reused
	fd int
}

// A notice is struct seccomp_notif.
type notification struct {
	id     uint64
	tid    uint32 // in the host's PID namespace
	_      uint32
	number uint32
	_      [3]uint32
	args   [6]uint64
}

func (l *listener) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.fd), request, uintptr(arg))
		if errno == 0 {
			return int(n), nil
		} else if errno != unix.EINTR {
			return -1, errno
		}
	}
}

// setFlags does nothing before Linux 6.6.
func (l *listener) setFlags(flags int) {
	_ = unix.IoctlSetInt(l.fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags)
}

// receiveNotification fails if a signal has interrupted the call since poll returned.
func (l *listener) receiveNotification() (n notification, ok bool) {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n))
	return n, err == nil
}

// isPending reports whether the notification id is still valid. If so, its thread ID has not been reused, and the data read
// under that ID was the calling thread's.
func (l *listener) isPending(id uint64) bool {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return err == nil
}

// A reply is struct seccomp_notif_resp.
type reply struct {
	id    uint64
	value int64
	errno int32 // negated
	flags uint32
}

// continueReply makes the kernel execute the call.
var continueReply = reply{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}

func newReply(err error) reply {
	errno, isErrno := errors.AsType[unix.Errno](err)
	if err != nil && !isErrno {
		errno = unix.EIO
	}
	return reply{errno: -int32(errno)}
}

func (l *listener) sendReply(id uint64, r reply) {
	r.id = id
	_, _ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // it fails if the thread was killed
}

// installFD gives the thread a copy of fd, and returns its number there.
//
// The kernel could end the call in the same step. But then the command might
// run the file while the guard still has it open for writing, and if the guard
// were stopped during the step, the call would return 0.
func (l *listener) installFD(id uint64, fd int, closeOnExec bool) (int, error) {
	request := addRequest{id: id, source: uint32(fd)}
	if closeOnExec {
		request.numberFlags = unix.O_CLOEXEC
	}
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// makeUninterruptible returns once no signal can restart the call. On a kernel that repeats calls, a
// thread ignores signals only from the next time that it wakes, so this wakes it with a request that fails.
func (l *listener) makeUninterruptible(id uint64) {
	request := addRequest{id: id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD, source: uint32(l.fd), number: math.MaxInt32}
	_, _ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request)) // EBADF: no process can have that number
}

// An addRequest is struct seccomp_notif_addfd.
type addRequest struct {
	id                                 uint64
	flags, source, number, numberFlags uint32
}

func (l *listener) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = unix.Close(l.fd)
	l.fd = -1
}
