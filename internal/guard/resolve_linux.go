package guard

import (
	"cmp"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/nofollow"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

const pathOnly = unix.O_PATH | unix.O_CLOEXEC

// An operand is how a call names a file.
type operand struct {
	dir             int    // a descriptor, or AT_FDCWD
	address         uint64 // of the path
	isDescriptor    bool   // there is no path: it is the open file dir
	allowsEmptyPath bool   // an empty path means dir too
	noFollow        bool   // a link at the end means the link
	isEntry         bool   // it is a name in a directory, to be made, moved or removed
	isInvalid       bool   // it has flags that the kernel will refuse
}

func (c *call) getAtOperand(n int) operand   { return operand{dir: c.getIntArg(n), address: c.args[n+1]} }
func (c *call) getPathOperand(n int) operand { return operand{dir: unix.AT_FDCWD, address: c.args[n]} }
func (c *call) getFDOperand() operand {
	return operand{dir: c.getIntArg(0), isDescriptor: true, isInvalid: c.getIntArg(0) < 0}
}

func (o operand) withNoFollow() operand { return o.withFlags(unix.AT_SYMLINK_NOFOLLOW) }

func (o operand) withFlags(flags int) operand {
	o.noFollow = flags&unix.AT_SYMLINK_NOFOLLOW != 0
	o.allowsEmptyPath = flags&unix.AT_EMPTY_PATH != 0
	o.isInvalid = o.isInvalid || flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0
	return o
}

func (o operand) asEntry() operand {
	o.isEntry = true
	o.noFollow = true
	return o
}

// getProcLink names the operand's directory in the thread's /proc.
func (o operand) getProcLink() string {
	if o.dir == unix.AT_FDCWD {
		return "cwd"
	}
	return "fd/" + strconv.Itoa(o.dir)
}

// A resolvedPath is the result of resolving an operand. Only the last component of its path can be a symbolic link.
type resolvedPath struct {
	path       string
	visibility visibility.Kind
	grant      string // the write root that contains path, or ""

	dir  int    // the parent directory, opened on the host if visibility is ReadOnly; -1 if it is missing
	name string // in dir
	stat unix.Stat_t
	err  error // the error of fstatat, or of opening dir

	hasTrailingSlash bool   // the command's path ends in a slash
	isIndirect       bool   // the command's path has a link or ".." in it
	hasDeniedLink    bool   // denyWrite covers one of those links
	procLink         string // the thread's /proc link through which the path was given, or ""

	isAuthorized   bool // the call is about to change it
	isWritten      bool // other than by a removal
	isSibling      bool // it is writable only as a sibling of the file grant
	isHostBacked   bool // the sandbox's mounts do not show it as the host has it
	isMetadataOnly bool // by chmod, chown, utimensat or setxattr
	matchesHidden  bool // a denyRead rule would hide a file that the host put there

	// The cached results of getGitEntry.
	gitEntry               protected.GitEntry
	inGitDir, isGitChecked bool
}

func (p *resolvedPath) exists() bool { return p.err == nil }
func (p *resolvedPath) hasType(kind uint32) bool {
	return p.exists() && p.stat.Mode&unix.S_IFMT == kind
}
func (p *resolvedPath) isCreatable() bool { return p.dir >= 0 && p.err == unix.ENOENT }
func isSameFile(a, b unix.Stat_t) bool    { return a.Dev == b.Dev && a.Ino == b.Ino }

// getEntryName returns p.name with the command's trailing slash. No call on a directory entry follows a symbolic link, even
// with a trailing slash.
func (p *resolvedPath) getEntryName() string {
	if p.hasTrailingSlash {
		return p.name + "/"
	}
	return p.name
}

// resolveOperand returns nil if o is invalid or cannot be resolved. The kernel then reports the error.
func (c *call) resolveOperand(o operand) *resolvedPath {
	text, ok := "", true
	if !o.isDescriptor {
		text, ok = c.readString(o.address)
	}
	if !ok {
		return nil
	}
	return c.resolvePath(o, text)
}

// resolvePath implements path_resolution(7) on strings. Its inputs need not be trusted: a wrong result is only another path,
// which is authorized like any other.
func (c *call) resolvePath(o operand, text string) *resolvedPath {
	c.procLink, c.resolveErr = "", unix.ENOENT
	trimmed := strings.TrimRight(text, "/")
	last := trimmed[strings.LastIndexByte(trimmed, '/')+1:]
	if o.isInvalid || text == "" && !o.isDescriptor && !o.allowsEmptyPath || o.isEntry && (last == "" || last == "." || last == "..") {
		return nil
	}
	p := &resolvedPath{dir: -1, hasTrailingSlash: trimmed != text || last == "."}
	follow := !o.noFollow || p.hasTrailingSlash && !o.isEntry
	if text == "" {
		p.procLink, c.procLink = o.getProcLink(), o.getProcLink()
		follow = false
	}
	root, isNested := c.getRoot()
	full := root + text
	if !path.IsAbs(text) {
		base, err := c.readProcPath(o.getProcLink())
		if err != nil {
			c.resolveErr = unix.EBADF
			return nil
		} else if !path.IsAbs(base) { // as for a pipe
			c.resolveErr = unix.ENOTDIR
			return nil
		}
		full = base + "/" + text
	}
	c.resolvedPaths = append(c.resolvedPaths, p)
	if !strings.Contains(full+"/", "/../") {
		c.lookupPath(p, path.Clean(full))
	}
	if p.path == "" || p.err == unix.ELOOP || follow && p.hasType(unix.S_IFLNK) {
		p.isIndirect = true
		resolved, err := c.walkSymlinks(p, root, full, follow)
		if err != nil {
			c.resolveErr = err
			return nil
		}
		c.lookupPath(p, resolved)
	}
	if p.procLink != "" {
		if stat, err := c.statProcLink(p.procLink, 0); err != nil || !p.exists() || !isSameFile(stat, p.stat) {
			return nil // the file is unlinked, or its path names another file in the sandbox
		}
	}
	if p.hasTrailingSlash && !o.isEntry && p.exists() && !p.hasType(unix.S_IFDIR) {
		c.resolveErr = unix.ENOTDIR
		return nil
	}
	if isNested && c.isWrite && p.grant != "" {
		return c.denyNestedWrite(p)
	}
	c.resolveErr = nil
	return p
}

// denyNestedWrite rejects a write by a thread in a nested mount namespace, whose mounts may hide the grant or make it
// read-only. It reports a denial only if the thread still sees the grant.
func (c *call) denyNestedWrite(p *resolvedPath) *resolvedPath {
	var host unix.Stat_t
	inside, err := c.statProcLink("root"+path.Dir(p.path), 0)
	if err == nil && unix.Fstat(p.dir, &host) == nil && isSameFile(inside, host) {
		c.addDenial(p, settings.DeniedWrite, violation.NestedMounts)
	}
	c.resolveErr = unix.EROFS
	return nil
}

// readProcPath is readProcLink, but also resolves a directory whose path exceeds PATH_MAX.
func (c *call) readProcPath(link string) (string, error) {
	name, err := c.readProcLink(link)
	if err != unix.ENAMETOOLONG {
		return name, err
	}
	dir, err := c.openProcLink(link)
	for below := ""; err == nil; {
		var entry string
		dir, entry, err = c.openParent(dir)
		below = "/" + entry + below
		if above, linkErr := c.readlink(unix.AT_FDCWD, getFDPath(dir)); err == nil && linkErr != unix.ENAMETOOLONG {
			return above + below, linkErr
		}
	}
	return "", err
}

// openParent returns the directory above dir, and the name that dir has in it.
func (c *call) openParent(dir int) (parent int, name string, err error) {
	var own, other unix.Stat_t
	parent, err = c.closeAfterAttempt(unix.Openat(dir, "..", pathOnly, 0))
	if err := cmp.Or(err, unix.Fstat(dir, &own)); err != nil {
		return -1, "", err
	}
	entries, _ := os.ReadDir(getFDPath(parent))
	for _, entry := range entries {
		if entry.IsDir() && unix.Fstatat(parent, entry.Name(), &other, unix.AT_SYMLINK_NOFOLLOW) == nil && isSameFile(own, other) {
			return parent, entry.Name(), nil
		}
	}
	return -1, "", unix.ENOENT
}

// lookupPath opens the parent of at without following symbolic links, stats the entry, and fills in p.
func (c *call) lookupPath(p *resolvedPath, at string) {
	p.path, p.name, p.dir, p.grant, p.matchesHidden = at, path.Base(at), -1, "", false
	p.visibility, p.isGitChecked = c.View.GetKind(at), false
	if p.visibility == visibility.ReadOnly {
		p.grant = c.findGrant(at)
	}
	c.applyFileGrants(p)
	root := c.Root
	if p.visibility == visibility.ReadOnly {
		root = c.hostRoot
	}
	if at == "/" {
		p.name = "."
	}
	if p.grant != "" && c.isWrite {
		p.err = c.lockWriteRoot(p.grant)
		if p.err != nil {
			return
		}
	}
	// The arguments may have changed since the attempt that showed them to be root's own.
	if c.credentials.hasCapabilities() && !c.credentials.ownsPath(at, c.targetsInode) {
		p.err = unix.EACCES
		return
	}
	p.dir, p.err = c.closeAfterAttempt(nofollow.Open(root, path.Dir(at), unix.O_DIRECTORY))
	if p.err == nil {
		p.err = unix.Fstatat(p.dir, p.name, &p.stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	if p.visibility != visibility.ReadOnly {
		return
	}
	matches, hides := c.hidden.matchPath(at, p.exists())
	p.matchesHidden = matches
	if hides {
		p.visibility, p.grant = visibility.Hidden, ""
	}
}

// walkSymlinks resolves links and ".." as a thread of the sandbox sees them, whose root is "" or a directory.
func (c *call) walkSymlinks(p *resolvedPath, root, rest string, follow bool) (string, error) {
	const maxLinks = 40 // as in Linux
	resolved, links := "", 0
	for rest != "" {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		rest = strings.TrimLeft(rest, "/")
		if name == ".." && resolved != root {
			if err := unix.Faccessat(c.Root, "."+resolved+"/.", unix.F_OK, 0); err != nil {
				return "", err
			}
			resolved = paths.GetParent(resolved)
		}
		if name == "" || name == "." || name == ".." {
			continue
		}
		resolved += "/" + name
		if rest == "" && !follow {
			break
		}
		target, own, isLink := c.readSandboxLink(resolved)
		if !isLink {
			continue
		}
		links++
		if own != "" && rest == "" { // a /proc link refers to an inode, so its target is not resolved further
			p.procLink, c.procLink = own, own
		}
		switch {
		case links > maxLinks:
			return "", unix.ELOOP
		case own != "" && !path.IsAbs(target):
			return "", unix.ENOTDIR
		case p.procLink != "":
			return target, nil
		case own == "" && c.isWrite && c.isProtectedLink(resolved):
			return "", unix.EACCES
		}
		p.hasDeniedLink = p.hasDeniedLink || c.isWrite && c.Names != nil && c.Names.DeniesLink(resolved)
		p.hasTrailingSlash = p.hasTrailingSlash || rest == "" && strings.HasSuffix(target, "/")
		rest = target + "/" + rest
		resolved = paths.GetParent(resolved)
		if own != "" {
			resolved = ""
		} else if path.IsAbs(target) {
			resolved = root
		}
	}
	return cmp.Or(resolved, "/"), nil
}

func (c *call) isProtectedLink(link string) bool {
	var file, dir unix.Stat_t
	return unix.Fstatat(c.Root, "."+paths.GetParent(link), &dir, 0) == nil && dir.Mode&unix.S_ISVTX != 0 &&
		unix.Fstatat(c.Root, "."+link, &file, unix.AT_SYMLINK_NOFOLLOW) == nil && c.isProtectedBySticky(file, dir)
}

// readSandboxLink reads the symbolic link at in the sandbox. /proc/self would name the guard's process, so for a link below
// it, own is the path relative to the thread's /proc directory.
func (c *call) readSandboxLink(at string) (target, own string, isLink bool) {
	if own, isOwn := cutProcSelf(at); isOwn {
		target, err := c.readProcLink(own)
		return target, own, err == nil
	}
	target, err := c.readlink(c.Root, "."+at)
	return target, "", err == nil
}

// cutProcSelf returns the part of a path that lies in the calling thread's own directory in /proc.
func cutProcSelf(at string) (own string, isOwn bool) {
	for _, self := range []string{"/proc/self", "/proc/thread-self"} {
		if paths.IsWithin(at, self) {
			return paths.TrimDir(at, self), true
		}
	}
	return "", false
}

// pinFile opens p with O_PATH, so that the file cannot be replaced, and returns the descriptor's /proc path.
func (c *call) pinFile(p *resolvedPath) (string, error) {
	located := p.stat
	fd, err := c.closeAfterAttempt(unix.Openat(p.dir, p.name, pathOnly|unix.O_NOFOLLOW, 0))
	if err == nil {
		err = unix.Fstat(fd, &p.stat)
	}
	if err != nil {
		return "", err
	}
	if !isSameFile(located, p.stat) && (p.matchesHidden || c.credentials.hasCapabilities()) { // the authorization depended on the inode
		c.needsRetry = true
		return "", unix.ENOENT
	}
	// Another mount of /proc would show the caller as "self".
	var fs unix.Statfs_t
	if unix.Major(uint64(p.stat.Dev)) == 0 && (unix.Fstatfs(fd, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC) { //nolint:unconvert // Dev differs between processors
		return "", unix.EROFS
	}
	return getFDPath(fd), nil
}

func getFDPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
