package guard

import (
	"path"
	sys "syscall"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/violation"
)

const (
	writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC
	// forwardedFlags are those that the guard passes on. The kernel ignores any that it does not know.
	forwardedFlags = unix.O_ACCMODE | unix.O_APPEND | unix.O_TRUNC | unix.O_NONBLOCK | unix.O_SYNC | unix.O_DIRECT | unix.O_NOATIME
)

func (c *call) handleOpen(o operand, flags int, mode uint32) {
	if flags&unix.O_PATH != 0 {
		c.openPath(o, flags)
		return
	}
	c.isWrite, c.creation = flags&writeFlags != 0, getCreation(flags)
	text, ok := c.readString(o.address)
	read := systemRead{text: text}
	isSystemRead := !c.isWrite && !c.hasCalledChroot && systemFilePattern().MatchString(text)
	if isSystemRead {
		read.commandID = c.getCommandID()
	}
	if !ok || isSystemRead && c.systemReads[read] {
		return
	}
	p := c.resolvePath(o.withOpenFlags(flags), text)
	c.openResolved(p, flags, mode)
	if isSystemRead && p != nil && p.visibility == visibility.ReadOnly && p.grant == "" && !p.matchesHidden && len(c.systemReads) < maxSystemReads {
		c.systemReads[read] = true
	}
}

// openPath handles O_PATH, which reads nothing, but could keep a hidden file within reach after it has lost its name.
func (c *call) openPath(o operand, flags int) {
	flags &= unix.O_NOFOLLOW | unix.O_DIRECTORY | unix.O_CLOEXEC
	if c.HiddenSiblings && c.openHostBacked(c.resolveHostBacked(o.withOpenFlags(flags)), flags) {
		return
	}
	if c.Hide {
		c.handleHiddenRead(c.resolveOperand(o.withOpenFlags(flags&unix.O_NOFOLLOW)), unix.O_PATH)
	}
}

// A systemRead is an open of a system file, which is resolved only once for each command. Every process of a build opens the
// same libraries and headers.
type systemRead struct {
	commandID CommandID
	text      string
}

const maxSystemReads = 10_000

var systemFilePattern = lazy.Regexp(`^/(usr|lib|lib64|etc|opt)/`)

func (o operand) withOpenFlags(flags int) operand {
	o.noFollow = flags&unix.O_NOFOLLOW != 0 || flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0
	return o
}

// openResolved installs only descriptors of regular files, since a descriptor of a host directory would escape the sandbox.
// Devices and FIFOs can be opened on a read-only mount anyway.
func (c *call) openResolved(p *resolvedPath, flags int, mode uint32) {
	defer c.handleHiddenRead(p, flags)
	creates := flags&unix.O_CREAT != 0
	c.isAppend = flags&unix.O_APPEND != 0
	switch {
	case p == nil, c.openHostBacked(p, flags):
	case flags&unix.O_TMPFILE == unix.O_TMPFILE && !creates:
		c.openTmpfile(p, flags, mode)
	case creates && (p.hasTrailingSlash || flags&unix.O_DIRECTORY != 0 || flags&unix.O_EXCL != 0 && p.exists()):
	case creates && !p.exists():
		c.createFile(c.requireMissing(p), flags, mode)
	case flags&writeFlags&^unix.O_CREAT == 0:
		c.reportRead(p, violation.Read)
	case p.visibility == visibility.Hidden && !p.hasType(unix.S_IFDIR) && paths.Exists(p.path):
		c.authorizeChange(p, protected.Write)
	case p.hasType(unix.S_IFREG) && flags&unix.O_DIRECTORY == 0:
		c.openExisting(p, flags)
	case p.hasType(unix.S_IFIFO) && p.grant != "":
		c.hasOpenedFIFO = true
	}
}

func (c *call) createFile(p *resolvedPath, flags int, mode uint32) {
	if p == nil || c.openDraft(p, flags, mode) || !c.authorizeChange(p, protected.Write) || !c.authorizeRepositoryMarker(p, protected.Write, true) || !c.setResult(c.copyUmask()) {
		return
	}
	created := false
	err := c.replyWithFile(flags, func() (int, error) {
		fd, err := unix.Openat(p.dir, p.name, flags&forwardedFlags|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
		created = err == nil
		return fd, err
	})
	if err == nil {
		c.trackChange(p)
	} else if created { // the kernel finds a free descriptor before it makes the file
		_ = unix.Unlinkat(p.dir, p.name, 0)
	}
	c.needsRetry = err == unix.EEXIST && flags&unix.O_EXCL == 0 // another has just made it
}

func (c *call) openExisting(p *resolvedPath, flags int) {
	c.targetsInode = true
	if c.openDraft(p, flags, 0) || !c.authorizeChange(p, protected.Write) {
		return
	}
	pinned, err := c.pinFile(p)
	if err == unix.ENOENT || err == nil && !p.hasType(unix.S_IFREG) { // another has just changed it
		c.needsRetry = true
		return
	}
	var dir unix.Stat_t
	if flags&unix.O_CREAT != 0 && int(p.stat.Uid) != c.credentials.uid && unix.Fstat(p.dir, &dir) == nil && c.isProtectedBySticky(p.stat, dir) {
		err = unix.EACCES
	}
	if !c.setResult(err) {
		return
	}
	// The file is truncated only once the command has its descriptor, so that an open which fails changes nothing.
	var truncate func(fd int) error
	if flags&unix.O_TRUNC != 0 && flags&unix.O_ACCMODE != unix.O_RDONLY {
		truncate = func(fd int) error { return unix.Ftruncate(fd, 0) }
		flags &^= unix.O_TRUNC
	}
	err = c.replyWithFileThen(flags, func() (int, error) { return openPinned(pinned, flags) }, truncate)
	if waitsForLease(err, flags) {
		c.scheduleRetry()
	}
	if err != nil {
		return
	}
	c.trackChange(p)
	if flags&unix.O_ACCMODE == unix.O_RDWR && truncate == nil {
		c.reportAccess(violation.Read, p.path)
	}
}

// openPinned never waits for a lease on the file, which would hold up the guard.
func openPinned(pinned string, flags int) (int, error) {
	fd, err := unix.Open(pinned, flags&forwardedFlags|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil && flags&unix.O_NONBLOCK == 0 {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags&forwardedFlags) // it has just accepted these
	}
	return fd, err
}

// openTmpfile makes a file that has no name to protect until it is linked.
func (c *call) openTmpfile(dir *resolvedPath, flags int, mode uint32) {
	if !dir.hasType(unix.S_IFDIR) || dir.grant == "" || c.findDenialReason(dir, protected.ChangeMetadata) != "" || !c.listener.isPending(c.id) || !c.setResult(c.copyUmask()) {
		return
	}
	_ = c.replyWithFile(flags, func() (int, error) { // it has answered
		return unix.Openat(dir.dir, dir.name, flags&(forwardedFlags|unix.O_EXCL)|unix.O_TMPFILE|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
	})
}

// replyWithFile installs the descriptor that open returns in the calling process, and makes its number the call's result.
func (c *call) replyWithFile(flags int, open func() (int, error)) error {
	return c.replyWithFileThen(flags, open, nil)
}

// replyWithFileThen is replyWithFile, but calls finish, if it is not nil, after the descriptor is installed.
func (c *call) replyWithFileThen(flags int, open func() (int, error), finish func(fd int) error) error {
	// A child that this process forked meanwhile would hold the file open, and keep it from being run.
	sys.ForkLock.RLock()
	defer sys.ForkLock.RUnlock()
	var fd int
	err := c.applyChange(func() (err error) {
		fd, err = open()
		return err
	})
	if !c.setResult(err) {
		return err
	}
	defer unix.Close(fd)
	number, err := c.listener.installFD(c.id, fd, flags&unix.O_CLOEXEC != 0)
	if err == nil && finish != nil {
		err = finish(fd)
	}
	if c.setResult(err) {
		c.reply.value, c.hasInstalledFD = int64(number), true
	}
	return err
}

// handleOpenat2 handles openat2, whose flags are in memory.
func (c *call) handleOpenat2(o operand, address, size uint64) {
	how := make([]unix.OpenHow, 1)
	if size < unix.SizeofOpenHow || !readInto(c, address, how) {
		return
	}
	flags, mode, resolve := int(how[0].Flags), how[0].Mode, how[0].Resolve
	if c.Hide && resolve&unix.RESOLVE_IN_ROOT != 0 { // the guard would authorize another path than the kernel opens
		c.setResult(unix.ENOSYS)
		return
	}
	if flags&unix.O_PATH != 0 {
		c.openPath(o, flags)
		return
	}
	creates := flags&unix.O_CREAT != 0 || flags&unix.O_TMPFILE == unix.O_TMPFILE
	if how[0].Flags>>32 != 0 || mode > 0o7777 || mode != 0 && !creates || flags&unix.O_CREAT != 0 && flags&unix.O_DIRECTORY != 0 {
		return
	}
	c.isWrite, c.creation = flags&writeFlags != 0, getCreation(flags)
	p := c.resolveOperand(o.withOpenFlags(flags))
	if p != nil && p.grant != "" && c.isWrite && resolve != 0 && (!creates || !p.hasTrailingSlash) && !c.checkResolveFlags(o, p, flags, resolve) {
		return
	}
	c.openResolved(p, flags, uint32(mode))
}

// checkResolveFlags resolves o with the RESOLVE_* flags in resolve, and reports whether that succeeds. If not, it sets the
// call's result.
func (c *call) checkResolveFlags(o operand, p *resolvedPath, flags int, resolve uint64) (inBounds bool) {
	text, _ := c.readString(o.address)
	dir, err := c.openProcLink(o.getProcLink())
	how := unix.OpenHow{Flags: pathOnly, Resolve: resolve}
	if o.withOpenFlags(flags).noFollow {
		how.Flags |= unix.O_NOFOLLOW
	}
	if err == nil {
		_, err = c.closeAfterAttempt(unix.Openat2(dir, text, &how))
	}
	if resolve&unix.RESOLVE_IN_ROOT != 0 && (p.isIndirect || path.IsAbs(text)) {
		err = unix.ENOSYS // programs then resolve the path themselves
	}
	return err == nil || err == unix.ENOENT && p.isCreatable() || c.setResult(err)
}

func (c *call) handleTruncate(o operand, size int64) {
	c.targetsInode = true
	p := c.resolveExisting(o)
	if p == nil || !p.hasType(unix.S_IFREG) || !c.authorizeChange(p, protected.Write) {
		return
	}
	pinned, err := c.pinFile(p)
	var fd int
	if err == nil { // truncate(2) would wait for a lease
		err = c.applyChange(func() (err error) {
			fd, err = c.closeAfterAttempt(openPinned(pinned, unix.O_WRONLY))
			return err
		})
	}
	if err == nil && size > p.stat.Size {
		err = c.checkFileSize(size)
	}
	if waitsForLease(err, 0) {
		c.scheduleRetry()
	} else if c.setResult(err) {
		c.completeChange(unix.Ftruncate(fd, size), p)
	}
}

func (c *call) handleExec(o operand) {
	p := c.resolveOperand(o)
	if p != nil && p.visibility != visibility.Replaced {
		defer c.handleHiddenRead(p, unix.O_RDONLY)
	}
	if !c.Watch || p == nil || p.exists() && p.visibility != visibility.Hidden && (!p.hasType(unix.S_IFREG) || p.stat.Mode&0o111 == 0) {
		return
	}
	// Report the path by which the program was invoked, which is often a symbolic link.
	ran := *p
	if named := c.resolveOperand(o.withNoFollow()); named != nil && p.exists() && p.visibility != visibility.Hidden {
		ran.path = named.path
	}
	c.reportRead(&ran, violation.Ran)
}

// reportRead reports the access to p. The kernel authorizes reads.
func (c *call) reportRead(p *resolvedPath, deed violation.Action) {
	switch {
	case !c.Watch || p.visibility == visibility.Private:
	case p.visibility == visibility.Hidden:
		c.denyHiddenRead(p)
	case c.Accessed == nil || !p.exists() || p.hasType(unix.S_IFLNK):
	case deed == violation.Ran || p.stat.Mode&0o444 == 0o444 || c.credentials.uid == 0 && c.credentials.ownsFile(p.stat) || unix.Faccessat2(p.dir, p.name, unix.R_OK, unix.AT_EACCESS) == nil:
		c.reportAccess(deed, p.path)
	}
}
