package guard

import (
	"path"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/violation"
)

// A granted file in a masked directory, such as the home, is a bind mount of one inode. The sandbox would see neither its
// siblings nor the file that a rename puts in its place. With HiddenSiblings, the guard answers for those paths from the host.

// resolveHostBacked returns nil unless o names such a path. It resolves only the names that can be one.
func (c *call) resolveHostBacked(o operand) *resolvedPath {
	text, ok := c.readString(o.address)
	if !ok || text == "" || !c.siblings.hasChanged && !c.mayBeHostBacked(path.Base(text)) {
		return nil
	}
	if p := c.resolvePath(o, text); p != nil && p.isHostBacked && p.grant != "" {
		return p
	}
	return nil
}

func (c *call) mayBeHostBacked(name string) bool {
	for _, owners := range c.siblings.grants {
		if slices.ContainsFunc(owners, func(owner string) bool { return name == owner || isSQLiteName(name, owner) }) {
			return true
		}
	}
	return false
}

func (c *call) handleStat(o operand, address uint64) {
	if p := c.resolveHostBacked(o); p != nil && c.setResult(p.err) {
		c.setResult(writeValue(c, address, &p.stat))
	}
}

func (c *call) handleFstatat() {
	c.handleStat(c.getAtOperand(0).withFlags(c.getIntArg(3)&^unix.AT_NO_AUTOMOUNT), c.args[2])
}

func (c *call) handleStatx() {
	var stat unix.Statx_t
	p := c.resolveHostBacked(c.getAtOperand(0).withFlags(c.getIntArg(2) &^ (unix.AT_NO_AUTOMOUNT | unix.AT_STATX_SYNC_TYPE)))
	if p != nil && c.setResult(p.err) && c.setResult(unix.Statx(p.dir, p.name, unix.AT_SYMLINK_NOFOLLOW, c.getIntArg(3), &stat)) {
		c.setResult(writeValue(c, c.args[4], &stat))
	}
}

// writeValue copies value to address in the calling thread's memory.
func writeValue[T unix.Stat_t | unix.Statx_t](c *call, address uint64, value *T) error {
	size := int(unsafe.Sizeof(*value))
	local := unix.Iovec{Base: (*byte)(unsafe.Pointer(value))}
	local.SetLen(size)
	if !c.listener.isPending(c.id) {
		return unix.ESRCH
	}
	if count, _ := unix.ProcessVMWritev(int(c.tid), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0); count != size {
		return unix.EFAULT
	}
	return nil
}

// openHostBacked handles the opens of p that the kernel would otherwise answer, and reports whether this is one.
func (c *call) openHostBacked(p *resolvedPath, flags int) bool {
	switch {
	case p == nil || !p.isHostBacked || p.grant == "":
		return false
	case !p.exists() && flags&unix.O_CREAT == 0:
		c.setResult(p.err)
	case p.exists() && getCreation(flags) == exclusiveCreation:
		c.setResult(unix.EEXIST)
	case p.hasType(unix.S_IFREG) && flags&unix.O_DIRECTORY != 0:
		c.setResult(unix.ENOTDIR)
	case p.hasType(unix.S_IFREG) && flags&writeFlags&^unix.O_CREAT == 0:
		pinned, err := c.pinFile(p)
		if c.setResult(err) && p.hasType(unix.S_IFREG) && c.replyWithFile(flags, func() (int, error) { return openPinned(pinned, flags) }) == nil {
			c.reportRead(p, violation.Read)
		} else if err == nil && !p.hasType(unix.S_IFREG) {
			c.setResult(unix.ENOENT)
		}
	default:
		return false
	}
	return true
}
