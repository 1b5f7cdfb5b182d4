package testmode

import (
	"os/exec"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// RunUnderListener runs cmd under a seccomp listener that sees no call, as all
// programs are on WSL2. The guard cannot run there, so srtkit uses mounts.
func RunUnderListener(cmd *exec.Cmd) error {
	allowAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}}
	return RunFiltered(cmd, &allowAll, func(int) {})
}

// RunFiltered runs cmd under a filter. It calls serve, on a goroutine of its own, with the filter's listener.
func RunFiltered(cmd *exec.Cmd, filter *unix.SockFprog, serve func(listener int)) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // the filter stays with this thread, which ends with the goroutine
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			done <- err
			return
		}
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(filter)))
		if errno == 0 {
			defer unix.Close(int(fd))
			go serve(int(fd))
		} else if errno != unix.EBUSY { // which says that there is one already
			done <- errno
			return
		}
		done <- cmd.Run()
	}()
	return <-done
}
