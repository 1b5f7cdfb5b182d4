package rundir

import (
	"runtime"
	"syscall"
)

// relaxTimers raises the timer slack of the calling thread, which a child inherits, until restore is called. In a process
// that makes many short system calls, the Go runtime's monitor thread otherwise wakes every 20 µs and competes for the CPU.
func relaxTimers() (restore func()) {
	const slackNanoseconds = 2_000_000
	runtime.LockOSThread()
	previous, _, _ := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0)
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, slackNanoseconds, 0) // it only affects speed
	return func() {
		_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, previous, 0)
		runtime.UnlockOSThread()
	}
}
