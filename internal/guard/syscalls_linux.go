package guard

import (
	"slices"

	"golang.org/x/sys/unix"
)

// A syscall describes a system call that a filter can trap.
type syscall struct {
	number uint32
	kind   syscallKind
	flags  int // the index of the argument that decides whether it is trapped, for kindOpen and kindAccess
	handle func(*call)
}

type syscallKind int

const (
	kindOpen syscallKind = iota
	kindOpenat2
	kindModify
	kindMetadata
	kindRestrict
	kindPtrace
	kindAccess
	kindStat
	kindExec
	kindConnect
	kindBind
	kindListen
	kindSocketpair
	kindStub
	kindWriteData
	kindCloneData
)

// Each entry puts its arguments in order, and leaves the rest to a method of call.
var syscalls = slices.Concat([]syscall{
	{unix.SYS_OPENAT, kindOpen, 2, func(c *call) { c.handleOpen(c.getAtOperand(0), c.getIntArg(2), c.getModeArg(3)) }},
	{unix.SYS_OPENAT2, kindOpenat2, 0, func(c *call) { c.handleOpenat2(c.getAtOperand(0), c.args[2], c.args[3]) }},
	{unix.SYS_UTIMENSAT, kindMetadata, 0, func(c *call) { c.handleUtimensat(c.getAtOperand(0), c.args[2], c.getIntArg(3)) }},
	{unix.SYS_FCHMOD, kindMetadata, 0, func(c *call) { c.handleChmod(c.getFDOperand(), c.getModeArg(1)) }},
	{unix.SYS_FCHOWN, kindMetadata, 0, func(c *call) { c.handleChown(c.getFDOperand(), c.getIntArg(1), c.getIntArg(2)) }},
	{unix.SYS_UNLINKAT, kindModify, 0, func(c *call) { c.handleUnlink(c.getAtOperand(0), c.getIntArg(2)) }},
	{unix.SYS_MKDIRAT, kindModify, 0, func(c *call) { c.handleMkdir(c.getAtOperand(0), c.getModeArg(2)) }},
	{unix.SYS_MKNODAT, kindModify, 0, func(c *call) { c.handleMknod(c.getAtOperand(0), uint32(c.args[2])) }},
	{unix.SYS_SYMLINKAT, kindModify, 0, func(c *call) { c.handleSymlink(c.args[0], c.getAtOperand(1)) }},
	{unix.SYS_LINKAT, kindModify, 0, func(c *call) { c.handleLink(c.getAtOperand(0), c.getAtOperand(2), c.getIntArg(4)) }},
	{unix.SYS_RENAMEAT2, kindModify, 0, func(c *call) { c.handleRename(c.getAtOperand(0), c.getAtOperand(2), c.getIntArg(4)) }},
	{unix.SYS_TRUNCATE, kindModify, 0, func(c *call) { c.handleTruncate(c.getPathOperand(0), int64(c.args[1])) }},
	{unix.SYS_FCHMODAT, kindMetadata, 0, func(c *call) { c.handleChmod(c.getAtOperand(0), c.getModeArg(2)) }},
	{unix.SYS_FCHMODAT2, kindMetadata, 0, (*call).handleFchmodat2},
	{unix.SYS_FCHOWNAT, kindMetadata, 0, func(c *call) {
		c.handleChown(c.getAtOperand(0).withFlags(c.getIntArg(4)), c.getIntArg(2), c.getIntArg(3))
	}},
	{unix.SYS_SETXATTR, kindMetadata, 0, func(c *call) { c.handleSetxattr(c.getPathOperand(0)) }},
	{unix.SYS_LSETXATTR, kindMetadata, 0, func(c *call) { c.handleSetxattr(c.getPathOperand(0).withNoFollow()) }},
	{unix.SYS_FSETXATTR, kindMetadata, 0, func(c *call) { c.handleSetxattr(c.getFDOperand()) }},
	{unix.SYS_REMOVEXATTR, kindMetadata, 0, func(c *call) { c.handleRemovexattr(c.getPathOperand(0)) }},
	{unix.SYS_LREMOVEXATTR, kindMetadata, 0, func(c *call) { c.handleRemovexattr(c.getPathOperand(0).withNoFollow()) }},
	{unix.SYS_FREMOVEXATTR, kindMetadata, 0, func(c *call) { c.handleRemovexattr(c.getFDOperand()) }},
	{unix.SYS_FACCESSAT, kindAccess, 2, func(c *call) { c.handleAccess(c.getAtOperand(0), c.getModeArg(2)) }},
	{unix.SYS_FACCESSAT2, kindAccess, 2, func(c *call) {
		c.handleAccess(c.getAtOperand(0).withFlags(c.getIntArg(3)&^unix.AT_EACCESS), c.getModeArg(2))
	}},
	{unix.SYS_STATX, kindStat, 0, (*call).handleStatx},
	{unix.SYS_EXECVE, kindExec, 0, func(c *call) { c.handleExec(c.getPathOperand(0)) }},
	{unix.SYS_EXECVEAT, kindExec, 0, func(c *call) { c.handleExec(c.getAtOperand(0).withFlags(c.getIntArg(4))) }},
	{unix.SYS_CONNECT, kindConnect, 0, (*call).handleConnect},
	{unix.SYS_BIND, kindBind, 0, (*call).handleBind},
	{unix.SYS_LISTEN, kindListen, 0, (*call).handleListen},
	{unix.SYS_SOCKETPAIR, kindSocketpair, 0, (*call).handleSocketpair},
	{unix.SYS_CHROOT, kindRestrict, 0, (*call).handleChroot},
	{unix.SYS_LANDLOCK_RESTRICT_SELF, kindRestrict, 0, (*call).handleLandlockRestrict},
	{unix.SYS_PTRACE, kindPtrace, 0, (*call).handlePtrace},
}, legacySyscalls, interceptedSyscalls)
