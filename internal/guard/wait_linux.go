package guard

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The kernel's own codes for a call that a signal has interrupted. No program ever sees them.
const (
	errnoRestartSys    = 512 // ERESTARTSYS
	errnoRestartNoIntr = 513 // ERESTARTNOINTR
	errnoRestartNoHand = 514 // ERESTARTNOHAND
)

const retryInterval = 10 * time.Millisecond

// scheduleRetry defers the call and serves it again after retryInterval. It is for conditions on which the guard's thread must
// not block, such as a lease.
func (c *call) scheduleRetry() {
	c.isDeferred = true
	c.blocksNatively.Store(true)
	c.scheduleIfPending(func() { c.serveCall(c) })
}

func (c *call) scheduleIfPending(f func()) {
	time.AfterFunc(retryInterval, func() {
		c.enqueue(func() {
			if c.listener.isPending(c.id) {
				f()
			}
		})
	})
}

// watchForSignals interrupts a deferred call when its thread has a pending signal. Otherwise only SIGKILL would wake the
// thread, and the kernel does not send that to a tracee for a fatal signal. The signal must be pending in two consecutive
// polls, since another thread may take it.
func (c *call) watchForSignals(wasPending bool) {
	c.scheduleIfPending(func() {
		switch isPending := c.hasPendingSignal(); {
		case !isPending || !wasPending:
			c.watchForSignals(isPending)
		case c.blocksNatively.Load():
			c.tracer.allowInterruption(int(c.tid))
			c.listener.sendReply(c.id, reply{errno: -errnoRestartSys})
		case time.Now().Before(c.ignoreSignalsUntil):
			c.watchForSignals(isPending)
		default:
			c.listener.sendReply(c.id, reply{errno: -errnoRestartNoIntr})
		}
	})
}

// hasPendingSignal reports whether the thread has a signal to take as soon as its call returns.
func (c *call) hasPendingSignal() bool {
	status := readStatus(int(c.tid))
	getMask := func(field string) uint64 {
		mask, _ := strconv.ParseUint(status[field], 16, 64)
		return mask
	}
	pending := getMask("SigPnd")
	if status["Tgid"] == status["Pid"] { // the kernel offers a process's signals to its first thread
		pending |= getMask("ShdPnd")
	}
	return pending&^getMask("SigBlk") != 0
}

// readStatus returns the fields of a thread's status file, or none if it has ended.
func readStatus(tid int) map[string]string {
	return readFields("/proc/" + strconv.Itoa(tid) + "/status")
}

func readFields(file string) map[string]string {
	text, _ := os.ReadFile(file)
	fields := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	return fields
}

// getPID returns the ID of the process that a pidfd refers to, or 0.
func getPID(pidfd int) int {
	pid, _ := strconv.Atoi(readFields("/proc/self/fdinfo/" + strconv.Itoa(pidfd))["Pid"])
	return max(0, pid)
}

// waitsForLease reports whether an open that failed with err would have waited.
func waitsForLease(err error, flags int) bool {
	return err == unix.EAGAIN && flags&unix.O_NONBLOCK == 0
}
