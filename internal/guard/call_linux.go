package guard

import (
	"bytes"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A call is one system call that waits for its reply.
type call struct {
	*Guard
	notification
	isExclusive bool // the attempt locks its write roots exclusively

	wasDeferred    bool
	blocksNatively atomic.Bool // a signal may make it fail with EINTR
	// Until this time, a signal does not restart a call that waits in the guard.
	ignoreSignalsUntil time.Time
	attempt
}

// An attempt holds the state of one execution of a call's handler. Each attempt rereads the arguments.
type attempt struct {
	reply         reply
	isDeferred    bool // the reply is sent asynchronously
	needsRetry    bool // another attempt is needed
	isWrite       bool // the resolved paths may be modified
	targetsInode  bool // the call modifies an inode, not a directory entry
	isApplied     bool // applyChange has been called
	resolvedPaths []*resolvedPath

	procLink    string // the thread's /proc link that was the last component of the latest path
	resolveErr  error  // the error of resolving the latest path, or nil
	descriptors []int
	denials     []violation.Denial
	creation    creation
	gitAttempt
	recordAttempt
}

// serveCall runs the handler of c, and sends the reply unless the handler has deferred it.
func (g *Guard) serveCall(c *call) {
	c.runAttempt()
	for tries := 1; c.needsRetry && tries < 10; tries++ {
		c.runAttempt()
	}
	if g.credentials.needsCapabilities(c) {
		g.credentials.runWithCapabilities(c.runAttempt)
	}
	c.handleTransactionDenial()
	for _, d := range c.denials {
		g.Denied(c.getCommandID(), d)
	}
	if c.isDeferred {
		if !c.wasDeferred {
			c.watchForSignals(false)
		}
		c.wasDeferred = true
		return
	}
	if c.isApplied && c.RepeatsCalls {
		g.listener.makeUninterruptible(c.id)
	}
	g.listener.sendReply(c.id, c.reply)
}

func (c *call) runAttempt() {
	c.attempt = attempt{reply: continueReply}
	handlers[c.number](c)
	c.commitChanges()
	c.rootLock.unlock()
	wire.CloseAll(c.descriptors)
}

// setResult sets the reply to the errno of err, or to 0, and reports whether err is nil.
func (c *call) setResult(err error) bool {
	c.reply = newReply(err)
	return err == nil
}

// closeAfterAttempt schedules fd to be closed at the end of the attempt, if err is nil. It returns its arguments.
func (c *call) closeAfterAttempt(fd int, err error) (int, error) {
	if err == nil {
		c.descriptors = append(c.descriptors, fd)
	}
	return fd, err
}

// As in the kernel, an int argument is the low half of its register.
func (c *call) getIntArg(n int) int     { return int(int32(c.args[n])) }
func (c *call) getModeArg(n int) uint32 { return uint32(c.args[n]) & 0o7777 }

// readBytes reads the thread's memory at address into buf, and returns the part that was readable.
func (c *call) readBytes(address uint64, buf []byte) []byte {
	filled, err := readMemory(int(c.tid), address, buf)
	if err == unix.EPERM && c.Write && c.isWrite && len(c.denials) == 0 {
		c.addDenial(&resolvedPath{path: readStatus(int(c.tid))["Name"]}, settings.DeniedWrite, violation.UnreadableProgram)
	}
	return filled
}

func readMemory(tid int, address uint64, buf []byte) ([]byte, error) {
	if len(buf) == 0 {
		return buf, nil
	}
	local := unix.Iovec{Base: &buf[0]}
	local.SetLen(len(buf))
	n, err := unix.ProcessVMReadv(tid, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buf)}}, 0)
	return buf[:max(0, n)], err
}

func asBytes[T int32 | int64 | unix.Timespec | unix.OpenHow](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0])))
}

func readInto[T int64 | unix.Timespec | unix.OpenHow](c *call, address uint64, values []T) bool {
	buf := asBytes(values)
	return len(c.readBytes(address, buf)) == len(buf)
}

// readString reads a string of up to PATH_MAX bytes. If it cannot, neither will the kernel.
func (c *call) readString(address uint64) (string, bool) {
	const usual = 256 // a larger read would often cross into a second page
	var text []byte
	for _, size := range []int{usual, len(c.buf)} {
		var ended bool
		text, _, ended = bytes.Cut(c.readBytes(address, c.buf[:size]), []byte{0})
		if ended {
			return string(text), true
		}
	}
	c.resolveErr = unix.EFAULT
	if len(text) == len(c.buf) {
		c.resolveErr = unix.ENAMETOOLONG
	}
	return "", false
}

func (c *call) getCommandID() CommandID {
	var limit unix.Rlimit
	if c.FilterOptions.LockCommandID {
		_ = unix.Prlimit(int(c.tid), unix.RLIMIT_LOCKS, nil, &limit) // a thread that has exited has command ID 0
	}
	return CommandID(limit.Max)
}

func (c *call) reportAccess(deed violation.Action, path string) {
	if c.Accessed != nil {
		c.Accessed(c.getCommandID(), deed, path)
	}
}
