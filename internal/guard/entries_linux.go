package guard

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/policy/protected"
)

func (c *call) handleMkdir(o operand, mode uint32) {
	p := c.resolveNew(o)
	if p == nil || !c.authorizeChange(p, protected.MakeDir) || !c.authorizeRepositoryMarker(p, protected.MakeDir, true) || !c.setResult(c.copyUmask()) {
		return
	}
	if !c.performChange(func() error { return unix.Mkdirat(p.dir, p.name, mode) }, p) {
		return
	}
	c.Names.AddCreatedDirectory(p.path)
	if _, inGitDir := c.getGitEntry(p); inGitDir {
		c.Names.TrackNewDirectory(p.path)
	}
}

func (c *call) handleMknod(o operand, mode uint32) {
	p := c.resolveNew(o)
	if kind := mode & unix.S_IFMT; p != nil && p.grant != "" && (kind == unix.S_IFCHR || kind == unix.S_IFBLK) {
		c.setResult(unix.EPERM)
		return
	}
	if p != nil && c.authorizeChange(p, protected.Write) && c.authorizeSpecialFile(p) && c.setResult(c.copyUmask()) {
		c.performChange(func() error { return unix.Mknodat(p.dir, p.getEntryName(), mode, 0) }, p)
	}
}

func (c *call) handleSymlink(address uint64, o operand) {
	target, ok := c.readString(address)
	if !ok {
		return
	}
	p := c.resolveNew(o)
	if p == nil {
		return
	}
	op := protected.MakeLink
	if p.grant != "" && git.IsSymlinkProbe(p.name, target) && c.Names.IsAtTopOfGitDir(p.path) {
		op = protected.Write
	}
	if !c.authorizeChange(p, op) || !c.authorizeRepositoryMarker(p, op, false) {
		return
	}
	c.performChange(func() error { return unix.Symlinkat(target, p.dir, p.getEntryName()) }, p)
}

func (c *call) handleUnlink(o operand, flags int) {
	c.isRemoval = true
	p := c.resolveExisting(o.asEntry())
	if p != nil && flags == unix.AT_REMOVEDIR && c.isProtectedAndNotEmpty(p) {
		c.setResult(unix.ENOTEMPTY)
		return
	}
	if p == nil || !c.authorizeChange(p, protected.Remove) || c.isMountPoint(p) || !c.prepareRemoval(p) {
		return
	}
	if !c.performChange(func() error { return unix.Unlinkat(p.dir, p.getEntryName(), flags) }, p) {
		return
	}
	c.Names.ForgetInode(p.stat)
	if p.hasType(unix.S_IFDIR) || p.hasType(unix.S_IFLNK) {
		c.Names.AddRemovedDirectory(p.path)
	}
}

// isProtectedAndNotEmpty reports whether rmdir of p would fail with ENOTEMPTY anyway, which is not a denial. git calls rmdir
// on each parent of a file that it removes.
func (c *call) isProtectedAndNotEmpty(p *resolvedPath) bool {
	if !p.hasType(unix.S_IFDIR) || p.grant == "" || c.findDenialReason(p, protected.Remove) == "" {
		return false
	}
	dir, err := os.OpenFile(p.path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(1)
	return len(names) > 0
}

// isMountPoint sets the result to EBUSY, as the kernel would, if p is or contains a mount point of the sandbox.
func (c *call) isMountPoint(p *resolvedPath) bool {
	return c.View.ContainsMount(p.path) && !p.isHostBacked && !c.setResult(unix.EBUSY)
}
