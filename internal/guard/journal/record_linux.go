package journal

import (
	"cmp"
	"os"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// An Operation says what a change does to a path.
type Operation int

// The operations.
const (
	Observe        Operation = iota // nothing; the file is about to get another name
	Replace                         // the path is created, removed, or given to another file
	Remove                          // the path is removed
	Move                            // the file, with any descendants, is renamed to the step's Target
	Write                           // the content may change until the file is closed
	ChangeMetadata                  // the mode, owner, times or extended attributes change
)

// A Step is the effect of a system call on one path, which is absolute and has no symbolic link above it.
type Step struct {
	Operation
	Path, Target string
	Dir          int          // a descriptor of the parent of Path that stays open until Commit, or 0
	Stat         *unix.Stat_t // of Path, if Dir is set; nil if it is missing
}

func (s Step) changesEntry() bool {
	return s.Operation == Replace || s.Operation == Remove || s.Operation == Move
}

// Record saves what the steps are about to change. Commit must follow, whether or not the change
// is made. After an error the journal remains valid, but the original content has no backup.
func (j *Journal) Record(steps ...Step) (err error) {
	if j.isClosed {
		return nil
	}
	needsLog := false
	for _, step := range steps {
		if step.changesEntry() {
			j.trackParent(step.Path)
		}
		err = cmp.Or(j.recordStep(step), err)
		// An undo expects that a file which the run created may be gone.
		e := j.entries[step.Path]
		needsLog = needsLog || step.Operation != Remove || e == nil || e.before != nil || e.after != nil && e.after.isOriginal()
	}
	if needsLog {
		j.log.flush()
	}
	return err
}

// trackParent saves the modification time of the directory that holds child.
func (j *Journal) trackParent(child string) {
	if parent := cmp.Or(paths.GetParent(child), "/"); j.entries[parent] == nil {
		_ = j.recordStep(Step{Operation: Observe, Path: parent}) // the child's step fails too
	}
}

func (j *Journal) recordStep(step Step) (err error) {
	if j.log != nil && len(j.entries) >= MaxPaths && j.entries[step.Path] == nil {
		j.log.markIncomplete()
		return nil
	}
	var n node
	if step.Dir == 0 {
		n = openNode(step.Path)
	} else if step.Stat != nil {
		n = convertStat(-1, step.Stat, nil)
	}
	// A file that the run created needs no backup, and so no descriptor.
	if e := j.entries[step.Path]; n.fd < 0 && (e == nil || e.after == nil || e.after != j.findFile(n) || e.after.isOriginal() || step.Operation == Move) {
		n = openNode(step.Path)
	}
	defer n.close()
	if n.err != nil {
		if n.err != unix.EACCES { // with EACCES, the change fails too
			j.log.markIncomplete()
		}
		return &os.PathError{Op: "record", Path: step.Path, Err: n.err}
	}
	e := j.trackPath(step.Path, n)
	f := e.after
	if step.changesEntry() {
		j.markPending(e)
		e.dir = step.Dir
	}
	if f == nil {
		return nil
	}
	f.linkCount = n.linkCount
	if f.writer != nil { // it may be about to lose its last name
		j.updateMetadata(f, n)
	}
	switch step.Operation {
	case Replace, Remove:
		err = j.saveBeforeRemoval(f, n)
	case Move:
		err = j.recordMove(step, f, n)
	case Write:
		err = j.saveBeforeWrite(f, n)
		j.addWriter(f)
	case ChangeMetadata:
		j.setFlags(f, f.flags|isDirty)
		j.modified = append(j.modified, f)
	}
	return err
}

func (j *Journal) markPending(e *entry) {
	if !e.isPending {
		e.isPending, j.pending = true, append(j.pending, e)
		j.log.queueEntry(e)
	}
}

// trackPath returns the entry of name, whose after is the file that n describes.
func (j *Journal) trackPath(name string, n node) *entry {
	e := j.entries[name]
	switch {
	case e == nil:
		e = &entry{path: name}
		j.entries[name] = e
	case e.after == nil && !n.exists(), e.after != nil && e.after == j.findFile(n), j.adoptRefreshedIndex(e, n):
		return e
	case !e.hasSameState():
		e.isConflict = true
		j.setAfter(e, j.trackOriginal(name, n))
		return e
	}
	// The command has yet to change the path, so its current state is the original.
	e.before = j.trackOriginal(name, n)
	j.setAfter(e, e.before)
	return e
}

// trackOriginal returns the file for n, which the command has not put at name.
func (j *Journal) trackOriginal(name string, n node) *file {
	if !n.exists() {
		return nil
	}
	isPrivate := j.onTrack != nil && j.onTrack(name, n.mode)
	if f := j.findFile(n); f != nil && f.isShared && !isPrivate {
		return f
	}
	n.attributes = n.readAttributes()
	f := j.addFile(n)
	f.before, f.isPrivate, f.isShared = f.after, isPrivate, n.linkCount > 1 && !f.isDir()
	return f
}

// recordMove tracks the old and the new path of f and of each descendant.
func (j *Journal) recordMove(step Step, f *file, n node) (err error) {
	if j.entries[step.Target] == nil || !j.entries[step.Target].isPending {
		target := openNode(step.Target)
		j.markPending(j.trackPath(step.Target, target))
		target.close()
	}
	if f.isPrivate && f.isRegular() { // the command can write it under its new name
		return j.saveCopy(f, n, step.Path)
	}
	if !f.isDir() {
		return nil
	}
	names, err := n.listNames()
	for _, name := range names {
		err = cmp.Or(j.recordStep(Step{Operation: Move, Path: step.Path + "/" + name, Target: step.Target + "/" + name}), err)
	}
	return err
}

func (j *Journal) saveBeforeWrite(f *file, n node) error {
	// An earlier attempt may have failed for lack of capabilities.
	isOriginalContent := !f.has(isWritten) || n.size == f.before.size && n.modTime == f.before.modTime
	if !f.isOriginal() || !f.isRegular() || !isOriginalContent {
		return nil
	}
	return j.saveCopy(f, n, f.names[0].path)
}

func (j *Journal) saveBeforeRemoval(f *file, n node) error {
	switch {
	case !f.isOriginal() || f.isDir() || f.target != "" || f.has(hasLink) || len(f.names) > 1:
		return nil
	case f.has(isWritten) && (n.linkCount == 1 || !f.has(hasCopy)): // the inode has neither the original content nor another name
		return nil
	case j.backups.addLink(f, n) == nil:
		j.setFlags(f, f.flags|hasLink)
		return nil
	case !f.isRegular():
		return nil
	}
	return j.saveCopy(f, n, f.names[0].path)
}

func (j *Journal) saveCopy(f *file, n node, name string) error {
	if f.has(hasCopy) {
		return nil
	}
	if err := j.backups.addCopy(f, n); err != nil {
		return &os.PathError{Op: "save a backup of", Path: name, Err: err}
	}
	j.setFlags(f, f.flags|hasCopy)
	return nil
}

// MarkRemoved tells the next Commit that a recorded Remove of name has succeeded, which saves it a stat.
func (j *Journal) MarkRemoved(name string) {
	if e := j.entries[name]; e != nil && e.isPending {
		e.dir = removedPath
	}
}

// Commit reads the state that the recorded steps have left. writerLink, if not "", is
// the /proc link of the descriptor through which the file of a Write or a Replace is open.
func (j *Journal) Commit(writerLink string) {
	var previous []*file
	for _, e := range j.pending {
		previous = append(previous, e.after)
		j.commitEntry(e)
		if e.after != nil && e.after.writer != nil {
			j.setWriterLink(e.after.writer, writerLink)
		}
	}
	for _, f := range previous {
		switch {
		case f == nil:
		case f.has(hasLink) && len(f.names) > 0: // the link would change the file's link count
			j.backups.removeLink(f)
			j.setFlags(f, f.flags&^hasLink)
		case len(f.names) == 0 && !f.has(hasLink) && (f.linkCount <= 1 || f.isDir()) && j.byInode[f.inode] == f:
			delete(j.byInode, f.inode) // the kernel may reuse the number
		}
	}
	for _, f := range j.modified {
		if f.writer == nil {
			n := j.openByName(f)
			j.updateMetadata(f, n)
			j.setFlags(f, f.flags&^isDirty)
			n.close()
		} else {
			j.setWriterLink(f.writer, writerLink)
		}
	}
	j.pending, j.modified = j.pending[:0], j.modified[:0]
}

func (j *Journal) commitEntry(e *entry) {
	n := statNode(e.dir, e.path)
	if n.fd < 0 && n.getType() == unix.S_IFLNK {
		n = openNode(e.path)
	}
	defer n.close()
	e.isPending, e.dir = false, 0
	if n.err != nil { // the change has failed for the same reason
		j.log.queueEntry(e)
		return
	}
	f := j.findFile(n)
	if f == nil && n.exists() {
		f = j.addFile(n)
		if f.isRegular() {
			j.addWriter(f)
		}
	}
	j.setAfter(e, f)
}

func (j *Journal) updateMetadata(f *file, n node) {
	if !n.exists() {
		return
	}
	if f.isOriginal() {
		n.attributes = n.readAttributes()
	}
	if f.after != n.metadata {
		f.after = n.metadata
		j.log.queueFile(f)
	}
}
