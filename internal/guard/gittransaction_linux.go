package guard

import (
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/guard/journal"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A transaction is one git command, with the gits that it starts. git replaces files one by
// one, and often exits 0 when one fails. So once a change is denied, the guard undoes the
// others, and fails each later one.
type transaction struct {
	root      *gitProcess
	outer     *transaction     // the command whose hook or exec step this is
	journal   *journal.Journal // nil once root has ended
	originals map[string]originalPath
	commandID CommandID
	state     transactionState
}

// An originalPath is the protection state of a path before a transaction changed it.
type originalPath struct {
	isTrusted bool // no command could write the file, so it is restored unchecked
	status    protected.DirectoryStatus
}

func (g *Guard) newTransaction(root *gitProcess, commandID CommandID) *transaction {
	t := &transaction{root: root, commandID: commandID, outer: g.findEnclosing(root.pid), originals: map[string]originalPath{}}
	t.journal = journal.New(g.JournalDir, func(file string, mode uint32) bool {
		original, isKnown := t.originals[file]
		// A path that was writable at any time in the transaction may hold the command's content.
		original.isTrusted = (!isKnown || original.isTrusted) && g.Names.CheckWrite(file, getCreateOpOfMode(mode)) != ""
		if mode&unix.S_IFMT == unix.S_IFDIR {
			original.status = g.Names.GetStatus(file)
		}
		t.originals[file] = original
		return original.isTrusted
	})
	return t
}

// listJournals returns the journals of t and of the enclosing transactions that are active. It accepts nil.
func (t *transaction) listJournals() (journals []*journal.Journal) {
	for ; t != nil; t = t.outer {
		if t.isActive() {
			journals = append(journals, t.journal)
		}
	}
	return journals
}

// findTransaction returns the transaction to which the call's change of p belongs, or nil.
func (c *call) findTransaction(p *resolvedPath) *transaction {
	process := c.getGitProcess()
	if len(c.git.processes) == 0 {
		return nil
	}
	entry, inGitDir := c.getGitEntry(p)
	var t *transaction
	if process != nil {
		t = process.transaction
	}
	if t == nil && inGitDir { // an editor's change to the todo list goes with the rebase
		t = c.findEnclosing(int(c.tid))
	}
	if !t.isActive() || inGitDir && paths.IsWithin(entry.Name, "objects") && git.OnlyAddsObjects(t.root.subcommand) {
		return nil
	}
	return t
}

// denyUnrecorded fails the transaction, since its change to file could not be rolled back.
func (c *call) denyUnrecorded(file string, err error) {
	if newReply(err) != newReply(unix.EACCES) { // the change needs the same permission
		c.addDenial(&resolvedPath{path: file}, settings.DeniedWrite, violation.GuardFailure).Reason += ": " + err.Error()
		c.isInvalid = true
	}
}

type transactionState int

const (
	running transactionState = iota
	failing                  // git goes on through the working tree, so that it names each file that is denied
	rolledBack
)

func (t *transaction) isActive() bool { return t != nil && t.journal != nil && t.state != rolledBack }

// A gitAttempt is what one attempt at a call means for a transaction.
type gitAttempt struct {
	isRemoval, isAppend bool
	hasInstalledFD      bool

	process        *gitProcess
	isProcessKnown bool

	deniedWrite *resolvedPath
	isInvalid   bool // the denial must fail the transaction, wherever it was
	toRollBack  *transaction
}

// isRolledBack reports whether the calling process's transaction has failed, in which case the change to p is denied.
func (c *call) isRolledBack(p *resolvedPath) bool {
	process := c.getGitProcess()
	if process == nil || process.transaction == nil {
		return false
	}
	t := process.transaction
	if t.state == running && p.name == "COMMIT_EDITMSG" {
		c.validateLockedIndex(process)
	}
	if entry, inGitDir := c.getGitEntry(p); t.state == failing && inGitDir && entry.Format != git.GitFile {
		c.toRollBack = t
	}
	return t.state == rolledBack || c.toRollBack != nil || c.isInvalid
}

// validateLockedIndex comes before git commit moves the branch, which it does before it renames index.lock.
func (c *call) validateLockedIndex(process *gitProcess) {
	if !process.holdsIndexLock() {
		return
	}
	entry, _ := c.Names.FindGitEntry(process.index.Dir + "/index")
	locked, _ := readContent(unix.AT_FDCWD, process.index.GetPath()) // the rename decides about one that cannot be read
	old, _ := readContent(unix.AT_FDCWD, entry.GetPath())
	workDir, _ := c.readProcLink("cwd")
	if _, err := c.validateChange(entry, old.text, locked.text, workDir); err != nil && locked.text != "" {
		c.denyInvalid(entry.GetPath(), err)
	}
}

func (p *gitProcess) holdsIndexLock() bool {
	return p.index.Dir != "" && paths.Exists(p.index.GetPath())
}

// handleTransactionDenial acts on a denial, after the call's last attempt.
func (c *call) handleTransactionDenial() {
	if c.toRollBack != nil {
		c.rollBack(c.toRollBack)
	}
	if c.deniedWrite == nil || c.Names == nil {
		return
	}
	process := c.getGitProcess()
	if process == nil || !process.transaction.isActive() || !c.isInvalid && !c.leavesWorkTreeIncomplete(process) {
		return
	}
	t := process.transaction
	for i := range c.denials {
		c.denials[i].FailsGit = true
	}
	if !t.willFail(process) {
		_ = unix.PidfdSendSignal(t.root.pidfd, unix.SIGTERM, nil, 0) // it may have ended
	}
	t.state = failing
	if c.isInvalid || !process.holdsIndexLock() {
		c.rollBack(t)
	}
}

// leavesWorkTreeIncomplete distinguishes a denied working tree change from a denial that git tolerates, such as a trace file
// or an rmdir.
func (c *call) leavesWorkTreeIncomplete(process *gitProcess) bool {
	p := c.deniedWrite
	switch entry, inGitDir := c.getGitEntry(p); {
	case !git.IsTransactional(process.subcommand) || c.isAppend:
		return false
	case process.subcommand == "worktree" || process.subcommand == "clean" || entry.Format == git.Config:
		return true
	case inGitDir && entry.Format != git.GitFile, c.isRemoval && paths.IsDir(p.path):
		return false
	}
	workDir, _ := c.readProcLink("cwd") // git changes to the top of the working tree
	return c.isRemoval || c.isMove || paths.IsWithin(p.path, workDir)
}

// willFail reports whether the transaction's command is sure to exit non-zero after a denial to process.
func (t *transaction) willFail(process *gitProcess) bool {
	// These only warn about a file that they cannot remove.
	if process.subcommand == "sparse-checkout" || process.subcommand == "apply" && !process.holdsIndexLock() {
		return false
	}
	for ; process != t.root; process = process.parent {
		if !git.FailsWithChild(process.parent.subcommand, process.subcommand) {
			return false
		}
	}
	return true
}

func (g *Guard) endTransaction(t *transaction) {
	if t.state == failing {
		g.rollBack(t)
	}
	t.journal.Close()
	t.journal = nil
}
