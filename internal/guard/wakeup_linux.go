package guard

import (
	"time"

	"golang.org/x/sys/unix"
)

// A wakeupPolicy enables synchronous wakeups while a single thread makes all the calls. It is a hint, which older kernels
// ignore.
type wakeupPolicy struct {
	lastTID   uint32 // the thread that made the latest call
	callCount int    // the number of consecutive calls by lastTID
}

// syncWakeThreshold is more calls than a compiler makes as it starts.
const syncWakeThreshold = 200

// setTimeSlice sets the thread's sched_runtime to 100 µs, so that it preempts other threads when a call arrives. Its share of
// CPU time is unchanged. See sched_setattr(2).
func setTimeSlice() {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(50*time.Microsecond), 0, 0, 0) // the default, which the rest of this process lacks
	attr, err := unix.SchedGetAttr(0, 0)
	if err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(100 * time.Microsecond)
		_ = unix.SchedSetAttr(0, attr, 0)
	}
}

// countCall sets SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP after syncWakeThreshold consecutive calls by tid. A context switch on one
// CPU is faster than waking another CPU, but with several threads it would move them all to that CPU.
func (p *wakeupPolicy) countCall(l *listener, tid uint32) {
	if tid != p.lastTID {
		if p.callCount >= syncWakeThreshold {
			l.setFlags(0)
		}
		*p = wakeupPolicy{lastTID: tid}
	}
	p.callCount++
	if p.callCount == syncWakeThreshold {
		l.setFlags(unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	}
}
