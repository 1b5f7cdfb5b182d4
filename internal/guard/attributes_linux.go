package guard

import (
	"encoding/binary"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// changeMetadata applies change to the mode, owner, timestamps or extended attributes of the file that o names.
func (c *call) changeMetadata(o operand, change func(pinned string) error) {
	c.changeGrantedMetadata(o, change)
	if len(c.passedFiles) > 0 && c.reply == continueReply && !c.isDeferred {
		c.changeSandboxMetadata(o, change)
	}
}

func (c *call) changeGrantedMetadata(o operand, change func(pinned string) error) {
	if o.isDescriptor {
		// The link's mode says how the file is open. A regular one that is open for writing
		// is on a writable mount, and the kernel refuses one that is not open at all.
		link, err := c.statProcLink(o.getProcLink(), unix.AT_SYMLINK_NOFOLLOW)
		if err != nil || link.Mode&(unix.S_IRUSR|unix.S_IWUSR) == 0 || link.Mode&unix.S_IWUSR != 0 && !c.hasOpenedFIFO {
			return
		}
	}
	c.targetsInode = true
	p := c.resolveExisting(o)
	if p == nil || !c.authorizeChange(p, protected.ChangeMetadata) {
		return
	}
	pinned, err := c.pinFile(p)
	if c.setResult(err) {
		c.performChange(func() error { return change(pinned) }, p)
	}
}

func (c *call) handleChmod(o operand, mode uint32) {
	c.changeMetadata(o, func(pinned string) error {
		if c.blocksInspection(mode) {
			return unix.EPERM
		}
		return unix.Chmod(pinned, mode)
	})
}

// hasFchmodat2 reports whether the kernel has that call, which Linux 6.6 added.
var hasFchmodat2 = sync.OnceValue(func() bool {
	_, _, errno := unix.Syscall6(unix.SYS_FCHMODAT2, 0, 0, 0, 0, 0, 0)
	return errno != unix.ENOSYS
})

func (c *call) handleFchmodat2() {
	if hasFchmodat2() {
		c.handleChmod(c.getAtOperand(0).withFlags(c.getIntArg(3)), c.getModeArg(2))
	} else {
		c.setResult(unix.ENOSYS)
	}
}

// blocksInspection reports whether mode would remove the owner's read or search permission from a directory that the guard
// must be able to inspect. Call it only from a change function of changeMetadata.
func (c *call) blocksInspection(mode uint32) bool {
	const open = unix.S_IRUSR | unix.S_IXUSR
	if len(c.resolvedPaths) == 0 || c.resolvedPaths[0].grant == "" {
		return false
	}
	p := c.resolvedPaths[0]
	would := mode&open != open && p.hasType(unix.S_IFDIR) && c.Names.MustStayReadable(p.path)
	if would {
		c.addDenial(p, settings.DeniedWrite, violation.ProtectedName)
	}
	return would
}

// handleChown answers EPERM for another user or group, as the kernel does for an ordinary user. In
// the sandbox's user namespace it would say EINVAL, which programs such as fakeroot do not expect.
func (c *call) handleChown(o operand, uid, gid int) {
	isOwn := (uid == -1 || c.isOwnID("uid_map", uid, c.credentials.uid)) && (gid == -1 || c.isOwnID("gid_map", gid, c.credentials.gid))
	change := func(pinned string) error {
		if !isOwn {
			return unix.EPERM
		}
		return unix.Chown(pinned, mapOwnerID(uid, c.credentials.uid), mapOwnerID(gid, c.credentials.gid))
	}
	c.changeMetadata(o, change)
	if !isOwn && gid == overflowGID {
		c.addRegroupedFile(o)
	}
	if !isOwn && c.reply == continueReply && !c.isDeferred {
		c.changeSandboxMetadata(o, change)
	}
}

func mapOwnerID(id, own int) int {
	if id == -1 {
		return id
	}
	return own
}

// The following handlers read their arguments before authorizeChange, which validates the notification and so proves that the
// memory was the calling thread's.

func (c *call) handleUtimensat(o operand, address uint64, flags int) {
	if o.address == 0 {
		o.isDescriptor = true
		o.isInvalid = flags != 0 || o.dir < 0
	}
	var times []unix.Timespec
	if address != 0 {
		times = make([]unix.Timespec, 2)
	}
	c.setTimes(o.withFlags(flags), times, address == 0 || readInto(c, address, times))
}

func (c *call) setTimes(o operand, times []unix.Timespec, readable bool) {
	c.changeMetadata(o, func(pinned string) error {
		if !readable {
			return unix.EFAULT
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, pinned, times, 0)
	})
}

func (c *call) handleSetxattr(o operand) {
	const maxValue = 64 << 10 // as in Linux
	size := c.args[3]
	value := c.readBytes(c.args[2], make([]byte, min(size, maxValue)))
	c.changeExtendedAttribute(o, func(pinned, name string) error {
		// An ACL also sets the mode. After the version field, its first entry holds a tag and the owner's permissions.
		const ownersRights = 6
		switch {
		case size > maxValue:
			return unix.E2BIG
		case len(value) != int(size):
			return unix.EFAULT
		case strings.HasPrefix(name, "system.") && !c.isSelfOnlyACL(name, value):
			return unix.EINVAL // as in the sandbox's user namespace, which knows no other user or group
		case name == "system.posix_acl_access" && len(value) > ownersRights && c.blocksInspection(uint32(value[ownersRights])<<6):
			return unix.EPERM
		}
		return unix.Setxattr(pinned, name, value, c.getIntArg(4))
	})
}

// isSelfOnlyACL reports whether the attribute name is a POSIX ACL whose value has no entry for another user or group.
func (c *call) isSelfOnlyACL(name string, value []byte) bool {
	const headerSize, entrySize, namedUser, namedGroup = 4, 8, 2, 8
	if !strings.HasPrefix(name, "system.posix_acl_") {
		return false
	}
	for entry := value[min(len(value), headerSize):]; len(entry) >= entrySize; entry = entry[entrySize:] {
		tag, id := binary.LittleEndian.Uint16(entry), int(binary.LittleEndian.Uint32(entry[4:]))
		if tag == namedUser && id != c.credentials.uid || tag == namedGroup && id != c.credentials.gid {
			return false
		}
	}
	return true
}

func (c *call) handleRemovexattr(o operand) { c.changeExtendedAttribute(o, unix.Removexattr) }

func (c *call) changeExtendedAttribute(o operand, change func(pinned, name string) error) {
	name, ok := c.readString(c.args[1])
	c.changeMetadata(o, func(pinned string) error {
		if !ok {
			return unix.EFAULT
		}
		if strings.HasPrefix(name, "security.") { // these are the host's labels, and file capabilities
			return unix.EPERM
		}
		return change(pinned, name)
	})
}

// handleAccess handles access(2) with W_OK, for which the read-only mount would always return EROFS.
func (c *call) handleAccess(o operand, mode uint32) {
	c.targetsInode = true
	var p *resolvedPath
	if mode&unix.W_OK == 0 {
		p = c.resolveHostBacked(o)
	} else {
		p = c.resolveOperand(o)
	}
	if p != nil && p.isHostBacked && (!p.exists() || mode&unix.W_OK == 0) {
		c.setResult(unix.Faccessat2(p.dir, p.name, mode, unix.AT_EACCESS|unix.AT_SYMLINK_NOFOLLOW))
		return
	}
	if p == nil || !p.exists() || p.grant == "" && (p.visibility != visibility.ReadOnly || !c.mayAsk(p.path)) {
		return
	}
	op := protected.Write
	if p.hasType(unix.S_IFDIR) {
		op = protected.MakeDir
	} else if entry, isValidated := c.findValidated(p); isValidated && c.mayDraft(p, entry) {
		op = protected.StoreValidated
	}
	// Approve is asked at the write itself.
	if reason := c.findDenialReason(p, op); reason == "" || reason == violation.NotGranted && p.grant == "" {
		c.setResult(unix.Faccessat2(p.dir, p.name, mode, unix.AT_EACCESS|unix.AT_SYMLINK_NOFOLLOW))
	}
}
