package journal

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/nofollow"
)

// An undoer restores the entries of one journal. It checks them all, gives each moved file a temporary second name, removes
// what the run created from the bottom up, and restores the rest from the top down. Each step after the check can be repeated.
type undoer struct {
	*Journal
	isResumed       bool
	temporaryPrefix string
	permit          func(path string, mode uint32) bool // nil unless this is a rollback
	observers       []*Journal

	changed   []*entry         // sorted by path
	found     map[*entry]node  // the results of the check; the descriptors are closed
	isInPlace map[*entry]bool  // the path already names a version of its original file
	locations map[*file]*entry // where each file is now
	unlocked  []*entry
	restored  map[*file]string // the first path at which each file has been restored
	failures  map[string]error
}

func newUndoer(j *Journal, isResumed bool) *undoer {
	return &undoer{
		Journal: j, isResumed: isResumed, temporaryPrefix: ".srtkit-undo-" + path.Base(j.backups.dir) + "-",
		found: map[*entry]node{}, isInPlace: map[*entry]bool{}, locations: map[*file]*entry{}, restored: map[*file]string{}, failures: map[string]error{},
	}
}

// Rollback undoes a journal in memory, and returns the sorted paths that it leaves as they are: those that another process
// has changed, that permit rejects, or that cannot be restored. A directory that is not empty is left unreported.
// permit gets each path before it is changed, with the mode that it is to have, or 0. The observers record the changes.
func (j *Journal) Rollback(permit func(path string, mode uint32) bool, observers []*Journal) (skipped []string) {
	j.finishWrites()
	u := newUndoer(j, false)
	u.permit, u.observers = permit, observers
	for _, name := range u.checkEntries() {
		u.failures[name] = ErrConflict
	}
	_ = u.stageMovedFiles() // restoreEntries reports each file that has no source
	u.restoreEntries()
	u.removeStaged()
	return slices.Sorted(maps.Keys(u.failures))
}

func (u *undoer) getFirstFailure() error {
	name := slices.Min(slices.Collect(maps.Keys(u.failures)))
	return &os.PathError{Op: "restore", Path: name, Err: u.failures[name]}
}

// applyStep calls change with the directory and the last component of name, and has the observers record op.
func (u *undoer) applyStep(op Operation, name string, change func(dir int, base string) error) error {
	dir, err := nofollow.Open(unix.AT_FDCWD, path.Dir(name), unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	for _, observer := range u.observers {
		_ = observer.Record(Step{Operation: op, Path: name}) // its own undo reports a missing backup
		defer observer.Commit("")
	}
	return change(dir, path.Base(name))
}

// getStagingPath returns a second name for f on its own filesystem, in a directory that the undo keeps.
func (u *undoer) getStagingPath(f *file) string {
	if len(f.names) == 0 {
		return ""
	}
	dir := path.Dir(slices.MinFunc(f.names, func(a, b *entry) int { return cmp.Compare(a.path, b.path) }).path)
	for e := u.entries[dir]; e != nil && dir != "/" && !e.before.isDir(); e = u.entries[dir] {
		dir = path.Dir(dir)
	}
	return path.Join(dir, u.temporaryPrefix+strconv.Itoa(f.id))
}

// openInode returns the original inode of f through a backup or its staging path.
func (u *undoer) openInode(f *file) node {
	if n := u.backups.openLink(f); n.exists() || len(f.names) == 0 {
		return n
	}
	return openNode(u.getStagingPath(f))
}

func (u *undoer) openOriginal(f *file) node {
	if f.has(hasCopy | isWritten) {
		return u.backups.openOriginal(f)
	}
	return u.openInode(f)
}

// stageMovedFiles keeps each file that must return to another path reachable while its current path is restored.
func (u *undoer) stageMovedFiles() (err error) {
	isStaged := map[*file]bool{}
	for _, e := range u.changed {
		f := e.before
		if u.isResumed || f == nil || f == e.after || u.locations[f] == nil || f.target != "" || isStaged[f] {
			continue
		}
		isStaged[f] = true
		if stageErr := u.stageFile(f); stageErr != nil && f.isRegular() && !f.has(hasCopy) {
			err = cmp.Or(err, error(&os.PathError{Op: "save a backup of", Path: u.locations[f].path, Err: stageErr}))
		}
	}
	return err
}

func (u *undoer) stageFile(f *file) error {
	n := openNode(u.locations[f].path)
	defer n.close()
	if n.inode != u.found[u.locations[f]].inode {
		return ErrConflict
	}
	backup := u.backups.getLinkPath(f)
	_ = unix.Unlink(backup) // an interrupted undo may have left it
	if u.backups.createDir() == nil && createLink(n, unix.AT_FDCWD, backup) == nil {
		return nil
	}
	dir, err := nofollow.Open(unix.AT_FDCWD, path.Dir(u.getStagingPath(f)), unix.O_DIRECTORY)
	if err == nil {
		defer unix.Close(dir)
		_ = unix.Unlinkat(dir, path.Base(u.getStagingPath(f)), 0) // likewise
		err = createLink(n, dir, path.Base(u.getStagingPath(f)))
	}
	if err != nil && f.isRegular() { // the filesystem has no hard links
		err = createCopy(n, unix.AT_FDCWD, backup)
	}
	return err
}

// removeStaged removes the staging paths, and keeps the times of their directories.
func (u *undoer) removeStaged() {
	for _, e := range u.changed {
		if f := e.before; f == nil || f.isDir() || f == e.after || len(f.names) == 0 {
			continue
		}
		dir := openNode(path.Dir(u.getStagingPath(e.before)))
		if dir.exists() && unix.Unlinkat(dir.fd, path.Base(u.getStagingPath(e.before)), 0) == nil {
			_ = setModTime(dir, dir.modTime) // only the owner may
		}
		dir.close()
	}
}

// saveUncertain copies the files whose latest content may not be the run's.
func (u *undoer) saveUncertain() {
	for _, e := range u.changed {
		if e.after == nil || !e.after.has(isUncertain) || u.isResumed {
			continue
		}
		n, dir := openNode(e.path), u.backups.dir+"/"+displacedName
		if n.size > 0 && n.size <= MaxFileSize && os.MkdirAll(dir, 0o700) == nil {
			base := path.Base(e.path)
			_ = createCopy(n, unix.AT_FDCWD, dir+"/"+strconv.Itoa(e.after.id)+"-"+base[:min(len(base), 200)]) // a full disk must not prevent the undo
		}
		n.close()
	}
}

// restoreEntries adds each path that it cannot restore to u.failures.
func (u *undoer) restoreEntries() {
	tryStep := func(e *entry, step func(*entry, node) error) {
		// What replaced a file without a backup is all that is left of it.
		if u.failures[e.path] != nil || e.before != nil && u.lacksBackup(e.before) && len(e.before.names) == 0 {
			return
		}
		n := openNode(e.path)
		defer n.close()
		err := u.recheckEntry(e, n)
		if err == nil {
			err = step(e, n)
		}
		if err != nil {
			u.failures[e.path] = err
		}
	}
	for _, e := range slices.Backward(u.changed) {
		if found := u.found[e]; found.exists() && (e.before == nil || e.before.isDir() != (found.getType() == unix.S_IFDIR)) {
			tryStep(e, u.removePath)
		}
	}
	for _, e := range u.changed {
		if e.before != nil {
			tryStep(e, u.restorePath)
		}
	}
	u.restoreDirectories()
}

// recheckEntry returns an error if n has changed since the check, or if the rollback may not restore e.
func (u *undoer) recheckEntry(e *entry, n node) error {
	found := u.found[e]
	isRewritten := u.restored[e.after] != "" || u.restored[e.before] != ""
	if n.err != nil || n.inode != found.inode || n.getType() == unix.S_IFREG && !isRewritten && (n.size != found.size || n.modTime != found.modTime) {
		return cmp.Or(n.err, ErrConflict)
	}
	if u.permit != nil && !u.permit(e.path, cmp.Or(e.before, new(file)).before.mode) {
		return unix.EPERM
	}
	return nil
}

func (u *undoer) removePath(e *entry, n node) error {
	flags := 0
	if n.getType() == unix.S_IFDIR {
		flags = unix.AT_REMOVEDIR
	}
	err := u.applyStep(Replace, e.path, func(dir int, base string) error { return unix.Unlinkat(dir, base, flags) })
	if err == nil {
		u.found[e] = node{}
	}
	if err == unix.ENOTEMPTY && u.permit != nil && e.before == nil {
		return nil
	}
	return err
}

func (u *undoer) restorePath(e *entry, current node) error {
	f := e.before
	if f.isDir() {
		if current.exists() {
			return nil
		}
		return u.applyStep(Replace, e.path, func(dir int, base string) error {
			if err := unix.Mkdirat(dir, base, 0o700); err != nil {
				return err
			}
			created := openNode(e.path)
			defer created.close()
			return unix.Chmod(created.getPath(), 0o700) // the umask may be a command's
		})
	}
	needsCopy := f.isPrivate && f.has(hasCopy)
	if current.exists() && !needsCopy && (e.after == f || u.isInPlace[e] && !u.hasSource(f)) {
		if err := u.restoreInPlace(e); err != unix.ETXTBSY {
			return err
		}
		needsCopy = true
	}
	isInode, err := u.placeFile(e, current, needsCopy)
	if err == nil && isInode {
		err = u.restoreInPlace(e)
	}
	if err == unix.ETXTBSY {
		_, err = u.placeFile(e, node{metadata: f.after}, true)
	}
	return err
}

// restoreInPlace gives the inode at e.path its original content and metadata, which also restores its other hard links.
func (u *undoer) restoreInPlace(e *entry) error {
	f, n := e.before, openNode(e.path)
	defer n.close()
	if u.restored[f] != "" && u.found[u.entries[u.restored[f]]].inode == n.inode {
		return nil
	}
	original := u.backups.openOriginal(f)
	defer original.close()
	needsRewrite := f.has(isWritten) && original.exists() && !hasSameContent(original, n)
	if needsRewrite {
		err := u.applyStep(Write, e.path, func(int, string) error {
			target, err := n.openFile(unix.O_WRONLY | unix.O_TRUNC)
			if err != nil {
				return err
			}
			return copyContent(original, target)
		})
		if err != nil {
			return err
		}
	}
	u.restored[f], u.found[e] = e.path, n
	expected := f.before
	switch {
	case f.has(isWritten) && !original.exists():
		expected.modTime = n.modTime // tools must still see that the content has changed
	case !f.has(isWritten) && f.after == f.before && n.inode == f.inode:
		return nil // any difference is a later change through another hard link
	}
	return u.applyStep(ChangeMetadata, e.path, func(int, string) error { return setMetadata(openNode(e.path), expected) })
}

// placeFile makes e.path name its original file in one step, and reports whether that is a hard link to an existing inode.
func (u *undoer) placeFile(e *entry, current node, needsCopy bool) (isInode bool, err error) {
	f := e.before
	temporary := u.temporaryPrefix + "new"
	err = u.applyStep(Replace, e.path, func(dir int, base string) error {
		_ = unix.Unlinkat(dir, temporary, 0)   // an interrupted undo may have left it
		defer unix.Unlinkat(dir, temporary, 0) //nolint:errcheck // it remains after a failure, or if both names are one inode
		isInode = !needsCopy && u.linkOriginal(f, dir, temporary)
		if !isInode {
			if err := u.createOriginal(f, dir, temporary); err != nil {
				return err
			}
		}
		if !current.exists() {
			if err := unix.Renameat2(dir, temporary, dir, base, unix.RENAME_NOREPLACE); err != unix.EINVAL { // NFS lacks the flag
				return err
			}
		}
		return unix.Renameat(dir, temporary, dir, base)
	})
	if err == nil && !isInode {
		n := openNode(e.path)
		n.close()
		u.restored[f], u.found[e] = e.path, n
	}
	return isInode, err
}

// linkOriginal tries to create name in dir as a hard link to f.
func (u *undoer) linkOriginal(f *file, dir int, name string) bool {
	var source node
	if first := u.restored[f]; first != "" {
		source = openNode(first)
	} else {
		source = u.openInode(f)
		// Rewriting the inode would lose a later change through another hard link.
		if f.has(isWritten) && f.has(hasCopy) && !u.isFinalVersion(f, source) && !u.isOriginalVersion(f, source) {
			source.close()
			return false
		}
	}
	defer source.close()
	return source.exists() && createLink(source, dir, name) == nil
}

// createOriginal creates name in dir as a new inode with the original content and metadata of f.
func (u *undoer) createOriginal(f *file, dir int, name string) (err error) {
	switch {
	case f.target != "":
		err = unix.Symlinkat(f.target, dir, name)
	case f.before.getType() == unix.S_IFIFO || f.before.getType() == unix.S_IFSOCK:
		err = unix.Mknodat(dir, name, f.before.mode, 0)
	default:
		err = u.copyOriginal(f, dir, name)
	}
	if err != nil {
		return err
	}
	return setMetadata(newNode(unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)), f.before)
}

func (u *undoer) copyOriginal(f *file, dir int, name string) error {
	source := u.openOriginal(f)
	if !source.exists() { // a moved file whose original content is lost
		source = u.openInode(f)
	}
	err := createCopy(source, dir, name)
	// A descriptor keeps the blocks of a removed file allocated. Moving it to the backups frees them.
	isMoved := (errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)) && f.descriptor != 0 && !f.has(hasCopy) && u.backups.addCopy(f, source) == nil
	source.close()
	if !isMoved {
		return err
	}
	f.flags |= hasCopy
	u.backups.closeDescriptor(f)
	return u.copyOriginal(f, dir, name)
}

// restoreDirectories sets the metadata of directories last, and from the bottom up, since it may deny access to their entries.
func (u *undoer) restoreDirectories() {
	for _, name := range slices.Backward(u.ListPaths()) {
		e := u.entries[name]
		if !e.before.isDir() || u.failures[name] != nil {
			continue
		}
		found, expected := u.found[e], e.before.before
		if e.after.isDir() && !u.isResumed && found.modTime != e.after.after.modTime && u.permit == nil { // another process has changed its entries
			expected.modTime = unix.Timespec{Nsec: unix.UTIME_OMIT}
		}
		switch {
		case !e.hasSameState():
			if err := u.applyStep(ChangeMetadata, name, func(int, string) error { return setMetadata(openNode(name), expected) }); err != nil {
				u.failures[name] = err
			}
		case u.permit == nil:
			n := openNode(name)
			if n.getType() == unix.S_IFDIR {
				if u.isResumed && found.mode == expected.mode|0o700 { // an interrupted undo may have unlocked it
					found.mode = expected.mode
				}
				if found.mode != n.mode {
					_ = unix.Chmod(n.getPath(), found.mode&0o7777) // it reverts unlockDirectory
				}
				_ = setModTime(n, expected.modTime) // only the owner may
			}
			n.close()
		}
	}
}

// setMetadata gives n the expected owner, attributes, mode and time, and closes it.
func setMetadata(n node, expected metadata) error {
	defer n.close()
	if n.getType() != expected.getType() {
		return cmp.Or(n.err, ErrConflict)
	}
	if n.uid != expected.uid || n.gid != expected.gid {
		if unix.Fchownat(n.fd, "", int(expected.uid), int(expected.gid), unix.AT_EMPTY_PATH) != nil {
			expected.mode &^= unix.S_ISUID | unix.S_ISGID // only root can give a file away, and it must not run as another user than before
		}
	}
	err := n.writeAttributes(expected.attributes)
	if n.getType() != unix.S_IFLNK {
		err = cmp.Or(unix.Chmod(n.getPath(), expected.mode&0o7777), err)
	}
	return cmp.Or(setModTime(n, expected.modTime), err)
}

func setModTime(n node, modTime unix.Timespec) error {
	return unix.UtimesNanoAt(unix.AT_FDCWD, n.getPath(), []unix.Timespec{{Nsec: unix.UTIME_OMIT}, modTime}, 0)
}
