package guard

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/guard/journal"
)

// This file records each change in the journal of its command, and in those of the enclosing git transactions.

// A recordAttempt is what one attempt at a call has recorded.
type recordAttempt struct {
	isMove, isExchange bool
	isCopy             bool // a rename stores a copy, and removes its source

	journals   []*journal.Journal // that await Commit
	writerLink string             // the /proc link of the descriptor that the call has opened for writing, or ""
}

// listSteps returns the changes that the call has been authorized to make.
func (c *call) listSteps() (steps []journal.Step, changed []*resolvedPath) {
	for _, p := range c.resolvedPaths {
		op := journal.Replace
		switch {
		case !p.isAuthorized && p.grant != "" && p.exists(): // the source of a hard link
			op = journal.Observe
		case !p.isAuthorized:
			continue
		case p.isMetadataOnly:
			op = journal.ChangeMetadata
		case c.targetsInode:
			op = journal.Write
		case c.isRemoval:
			op = journal.Remove
		}
		if p.isAuthorized {
			p.isAuthorized, changed = false, append(changed, p)
		}
		step := journal.Step{Operation: op, Path: p.path, Dir: max(0, p.dir)}
		if p.exists() {
			step.Stat = &p.stat
		}
		steps = append(steps, step)
	}
	if c.isMove && !c.isCopy && len(steps) == 2 {
		steps[0].Operation, steps[0].Target = journal.Move, steps[1].Path
		if c.isExchange {
			steps[1].Operation, steps[1].Target = journal.Move, steps[0].Path
		}
		slices.Reverse(steps)
	}
	return steps, changed
}

// recordChanges saves what the call is about to change.
func (c *call) recordChanges() error {
	steps, changed := c.listSteps()
	return c.recordSteps(steps, changed...)
}

// recordReplacement records a Validated file that the guard replaces as a side effect of the call.
func (c *call) recordReplacement(file string) error {
	return c.recordSteps([]journal.Step{{Operation: journal.Replace, Path: file}}, &resolvedPath{path: file})
}

// recordSteps returns an error, and fails the transaction, if git's change could not be rolled back.
func (c *call) recordSteps(steps []journal.Step, changed ...*resolvedPath) error {
	if len(changed) == 0 {
		return nil
	}
	var t *transaction
	for _, p := range changed {
		t = cmp.Or(t, c.findTransaction(p))
	}
	var run *journal.Journal
	if c.RunJournal.Prefix != "" {
		run = c.getRunJournal(c.getCommandID())
	}
	own := t.listJournals()
	for other := range c.iterateJournals {
		if other != run && !slices.Contains(own, other) {
			for _, p := range changed {
				other.Invalidate(p.path)
			}
		}
	}
	for _, j := range own {
		c.journals = append(c.journals, j)
		if err := j.Record(steps...); err != nil {
			c.denyUnrecorded(changed[0].path, err)
			return err
		}
	}
	if run != nil {
		c.journals = append(c.journals, run)
		_ = run.Record(steps...) // its summary names what has no backup
	}
	return nil
}

// commitChanges ends an attempt.
func (c *call) commitChanges() {
	if len(c.journals) > 0 && c.hasInstalledFD && c.writerLink == "" {
		c.writerLink = "/proc/" + strconv.Itoa(int(c.tid)) + "/fd/" + strconv.FormatInt(c.reply.value, 10)
	}
	for _, j := range c.journals {
		if c.isRemoval && c.reply == newReply(nil) {
			j.MarkRemoved(c.resolvedPaths[0].path)
		}
		j.Commit(c.writerLink)
	}
	c.git.pollDelay = 0
}

// iterateJournals yields each journal that is recording.
func (g *Guard) iterateJournals(yield func(*journal.Journal) bool) {
	for _, j := range g.runJournals {
		if !yield(j) {
			return
		}
	}
	for _, process := range g.git.processes {
		if t := process.transaction; t.isActive() && t.root == process && !yield(t.journal) {
			return
		}
	}
}

// RunJournal says where the journal of each command is stored. The caller creates its directory. The guard
// adds the log at the first change, and removes the directory if it cannot.
type RunJournal struct {
	Prefix string // "" disables recording
	Header journal.Header
}

// GetDir returns the directory of the journal of one command.
func (r RunJournal) GetDir(id CommandID) string { return r.Prefix + strconv.FormatUint(uint64(id), 36) }

// getRunJournal returns nil for a command whose journal has been finished, or cannot be created.
func (g *Guard) getRunJournal(id CommandID) *journal.Journal {
	if g.runJournals[id] == nil {
		if j, err := journal.Create(g.RunJournal.GetDir(id), g.RunJournal.Header); err == nil {
			g.runJournals[id] = j
		}
	}
	return g.runJournals[id]
}

// finishRunJournal ends the recording of one command.
func (g *Guard) finishRunJournal(id CommandID) {
	if j := g.runJournals[id]; j != nil {
		j.Finish()
		delete(g.runJournals, id)
	}
}

// finishRunJournals ends all recording. If the caller has died, the commands may write for a moment longer.
func (g *Guard) finishRunJournals() {
	const timeout, pollMilliseconds = 2 * time.Second, 2
	deadline := time.Now().Add(timeout)
	listener := []unix.PollFd{{Fd: int32(g.listener.fd)}} // it reports POLLHUP once no process is left
	for id, j := range g.runJournals {
		for j.HasWriters() && listener[0].Revents == 0 && time.Now().Before(deadline) {
			_, _ = unix.Poll(listener, pollMilliseconds)
		}
		g.finishRunJournal(id)
	}
}

// pollJournals detects closed files, which no trapped call reports.
func (g *Guard) pollJournals() {
	for j := range g.iterateJournals {
		j.Poll()
	}
}

// getPollDelay returns how long pollGit and pollJournals may wait, or a negative duration if they have nothing to do.
func (g *Guard) getPollDelay() time.Duration {
	shortest := time.Duration(g.getGitPollTimeout()) * time.Millisecond
	for j := range g.iterateJournals {
		if delay := j.GetPollDelay(); delay >= 0 && (shortest < 0 || delay < shortest) {
			shortest = delay
		}
	}
	return shortest
}

// A pollTimer is a timerfd. A timeout on each poll(2) would reprogram the hardware timer twice for each trapped call.
type pollTimer struct {
	fd       int
	deadline time.Time // zero if it is not armed
}

// expireWithin makes the timer expire no later than after delay, unless delay is negative.
func (t *pollTimer) expireWithin(delay time.Duration) {
	const tolerance = 100 * time.Microsecond
	if delay < 0 {
		return
	}
	if deadline := time.Now().Add(delay); t.deadline.IsZero() || deadline.Add(tolerance).Before(t.deadline) {
		t.deadline = deadline
		_ = unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(delay, tolerance)))}, nil) // its arguments are valid
	}
}

func (t *pollTimer) clearExpiration() {
	_, _ = unix.Read(t.fd, make([]byte, 8))
	t.deadline = time.Time{}
}
