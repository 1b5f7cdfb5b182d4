package guard

import (
	"cmp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/nofollow"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A descriptor that a command is passed for writing lies on the host's writable
// mount, where chmod would work too. So once a sandbox has one that its rules do
// not grant, the guard leaves no change of attributes to the kernel.

type fileNumber struct{ device, inode uint64 }

func getFileNumber(stat unix.Stat_t) fileNumber {
	return fileNumber{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev differs between processors
}

// IsGranted reports whether the rules let commands write the file that stat describes, by its path.
func (g *Guard) IsGranted(path string, stat unix.Stat_t) (granted bool) {
	if !g.Write || !strings.HasPrefix(path, "/") {
		return false
	}
	g.runOnThread(func() {
		c := &call{Guard: g, attempt: attempt{targetsInode: true}}
		p := new(resolvedPath)
		c.lookupPath(p, path)
		granted = p.exists() && isSameFile(p.stat, stat) && p.grant != "" && c.findDenialReason(p, protected.Write) == ""
		wire.CloseAll(c.descriptors)
	})
	return granted
}

// ProtectAttributes keeps commands from changing anything about a file but its content, and reports whether it can.
func (g *Guard) ProtectAttributes(stat unix.Stat_t) (ok bool) {
	if g.Attributes {
		g.runOnThread(func() { g.passedFiles[getFileNumber(stat)], ok = true, true })
	}
	return ok
}

// changeSandboxMetadata makes a change of attributes as the kernel would, on the sandbox's own mounts.
func (c *call) changeSandboxMetadata(o operand, change func(pinned string) error) {
	fd, err := c.openOperand(o)
	var stat unix.Stat_t
	if err == nil {
		err = unix.Fstat(fd, &stat)
	}
	switch {
	case err != nil:
		c.setResult(err)
	case c.passedFiles[getFileNumber(stat)]:
		if name, _ := c.readlink(unix.AT_FDCWD, getFDPath(fd)); len(c.denials) == 0 {
			c.addDenial(&resolvedPath{path: name}, settings.DeniedWrite, violation.NotGranted)
		}
		c.setResult(unix.EROFS)
	case c.credentials.hasCapabilities() && !c.credentials.ownsFile(stat):
		c.setResult(unix.EPERM)
	case c.listener.isPending(c.id):
		attempt := func() { err = c.applyChange(func() error { return change(getFDPath(fd)) }) }
		attempt()
		if err == unix.EACCES && c.credentials.uid == 0 && c.credentials.ownsFile(stat) && !c.credentials.hasCapabilities() {
			c.credentials.runWithCapabilities(attempt)
		}
		c.setResult(err)
	}
}

// openOperand returns an O_PATH descriptor of the file that the call has named.
func (c *call) openOperand(o operand) (fd int, err error) {
	link := c.procLink
	if o.isDescriptor {
		link = o.getProcLink()
		if stat, err := c.statProcLink(link, unix.AT_SYMLINK_NOFOLLOW); err != nil || stat.Mode&(unix.S_IRUSR|unix.S_IWUSR) == 0 {
			return -1, unix.EBADF
		}
	}
	switch {
	case o.isInvalid:
		return -1, unix.EINVAL
	case link != "" && c.resolveErr != unix.EBADF:
		return c.openProcLink(link)
	case c.resolveErr != nil || len(c.resolvedPaths) == 0:
		return -1, cmp.Or(c.resolveErr, error(unix.ENOENT))
	}
	if own, isOwn := cutProcSelf(c.resolvedPaths[0].path); isOwn {
		err = c.tasks.withTask(c.tid, func(t task) error {
			fd, err = c.closeAfterAttempt(unix.Openat(t.dir, own, pathOnly|unix.O_NOFOLLOW, 0))
			return err
		})
		return fd, err
	}
	return c.closeAfterAttempt(nofollow.Open(c.Root, c.resolvedPaths[0].path, unix.O_NOFOLLOW))
}
