package launcher

import (
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

const lastSignal = 64

// raiseSignal ends the process by sig. os/signal cannot restore the default action,
// since the Go runtime keeps its own handler.
func raiseSignal(sig syscall.Signal) {
	const sigUnblock, maskSize = 1, 8
	var defaultAction [4]uint64
	mask := uint64(1) << (sig - 1)
	runtime.LockOSThread()
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0)
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&defaultAction)), 0, maskSize, 0, 0)
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, sigUnblock, uintptr(unsafe.Pointer(&mask)), 0, maskSize, 0, 0)
	_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), sig)
}
