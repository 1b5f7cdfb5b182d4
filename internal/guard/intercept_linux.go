package guard

import (
	"maps"
	"path"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/intercept"
	"github.com/srtkit/srtkit/internal/policy/scan"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// interceptedSyscalls are trapped only for intercept.Rules. No containment depends on them.
var interceptedSyscalls = []syscall{
	{intercept.StubSyscall, kindStub, 0, (*call).handleStub},
	{unix.SYS_WRITE, kindWriteData, 0, func(c *call) { c.handleWriteData(false, -1, 0) }},
	{unix.SYS_PWRITE64, kindWriteData, 0, func(c *call) { c.handleWriteData(false, int64(c.args[3]), 0) }},
	{unix.SYS_WRITEV, kindWriteData, 0, func(c *call) { c.handleWriteData(true, -1, 0) }},
	{unix.SYS_PWRITEV, kindWriteData, 0, func(c *call) { c.handleWriteData(true, int64(c.args[3]), 0) }},
	{unix.SYS_PWRITEV2, kindWriteData, 0, func(c *call) { c.handleWriteData(true, int64(c.args[3]), c.getIntArg(5)) }},
	{unix.SYS_SENDFILE, kindWriteData, 0, func(c *call) { c.handleCopyData(0) }},
	{unix.SYS_SPLICE, kindWriteData, 0, func(c *call) { c.handleCopyData(2) }},
	{unix.SYS_COPY_FILE_RANGE, kindWriteData, 0, func(c *call) { c.handleCopyData(2) }},
	{unix.SYS_IOCTL, kindCloneData, 0, func(c *call) { c.handleCopyData(0) }},
}

// handleStub forwards the call of a stub executable to the caller, and installs the descriptors of the reply.
func (c *call) handleStub() {
	c.isDeferred = true
	go func() {
		answer := c.Intercept(intercept.Request{PID: int(c.tid), Args: c.args})
		defer wire.CloseAll(slices.Collect(maps.Values(answer.Files)))
		result := reply{value: answer.Value, errno: -int32(answer.Errno)}
		// AnyNumber comes last, so that no fixed number replaces it.
		for _, number := range slices.Backward(slices.Sorted(maps.Keys(answer.Files))) {
			installed, err := c.installAt(answer.Files[number], number)
			result.value = int64(installed)
			if err != nil {
				result = newReply(err)
				break
			}
		}
		c.listener.sendReply(c.id, result)
	}()
}

func (c *call) installAt(fd, number int) (int, error) {
	if number == intercept.AnyNumber {
		return c.listener.installFD(c.id, fd, true)
	}
	request := addRequest{id: c.id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD, source: uint32(fd), number: uint32(number)}
	return c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// matchWritePatterns returns the IDs of the patterns that match the thread's descriptor fd, if that is a regular file.
func (c *call) matchWritePatterns(fd int) (ids []int) {
	link := operand{dir: fd}.getProcLink()
	file, _ := c.readProcLink(link)
	file = strings.TrimSuffix(file, " (deleted)")
	for _, p := range c.WritePatterns {
		if fd >= 0 && paths.IsWithin(file, p.Base) && (p.Glob == "" || scan.CompileGlob(p.Glob).Match(path.Split(paths.TrimDir(file, p.Base)))) {
			ids = append(ids, p.ID)
		}
	}
	if ids == nil {
		return nil
	}
	stat, err := c.statProcLink(link, 0)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil
	}
	return ids
}

// askCaller defers the call until the caller has answered request. Unless the answer is an
// errno, the call gets the reply that getReply returns on the guard's thread.
func (c *call) askCaller(request intercept.Request, getReply func(allowed int64) reply) {
	c.isDeferred = true
	go func() {
		answer := c.Intercept(request)
		c.enqueue(func() {
			result := newReply(answer.Errno)
			if answer.Errno == 0 {
				result = getReply(answer.Value)
			}
			c.listener.sendReply(c.id, result)
		})
	}()
}

// handleCopyData handles a call that copies to the descriptor in argument n. Its size is not known in
// advance, so while a limit applies, it fails with EINVAL, on which programs fall back to write.
func (c *call) handleCopyData(n int) {
	ids := c.matchWritePatterns(c.getIntArg(n))
	if ids == nil {
		return
	}
	c.askCaller(intercept.Request{PatternIDs: ids, Size: intercept.UnknownSize}, func(allowed int64) reply {
		if allowed == intercept.UnknownSize {
			return continueReply
		}
		return newReply(unix.EINVAL)
	})
}

// handleWriteData handles write and its variants. An offset of -1 means the file's own.
func (c *call) handleWriteData(isVector bool, offset int64, flags int) {
	const maxVectorLength, maxWriteSize = 1024, 0x7ffff000 // UIO_MAXIOV and MAX_RW_COUNT
	ids := c.matchWritePatterns(c.getIntArg(0))
	if ids == nil || isVector && (c.args[2] == 0 || c.args[2] > maxVectorLength) {
		return
	}
	vector := []int64{int64(c.args[1]), int64(c.args[2])} // addresses and lengths in turn
	if isVector {
		vector = make([]int64, 2*c.args[2])
		if !readInto(c, c.args[1], vector) {
			return
		}
	}
	size := int64(0)
	for pair := range slices.Chunk(vector, 2) {
		if pair[1] < 0 {
			return
		}
		size = min(maxWriteSize, size+min(maxWriteSize, pair[1]))
	}
	if size == 0 {
		return
	}
	c.askCaller(intercept.Request{PatternIDs: ids, Size: size}, func(allowed int64) reply {
		if allowed >= size {
			return continueReply
		}
		return c.writePrefix(vector, allowed, offset, flags)
	})
}

// writePrefix performs a short write of the first size bytes of vector.
func (c *call) writePrefix(vector []int64, size, offset int64, flags int) reply {
	c.descriptors = nil
	defer func() { wire.CloseAll(c.descriptors) }()
	fd, err := c.copyDescriptor(c.getIntArg(0))
	if err != nil {
		return newReply(err)
	}
	// Another thread may have replaced the descriptor.
	var stat unix.Stat_t
	var fs unix.Statfs_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || unix.Fstatfs(fd, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC {
		return continueReply
	}
	data := make([]byte, 0, size)
	for pair := range slices.Chunk(vector, 2) {
		length := min(pair[1], size-int64(len(data)))
		part, _ := readMemory(int(c.tid), uint64(pair[0]), data[len(data):int64(len(data))+length])
		if int64(len(part)) < length {
			return newReply(unix.EFAULT)
		}
		data = data[:len(data)+len(part)]
	}
	if c.RepeatsCalls {
		c.listener.makeUninterruptible(c.id)
	}
	written, err := unix.Pwritev2(fd, [][]byte{data}, offset, flags)
	if err != nil {
		return newReply(err)
	}
	return reply{value: int64(written)}
}
