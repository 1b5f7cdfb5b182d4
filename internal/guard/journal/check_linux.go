package journal

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// This file decides whether an undo would lose a change that is not the run's.

// checkEntries returns the sorted paths that have changed since the run. It finds the files that are still in the tree.
func (u *undoer) checkEntries() (conflicts []string) {
	for _, name := range u.ListPaths() {
		e := u.entries[name]
		isChanged := u.needsRestore(e)
		if !isChanged && e.after == nil {
			continue
		}
		n := openNode(name)
		u.found[e] = n
		if e.after.isDir() {
			u.unlockDirectory(e, n)
		}
		if e.after != nil && !e.after.isDir() && u.isFinalVersion(e.after, n) {
			u.locations[e.after] = e
		}
		if isChanged {
			u.changed = append(u.changed, e)
			conflicts = append(conflicts, u.findConflicts(e, n)...)
		}
		n.close()
	}
	for _, e := range u.changed {
		if f := e.before; f.isRegular() && !u.lacksBackup(f) && !u.hasSource(f) && !u.isInPlace[e] {
			conflicts = append(conflicts, e.path)
			for _, lost := range f.names {
				conflicts = append(conflicts, lost.path)
			}
		}
	}
	slices.Sort(conflicts)
	return slices.Compact(conflicts)
}

// findConflicts returns the paths that keep e, which now names n, from being restored.
func (u *undoer) findConflicts(e *entry, n node) []string {
	isFinal := e.after != nil && !e.isConflict && (u.locations[e.after] == e || u.isFinalVersion(e.after, n) || isRefreshedIndex(e.after, n))
	if !isFinal || u.isResumed {
		u.isInPlace[e] = e.before != nil && (u.isOriginalVersion(e.before, n) || u.isResumed && u.isFinalVersion(e.before, n))
	}
	parent := u.entries[path.Dir(e.path)]
	switch {
	case n.err != nil:
		return []string{e.path}
	case e.before != nil && parent != nil && parent.hasSameState() && u.found[parent].getType() != unix.S_IFDIR:
		return []string{parent.path}
	case !n.exists() && (e.before == nil || e.after == nil && !e.isConflict || u.isResumed && e.before.isDir() != e.after.isDir()):
		return nil
	case !isFinal && !u.isInPlace[e] && (!u.isResumed || e.after == nil || !e.after.isOriginal() || !u.isOriginalVersion(e.after, n)):
		return []string{e.path}
	case n.getType() == unix.S_IFDIR && !e.before.isDir() && u.permit == nil:
		return u.listUntracked(e, n)
	}
	return nil
}

// listUntracked returns the paths in the directory n that the run did not put there.
func (u *undoer) listUntracked(e *entry, n node) (untracked []string) {
	names, err := n.listNames()
	if err != nil {
		return []string{e.path}
	}
	for _, name := range names {
		if child := u.entries[e.path+"/"+name]; (child == nil || child.after == nil) && !strings.HasPrefix(name, u.temporaryPrefix) {
			untracked = append(untracked, e.path+"/"+name)
		}
	}
	return untracked
}

// hasMetadata reports whether the type, mode, owner and attributes of n are those of expected, a state of f.
// An interrupted undo may have left any step between the two states.
func (u *undoer) hasMetadata(f *file, n node, expected metadata) bool {
	switch {
	case n.getType() != expected.getType() || n.readTarget() != f.target:
		return false
	case u.isResumed:
		return f.isDir() || slices.Contains([]uint32{f.before.mode | 0o600, f.after.mode | 0o600}, n.mode|0o600)
	case f.isDir() && n.mode == expected.mode|0o700: // by unlockDirectory, in a check that was interrupted
		n.mode = expected.mode
	}
	return n.mode == expected.mode && n.uid == expected.uid && n.gid == expected.gid && (!f.isOriginal() || n.readAttributes() == expected.attributes)
}

// isFinalVersion reports whether n is f as the run left it. Inode numbers are not compared, since the undo of a later run may have changed them.
func (u *undoer) isFinalVersion(f *file, n node) bool {
	switch {
	case !u.hasMetadata(f, n, f.after):
		return false
	case !f.isRegular():
		return true
	case f.has(isIndex):
		return isRefreshedIndex(f, n)
	}
	hasTime := n.modTime == f.after.modTime || u.isResumed && !f.has(isWritten) && n.modTime == f.before.modTime
	return hasTime && n.size == f.after.size && (f.checksum == 0 || n.computeChecksum() == f.checksum)
}

// isOriginalVersion reports whether n has the original content of f, or the part of it that an interrupted undo has written.
func (u *undoer) isOriginalVersion(f *file, n node) bool {
	if !u.hasMetadata(f, n, f.before) {
		return false
	}
	if !f.isRegular() {
		return true
	}
	original := u.openOriginal(f)
	defer original.close()
	if !original.exists() {
		return n.size == f.before.size && n.modTime == f.before.modTime
	}
	if u.isResumed && f.has(hasCopy) {
		original.size = min(original.size, n.size)
	}
	return hasSameContent(original, n)
}

func hasSameContent(a, b node) bool {
	return a.size == b.size && a.computeChecksum() == b.computeChecksum()
}

func (u *undoer) hasSource(f *file) bool {
	if u.locations[f] != nil {
		return true
	}
	original := u.openOriginal(f)
	defer original.close()
	return original.exists()
}

// unlockDirectory gives the owner all permissions on a directory of the run's, until the undo sets its mode.
func (u *undoer) unlockDirectory(e *entry, n node) {
	if u.permit == nil && n.getType() == unix.S_IFDIR && n.mode&0o700 != 0o700 && unix.Chmod(n.getPath(), n.mode&0o7777|0o700) == nil {
		u.unlocked = append(u.unlocked, e)
	}
}

// relockDirectories reverts unlockDirectory.
func (u *undoer) relockDirectories() {
	for _, e := range slices.Backward(u.unlocked) {
		n := openNode(e.path)
		if n.getType() == unix.S_IFDIR {
			_ = unix.Chmod(n.getPath(), u.found[e].mode&0o7777) // the same call has succeeded
		}
		n.close()
	}
}
