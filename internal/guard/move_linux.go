package guard

import (
	"cmp"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// getCreateOp returns the operation that creates a file of the given type.
func getCreateOp(isDir, isLink bool) protected.Op {
	if isDir {
		return protected.MakeDir
	} else if isLink {
		return protected.MakeLink
	}
	return protected.Write
}

func (p *resolvedPath) getCreateOp() protected.Op {
	return getCreateOp(p.hasType(unix.S_IFDIR), p.hasType(unix.S_IFLNK))
}

func (c *call) handleRename(oldName, newName operand, flags int) {
	c.isExclusive, c.isWrite = true, true
	c.isMove, c.isExchange = true, flags&unix.RENAME_EXCHANGE != 0
	from := c.resolveOperand(oldName.asEntry())
	if from != nil && from.hasType(unix.S_IFREG) {
		c.creation = plainCreation
	}
	to := c.resolveOperand(newName.asEntry())
	// The kernel looks for both directories before anything else.
	if from == nil || to == nil || from.dir >= 0 && to.dir < 0 && c.requireMissing(to) == nil {
		return
	}
	if c.requireExisting(from) == nil || !to.exists() && c.requireMissing(to) == nil {
		return
	}
	if c.isInTemp(from) && to.grant != "" {
		c.importFromTemp(from, to, flags)
		return
	}
	if (from.visibility == visibility.Writable) != (to.visibility == visibility.Writable) || from.visibility == visibility.Private || to.visibility == visibility.Private {
		return // the kernel says EXDEV, and programs then copy
	}
	if entry, isValidated := c.findValidated(to); isValidated && from.hasType(unix.S_IFREG) {
		if c.authorizeChange(from, protected.Remove) && c.authorizeChange(to, protected.StoreValidated) && !c.isMountPoint(from) && !c.isMountPoint(to) {
			c.renameValidated(from, to, entry, flags)
		}
		return
	}
	// Both paths are authorized, so that the report names both.
	isAuthorized := c.authorizeChange(from, protected.Remove)
	if c.isDeferred || !c.authorizeChange(to, from.getCreateOp()) || !isAuthorized || c.isMountPoint(from) || c.isMountPoint(to) {
		return
	}
	defer c.Names.EndMove(false)
	if to.exists() && !c.authorizeChange(to, protected.Remove) || !c.authorizeMove(from, to) {
		return
	}
	if flags&unix.RENAME_EXCHANGE != 0 && to.exists() && (!c.authorizeChange(from, to.getCreateOp()) || !c.authorizeMove(to, from)) {
		return
	}
	if flags&unix.RENAME_WHITEOUT != 0 { // it makes a device
		c.setResult(unix.EPERM)
		return
	}
	if _, isLock := c.findLock(to); isLock && !to.exists() && flags == 0 { // git on the host may take it meanwhile
		flags = unix.RENAME_NOREPLACE
	}
	if !c.prepareRemoval(from) {
		return
	}
	c.restoreGroup(from, to)
	renamed := c.performChange(func() error {
		return unix.Renameat2(from.dir, from.getEntryName(), to.dir, to.getEntryName(), uint(flags))
	}, from, to)
	c.Names.EndMove(renamed)
	if renamed && to.exists() && flags&unix.RENAME_EXCHANGE == 0 && !isSameFile(from.stat, to.stat) {
		c.Names.ForgetInode(to.stat)
	}
}

// authorizeMove reports whether the file at from, with all its descendants, may have the path to.
func (c *call) authorizeMove(from, to *resolvedPath) bool {
	reason, err := c.findMoveDenial(from, to)
	if err != nil {
		return c.setResult(err)
	}
	if reason != "" {
		c.addDenial(to, settings.DeniedWrite, reason)
		return false
	}
	return c.authorizeRepositoryMarker(to, from.getCreateOp(), from.hasType(unix.S_IFREG))
}

func (c *call) findMoveDenial(from, to *resolvedPath) (reason violation.Reason, err error) {
	c.hidden.addCreated(from.path, to.path)
	switch {
	case from.hasType(unix.S_IFSOCK) && c.exposesSocket(from.path, to.path):
		return violation.UnixSocket, nil
	case !from.hasType(unix.S_IFDIR) && !from.hasType(unix.S_IFREG) && c.Names.InGitDir(to.path):
		return violation.ProtectedName, nil
	case !from.hasType(unix.S_IFDIR):
		return "", nil
	}
	c.Names.BeginMove(from.path, to.path, to.exists())
	crossesGitDir := c.Names.InGitDir(from.path) || c.Names.InGitDir(to.path)
	isNewDotGit := protected.IsDotGit(to.path) && !paths.IsWithin(to.path, c.Names.Checkout)
	switch {
	case crossesGitDir && cmp.Or(c.Names.CheckGitDirCrossing(from.path), c.Names.CheckGitDirCrossing(to.path)) != "",
		isNewDotGit && (!c.Names.IsCreatedRepository(from.path) || !c.validateRepository(from.path)):
		return violation.ProtectedName, nil
	}
	return c.findDescendantDenial(from.path, to.path, crossesGitDir)
}

// exposesSocket reports whether a move would let the sandbox reach a socket that it cannot now.
func (c *call) exposesSocket(from, to string) bool {
	return paths.IsWithinAny(to, c.Allowed) && !paths.IsWithinAny(from, c.Allowed)
}

// findDescendantDenial authorizes the move of each descendant of the directory from, and returns the first denial reason.
func (c *call) findDescendantDenial(from, to string, crossesGitDir bool) (reason violation.Reason, err error) {
	dir, err := os.OpenFile(from, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", err
	}
	entries, err := dir.ReadDir(-1)
	_ = dir.Close()
	for _, entry := range entries {
		source, target := from+"/"+entry.Name(), to+"/"+entry.Name()
		op := getCreateOp(entry.IsDir(), entry.Type() == fs.ModeSymlink)
		reason = c.Names.CheckMove(source, target, op, crossesGitDir)
		_, isHidden := c.hidden.matchPath(source, true)
		switch {
		case isHidden:
			reason = violation.DenyRead
		case crossesGitDir && !entry.IsDir() && !entry.Type().IsRegular():
			reason = violation.ProtectedName
		case entry.Type() == fs.ModeSocket && c.exposesSocket(source, target):
			reason = violation.UnixSocket
		}
		if reason == "" {
			c.hidden.addCreated(source, target)
		}
		if reason == "" && entry.IsDir() {
			c.Names.BeginMove(source, target, false)
			reason, err = c.findDescendantDenial(source, target, crossesGitDir)
		}
		if reason != "" || err != nil {
			break
		}
	}
	return reason, err
}

func (c *call) handleLink(oldName, newName operand, flags int) {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return
	}
	c.isExclusive, c.isWrite = true, true
	oldName.noFollow = flags&unix.AT_SYMLINK_FOLLOW == 0
	oldName.allowsEmptyPath = flags&unix.AT_EMPTY_PATH != 0
	from := c.resolveOperand(oldName)
	if from == nil {
		c.linkTmpfile(newName)
	}
	if from == nil || !from.exists() {
		return
	}
	to := c.resolveNew(newName)
	if to == nil || !c.authorizeChange(to, from.getCreateOp()) {
		return
	}
	// A second name would be a way to write a file that is protected, or not granted.
	c.targetsInode = true
	mayWrite := from.grant != "" && c.findDenialReason(from, protected.Write) == ""
	c.targetsInode = false
	switch {
	case to.hasTrailingSlash:
		c.setResult(unix.ENOENT)
	case from.hasType(unix.S_IFDIR):
		c.setResult(cmp.Or(unix.Faccessat2(to.dir, ".", unix.W_OK, unix.AT_EACCESS), error(unix.EPERM)))
	case !mayWrite:
		c.setResult(unix.EXDEV) // as between two mounts; programs then copy
	case c.authorizeMove(from, to):
		c.performChange(func() error { return unix.Linkat(from.dir, from.name, to.dir, to.getEntryName(), 0) }, to)
	}
}

// linkTmpfile names a file that was opened with O_TMPFILE. The kernel links no other file that has no name.
func (c *call) linkTmpfile(newName operand) {
	if len(c.resolvedPaths) == 0 || c.resolvedPaths[0].procLink == "" {
		return
	}
	own, to := c.resolvedPaths[0].procLink, c.resolveNew(newName)
	if to == nil || !c.authorizeChange(to, protected.Write) || !c.authorizeRepositoryMarker(to, protected.Write, true) {
		return
	}
	var stat unix.Stat_t
	fd, err := c.openProcLink(own)
	if err == nil && unix.Fstat(fd, &stat) == nil && stat.Nlink == 0 && stat.Mode&unix.S_IFMT == unix.S_IFREG {
		c.performChange(func() error {
			return unix.Linkat(unix.AT_FDCWD, getFDPath(fd), to.dir, to.getEntryName(), unix.AT_SYMLINK_FOLLOW)
		}, to)
	}
}
