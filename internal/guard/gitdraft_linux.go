package guard

import (
	"cmp"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/nofollow"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/guard/journal"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A draft is the private copy that a command gets when it opens a Validated file for
// writing. Once the command has closed it, its content takes the name if it passes.
//
// The guard looks for closed drafts before it serves any call, and git makes one before it
// reads most of these files back. The exception is a todo list that an editor has written:
// there a lease on the real file makes the reader wait.
type draft struct {
	entry     protected.GitEntry
	file      *os.File // in memory; the command's descriptor holds a shared flock on it
	target    *os.File
	old       string
	isNew     bool // the open created the real file
	grant     string
	commandID CommandID
	denial    violation.Denial
	process   *gitProcess
	journals  []*journal.Journal // that have recorded the open
}

const maxDrafts = 64

// mayDraft reports whether git or an editor writes entry in place. They replace other
// files through a Lock, whose rename can fail, so only a copy of a repository creates those directly.
func (c *call) mayDraft(p *resolvedPath, entry protected.GitEntry) bool {
	switch entry.Format {
	case git.RebaseTodo, git.SequencerTodo, git.MergeStrategy, git.ApplyOptions, git.GitFile:
		return true
	case git.GitDirFile:
		return entry.IsLinked
	case git.CommonDirFile:
		return entry.IsLinked && !p.exists()
	}
	if entry.IsLinked && entry.Name == "config.worktree" { // git worktree add copies it
		return !p.exists() && c.Names.IsCreatedRepository(entry.Dir)
	}
	return !p.exists() && c.Names.IsCreatedRepository(c.Names.FindOutermost(entry.Dir))
}

// openDraft handles an open for writing if p is a Validated file that may have a draft, and reports whether it is.
func (c *call) openDraft(p *resolvedPath, flags int, mode uint32) bool {
	entry, isValidated := c.findValidated(p)
	if !isValidated || !c.mayDraft(p, entry) {
		return false
	}
	c.targetsInode = p.exists()
	if !c.authorizeChange(p, protected.StoreValidated) || !c.setResult(c.copyUmask()) {
		return true
	}
	if len(c.git.drafts) == maxDrafts {
		c.setResult(unix.ENFILE)
		return true
	}
	d := &draft{entry: entry, isNew: !p.exists(), grant: p.grant, commandID: c.getCommandID(), denial: c.newDenial(settings.DeniedWrite, p.path, ""), process: c.getGitProcess()}
	if c.replyWithFile(flags, func() (int, error) { return d.openFiles(p, flags, mode) }) != nil {
		d.close()
		return true
	}
	c.trackChange(p)
	if d.isNew {
		c.trackValidated(entry, "")
	}
	d.journals, c.writerLink = c.journals, getFDPath(int(d.target.Fd()))
	c.git.drafts = append(c.git.drafts, d)
	d.renewLease()
	return true
}

// openFiles returns the descriptor for the command.
func (d *draft) openFiles(p *resolvedPath, flags int, mode uint32) (int, error) {
	realFlags := unix.O_RDWR | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	if d.isNew {
		realFlags |= unix.O_CREAT | unix.O_EXCL
	}
	fd, err := unix.Openat(p.dir, p.name, realFlags, mode&0o666|unix.S_IRUSR)
	if err != nil {
		return -1, err
	}
	d.target = os.NewFile(uintptr(fd), p.path)
	old, err := readOpenFile(d.target)
	if err != nil {
		return -1, err
	}
	fd, err = unix.MemfdCreate(p.name, unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	d.file, d.old = os.NewFile(uintptr(fd), p.path), old.text
	_, err = d.file.WriteString(d.old)
	if err == nil && d.entry.Format == git.CommonDirFile { // git reads it back at once, and only this content passes
		d.old = git.CommonDirContent
		_, err = d.target.WriteString(d.old)
	}
	if err != nil {
		return -1, err
	}
	given, err := unix.Open(getFDPath(fd), flags&forwardedFlags&^unix.O_DIRECT|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Flock(given, unix.LOCK_SH) // nobody else has the file
		_ = unix.Fchmod(fd, old.stat.Mode&0o666)
	}
	return given, err
}

func (d *draft) close() {
	_ = d.file.Close()
	_ = d.target.Close()
}

func (d *draft) isClosedByCommand() bool {
	return unix.Flock(int(d.file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
}

// renewLease releases the lease if a reader is waiting while the draft is still open, and then tries to reacquire it.
func (d *draft) renewLease() {
	if d.entry.Format != git.RebaseTodo {
		return
	}
	if lease, _ := unix.FcntlInt(d.target.Fd(), unix.F_GETLEASE, 0); lease != unix.F_WRLCK {
		_ = takeLease(int(d.target.Fd()), unix.F_UNLCK)
		_ = takeLease(int(d.target.Fd()), unix.F_WRLCK) // it fails until the reader has closed the file
	}
}

func (g *Guard) pollDrafts() {
	var closed []*draft
	g.git.drafts = slices.DeleteFunc(g.git.drafts, func(d *draft) bool {
		if !d.isClosedByCommand() {
			d.renewLease()
			return false
		}
		closed = append(closed, d)
		return true
	})
	for _, d := range closed {
		c := &call{Guard: g, isExclusive: true}
		for _, j := range d.journals {
			_ = j.Record(journal.Step{Operation: journal.Replace, Path: d.entry.GetPath()}) // the open has saved the content
		}
		err := c.storeDraft(d)
		d.close()
		for _, j := range d.journals {
			j.Commit("")
		}
		g.rootLock.unlock()
		wire.CloseAll(c.descriptors)
		if err != nil {
			g.denyDraft(d, err)
		}
	}
}

func (c *call) storeDraft(d *draft) error {
	file := d.entry.GetPath()
	if err := c.lockWriteRoot(d.grant); err != nil {
		return err
	}
	// As on any filesystem, what is written to a file that has lost its name is lost.
	var named, opened unix.Stat_t
	dir, err := c.closeAfterAttempt(nofollow.Open(c.hostRoot, path.Dir(file), unix.O_DIRECTORY))
	if cmp.Or(err, unix.Fstatat(dir, path.Base(file), &named, unix.AT_SYMLINK_NOFOLLOW), unix.Fstat(int(d.target.Fd()), &opened)) != nil || !isSameFile(named, opened) {
		return nil
	}
	content, err := readOpenFile(d.file)
	if err == nil {
		content.text, err = c.validateChange(d.entry, d.old, content.text, "")
	}
	switch {
	case err != nil && d.isNew:
		_ = unix.Unlinkat(dir, path.Base(file), 0) // it is empty
		return err
	case err != nil || content.text == d.old:
		return err
	case d.entry.Format == git.RebaseTodo: // a reader that waits for the lease has this very file
		return d.overwrite(content.text)
	}
	err = storeContent(dir, path.Base(file), content)
	if err == nil {
		c.Names.ForgetInode(named)
		c.trackValidated(d.entry, content.text)
	}
	return err
}

// overwrite never leaves a mix of two versions, whose lines could mean something else. On a full disk it keeps the old one.
func (d *draft) overwrite(text string) error {
	err := unix.Fallocate(int(d.target.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, int64(len(text))+1)
	if err == unix.ENOSPC || err == unix.EDQUOT {
		return err
	}
	write := func(text string) error {
		if err := d.target.Truncate(0); err != nil {
			return err
		}
		_, err := d.target.WriteAt([]byte(text), 0)
		return err
	}
	err = write(text)
	if err != nil && write(d.old) != nil {
		_ = d.target.Truncate(0) // err has the cause
	}
	return err
}

// denyDraft reports a draft that failed validation. The write has already succeeded, so it rolls back the git command that
// made it.
func (g *Guard) denyDraft(d *draft, err error) {
	d.denial.Violation = describeInvalid(d.entry.GetPath(), err)
	if d.process != nil && d.process.transaction != nil && d.process.transaction.journal != nil {
		d.denial.FailsGit = true
		g.rollBack(d.process.transaction)
	}
	if g.Denied != nil {
		g.Denied(d.commandID, d.denial)
	}
}
