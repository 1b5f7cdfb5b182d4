package guard

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/thread"
)

// Support is what a guard can do on this host. Each error says why it cannot.
type Support struct {
	Watch error // see the calls of a sandbox
	Write error // make its writes too

	Flags        uintptr // for seccomp(2), for a filter with a listener
	NeedsTracer  bool    // a signal interrupts a trapped call, unless a tracer restarts it
	RepeatsCalls bool    // a signal can restart a call that has been answered
	Datagrams    bool    // Landlock can keep a datagram socket from reaching those of the host
}

// restartBeforeReceive is SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV, from Linux 7.4.
const restartBeforeReceive = 1 << 6

// GetSupport asks the kernel, once.
var GetSupport = sync.OnceValue(func() Support {
	err := checkWatchSupport()
	s := Support{Watch: err, Write: err, Flags: unix.SECCOMP_FILTER_FLAG_NEW_LISTENER}
	if err != nil {
		return s
	}
	for _, flag := range []uintptr{unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, restartBeforeReceive} {
		if installFilter(nil, flag) == unix.EFAULT {
			s.Flags |= flag
		}
	}
	// Before this flag, any signal could make a call that was already done start again.
	if s.Flags&unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV == 0 {
		s.Write = errors.New("Linux is older than 5.19") //nolint:staticcheck // a name
	}
	s.NeedsTracer = canRestartCalls && s.Flags&restartBeforeReceive == 0
	var name unix.Utsname
	_ = unix.Uname(&name) // it cannot fail
	s.RepeatsCalls = mayRepeatCalls(unix.ByteSliceToString(name.Release[:]))
	const resolvesUnixSince = 9
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	s.Datagrams = errno == 0 && version >= resolvesUnixSince
	return s
})

// mayRepeatCalls reports whether a release may lack Linux's commit cce436aafc2a. Nothing shows that it has been backported.
func mayRepeatCalls(release string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // one that cannot be read counts as old
	return major < 6 || major == 6 && minor < 18
}

func checkWatchSupport() error {
	if auditArch == 0 {
		return errors.New("srtkit knows the system calls of amd64 and arm64 only")
	}
	if _, err := unix.Openat2(unix.AT_FDCWD, "", &unix.OpenHow{}); err != unix.ENOENT {
		return errors.New("openat2 is missing, as before Linux 5.6")
	}
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if _, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); err != nil || strings.TrimSpace(string(scope)) == "3" {
		return errors.New("this host lets no process read another's memory")
	}
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err == nil && mode == 0 {
		return nil
	}
	result := make(chan error)
	go thread.RunDedicated(func() {
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // a failure shows below
		result <- installFilter(&unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET, K: actionAllow}}, 0)
	})
	switch err := <-result; err {
	case nil:
		return nil
	case unix.EBUSY:
		return errors.New("this process is under another seccomp listener, as on WSL2")
	default:
		return os.NewSyscallError("seccomp", err)
	}
}

// installFilter installs program with a listener on the calling thread, and closes the listener.
func installFilter(program *unix.SockFprog, flags uintptr) error {
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags|unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(program)))
	if errno != 0 {
		return errno
	}
	return unix.Close(int(fd))
}
