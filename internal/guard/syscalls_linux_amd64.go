package guard

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// The numbers of i386's calls for keys, and of those that change a mode, owner, time or extended attribute.
var (
	compatKeyCalls       = []uint32{286, 287, 288}
	compatAttributeCalls = []uint32{15, 16, 30, 94, 95, 182, 198, 207, 212, 226, 227, 228, 235, 236, 237, 271, 298, 299, 306, 320, 412, 425, 452, 463, 466}
)

// legacySyscalls are the calls that newer architectures omit.
var legacySyscalls = []syscall{
	{unix.SYS_OPEN, kindOpen, 1, func(c *call) { c.handleOpen(c.getPathOperand(0), c.getIntArg(1), c.getModeArg(2)) }},
	{unix.SYS_CREAT, kindModify, 0, func(c *call) {
		c.handleOpen(c.getPathOperand(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, c.getModeArg(1))
	}},
	{unix.SYS_MKDIR, kindModify, 0, func(c *call) { c.handleMkdir(c.getPathOperand(0), c.getModeArg(1)) }},
	{unix.SYS_MKNOD, kindModify, 0, func(c *call) { c.handleMknod(c.getPathOperand(0), uint32(c.args[1])) }},
	{unix.SYS_RMDIR, kindModify, 0, func(c *call) { c.handleUnlink(c.getPathOperand(0), unix.AT_REMOVEDIR) }},
	{unix.SYS_UNLINK, kindModify, 0, func(c *call) { c.handleUnlink(c.getPathOperand(0), 0) }},
	{unix.SYS_SYMLINK, kindModify, 0, func(c *call) { c.handleSymlink(c.args[0], c.getPathOperand(1)) }},
	{unix.SYS_LINK, kindModify, 0, func(c *call) { c.handleLink(c.getPathOperand(0), c.getPathOperand(1), 0) }},
	{unix.SYS_RENAME, kindModify, 0, func(c *call) { c.handleRename(c.getPathOperand(0), c.getPathOperand(1), 0) }},
	{unix.SYS_RENAMEAT, kindModify, 0, func(c *call) { c.handleRename(c.getAtOperand(0), c.getAtOperand(2), 0) }},
	{unix.SYS_CHMOD, kindMetadata, 0, func(c *call) { c.handleChmod(c.getPathOperand(0), c.getModeArg(1)) }},
	{unix.SYS_CHOWN, kindMetadata, 0, func(c *call) { c.handleChown(c.getPathOperand(0), c.getIntArg(1), c.getIntArg(2)) }},
	{unix.SYS_LCHOWN, kindMetadata, 0, func(c *call) { c.handleChown(c.getPathOperand(0).withNoFollow(), c.getIntArg(1), c.getIntArg(2)) }},
	{unix.SYS_UTIME, kindMetadata, 0, func(c *call) { c.handleUtimes(c.getPathOperand(0), c.args[1], 1) }},
	{unix.SYS_UTIMES, kindMetadata, 0, func(c *call) { c.handleUtimes(c.getPathOperand(0), c.args[1], 2) }},
	{unix.SYS_FUTIMESAT, kindMetadata, 0, func(c *call) { c.handleUtimes(c.getAtOperand(0), c.args[2], 2) }},
	{unix.SYS_NEWFSTATAT, kindStat, 0, (*call).handleFstatat},
	{unix.SYS_STAT, kindStat, 0, func(c *call) { c.handleStat(c.getPathOperand(0), c.args[1]) }},
	{unix.SYS_LSTAT, kindStat, 0, func(c *call) { c.handleStat(c.getPathOperand(0).withNoFollow(), c.args[1]) }},
	{unix.SYS_ACCESS, kindAccess, 1, func(c *call) { c.handleAccess(c.getPathOperand(0), c.getModeArg(1)) }},
}

// handleUtimes takes two times of one word, seconds, or of two, with microseconds.
func (c *call) handleUtimes(o operand, address uint64, words int) {
	var times []unix.Timespec
	readable := true
	if address != 0 {
		var given [4]int64
		readable = readInto(c, address, given[:2*words])
		times = []unix.Timespec{{Sec: given[0]}, {Sec: given[words]}}
		if words == 2 {
			times[0].Nsec = given[1] * 1000
			times[1].Nsec = given[3] * 1000
		}
	}
	c.setTimes(o, times, readable)
}
