package guard

import (
	"maps"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/nofollow"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/guard/journal"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Programs save a file by writing a temporary sibling and renaming it, and SQLite keeps its journal beside
// the database. So the grant of one file extends to new regular files beside it that have such a name.
// The guard removes those that remain when the sandbox ends, and reports each as a denial.

type siblingTracker struct {
	grants     map[string][]string // the names of the granted files, by directory
	created    map[string]sibling  // by path
	hasChanged bool                // a granted file or a sibling has been created, renamed or removed
}

type sibling struct {
	owner     string // the path of the granted file
	inode     fileNumber
	commandID CommandID
	wasOwner  bool // the granted file was renamed to it
}

// A creation says how a call may create a file at the path that it resolves.
type creation int

const (
	noCreation creation = iota
	plainCreation
	exclusiveCreation // with O_EXCL
)

func getCreation(openFlags int) creation {
	switch {
	case openFlags&unix.O_CREAT == 0:
		return noCreation
	case openFlags&unix.O_EXCL == 0:
		return plainCreation
	}
	return exclusiveCreation
}

// addFileGrant enables siblings for grant, unless it is a directory or lies in another grant.
func (g *Guard) addFileGrant(grant string) {
	if dir := path.Dir(grant); !paths.IsDir(grant) && g.Names.FindGrant(dir) == "" {
		g.siblings.grants[dir] = append(g.siblings.grants[dir], path.Base(grant))
	}
}

// applyFileGrants makes p writable if it is a sibling of a granted file. In a masked directory, it marks both kinds as served from the host.
func (c *call) applyFileGrants(p *resolvedPath) {
	p.isSibling, p.isHostBacked = false, false
	if len(c.siblings.grants) == 0 || c.siblings.grants[path.Dir(p.path)] == nil {
		return
	}
	isInMask := c.HiddenSiblings && c.isMaskedDirectory(path.Dir(p.path))
	if p.grant != "" {
		p.isHostBacked = isInMask && c.isFileGrant(p.path)
		return
	}
	if p.visibility != visibility.ReadOnly && (p.visibility != visibility.Hidden || !isInMask || c.View.ContainsMount(p.path)) {
		return
	}
	if owner := c.findOwner(p.path); owner != "" && c.View.GetKind(owner) == visibility.ReadOnly && (!isInMask || c.Names.CheckWrite(p.path, protected.Write) == "") {
		p.grant, p.isSibling, p.isHostBacked, p.visibility = owner, true, isInMask, visibility.ReadOnly
	}
}

// isMaskedDirectory reports whether the sandbox sees only those entries of dir that are mounted into it.
func (g *Guard) isMaskedDirectory(dir string) bool { return g.View.GetKind(dir) == visibility.Hidden }

func (g *Guard) isFileGrant(file string) bool {
	return slices.Contains(g.siblings.grants[path.Dir(file)], path.Base(file))
}

// findOwner returns the granted file whose sibling file is, or may be created as, or "".
func (c *call) findOwner(file string) string {
	dir, name := path.Split(file)
	var stat unix.Stat_t
	err := unix.Lstat(file, &stat)
	if known, isKnown := c.siblings.created[file]; isKnown && err == nil && known.inode == getFileNumber(stat) {
		return known.owner
	}
	isNew, matchesName := err == unix.ENOENT && c.creation != noCreation, isDerivedName
	if c.Approve != nil { // it is asked about a backup, which then stays
		matchesName = isTemporaryName
	}
	for _, owner := range c.siblings.grants[path.Dir(file)] {
		switch {
		case isSQLiteName(name, owner) && (err == unix.ENOENT || stat.Mode&unix.S_IFMT == unix.S_IFREG && isDatabase(dir+owner)),
			isNew && matchesName(name, owner, c.creation == exclusiveCreation),
			isNew && c.creation == exclusiveCreation && isMkstempName(name, owner):
			if !paths.IsDir(dir + owner) {
				return dir + owner
			}
		}
	}
	return ""
}

// isDatabase reports whether file starts as an SQLite database does. A new one is empty until its first commit.
func isDatabase(file string) bool {
	const magic = "SQLite format 3\x00"
	fd, err := nofollow.OpenFile(unix.AT_FDCWD, file, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	header := make([]byte, len(magic))
	size, err := unix.Pread(fd, header, 0)
	return err == nil && (size == 0 || string(header) == magic)
}

// trackSibling is called after each change to p.
func (c *call) trackSibling(p *resolvedPath) {
	var stat unix.Stat_t
	c.siblings.hasChanged = c.siblings.hasChanged || p.isHostBacked && !c.targetsInode
	switch {
	case !p.isSibling || c.targetsInode:
	case unix.Fstatat(p.dir, p.name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil:
		delete(c.siblings.created, p.path)
	default:
		source := c.resolvedPaths[0]
		wasOwner := c.isMove && source.path == p.grant
		c.siblings.created[p.path] = sibling{owner: p.grant, inode: getFileNumber(stat), commandID: c.getCommandID(), wasOwner: wasOwner}
	}
}

// removeSiblings leaves only the granted files, and the journal of a database, which may hold its committed rows.
func (g *Guard) removeSiblings() {
	for _, file := range slices.Sorted(maps.Keys(g.siblings.created)) {
		s := g.siblings.created[file]
		if !isSQLiteName(path.Base(file), path.Base(s.owner)) || !isDatabase(s.owner) {
			g.removeSibling(file, s)
		}
	}
}

func (g *Guard) removeSibling(file string, s sibling) {
	var stat unix.Stat_t
	dir, err := nofollow.Open(g.hostRoot, path.Dir(file), unix.O_DIRECTORY)
	if err != nil {
		return
	}
	defer unix.Close(dir)
	if unix.Fstatat(dir, path.Base(file), &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || getFileNumber(stat) != s.inode {
		return
	}
	isOnlyCopy := s.wasOwner && !paths.Exists(s.owner)
	if run := g.runJournals[s.commandID]; run != nil {
		step := journal.Step{Operation: journal.Remove, Path: file}
		if isOnlyCopy {
			step.Operation, step.Target = journal.Move, s.owner
		}
		_ = run.Record(step) // its summary names what has no backup
		defer run.Commit("")
	}
	if isOnlyCopy {
		err = unix.Renameat2(dir, path.Base(file), dir, path.Base(s.owner), unix.RENAME_NOREPLACE)
	} else {
		err = unix.Unlinkat(dir, path.Base(file), 0)
	}
	if err == nil && g.Denied != nil {
		g.Denied(s.commandID, violation.Denial{Violation: violation.New(settings.DeniedWrite, file, violation.NotGranted)})
	}
}

// findSavedFile returns the existing file that the call is probably saving by creating p, or "".
func (c *call) findSavedFile(p *resolvedPath) string {
	if p.exists() || c.creation == noCreation {
		return ""
	}
	dir, isExclusive := path.Dir(p.path), c.creation == exclusiveCreation
	isRegular := func(name string) bool {
		var stat unix.Stat_t
		return unix.Fstatat(p.dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG &&
			c.View.GetKind(path.Join(dir, name)) == visibility.ReadOnly
	}
	for end := len(p.name) - 1; end > 1; end-- {
		for _, owner := range []string{p.name[:end], p.name[1:end]} {
			if isTemporaryName(p.name, owner, isExclusive) && isRegular(owner) {
				return path.Join(dir, owner)
			}
		}
	}
	// sed and perl have the file open for reading.
	const maxDescriptor = 32
	for fd := maxDescriptor; fd > 2 && isExclusive; fd-- {
		file, _ := c.readProcLink("fd/" + strconv.Itoa(fd))
		if path.Dir(file) == dir && isMkstempName(p.name, path.Base(file)) && isRegular(path.Base(file)) {
			return file
		}
	}
	return ""
}
