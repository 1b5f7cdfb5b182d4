package guard

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// The numbers of 32-bit Arm's calls for keys, and of those that change a mode, owner, time or extended attribute.
var (
	compatKeyCalls       = []uint32{309, 310, 311}
	compatAttributeCalls = []uint32{15, 16, 94, 95, 182, 198, 207, 212, 226, 227, 228, 235, 236, 237, 269, 325, 326, 333, 348, 412, 425, 452, 463, 466}
)

var legacySyscalls = []syscall{
	{unix.SYS_FSTATAT, kindStat, 0, (*call).handleFstatat},
	{unix.SYS_RENAMEAT, kindModify, 0, func(c *call) { c.handleRename(c.getAtOperand(0), c.getAtOperand(2), 0) }},
}
