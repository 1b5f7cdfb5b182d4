package journal

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// recoverySlack is how long after the log's last heartbeat a file may still have been changed by the run.
const recoverySlack = 2 * time.Second

func (j *Journal) hasUncommitted() bool {
	for _, e := range j.entries {
		if e.isPending {
			return true
		}
	}
	return slices.ContainsFunc(j.files, func(f *file) bool { return f.has(isDirty) })
}

// recoverState commits the changes that were in progress when the recording process died. Unless deadline is
// zero, a file that changed after it is a conflict, and one that changed before it is marked as uncertain.
func (j *Journal) recoverState(deadline time.Time) {
	isLate := func(n node) bool { return !deadline.IsZero() && time.Unix(n.changeTime.Unix()).After(deadline) }
	for _, f := range j.files {
		if len(f.names) > 0 || f.has(hasLink) {
			j.byInode[f.inode] = f
		}
		switch {
		case f.has(isDirty) && f.has(isWritten):
			j.addWriter(f)
		case f.has(isDirty):
			j.modified = append(j.modified, f)
		}
		f.linkCount = 2 // unknown, and no change follows
		j.backups.size += f.before.size * int64(min(1, f.flags&(hasLink|hasCopy)))
	}
	for _, e := range j.entries {
		if e.isPending {
			j.pending = append(j.pending, e)
		}
	}
	unknown := slices.Clone(j.pending)
	for _, f := range j.modified {
		unknown = append(unknown, f.names...)
	}
	j.Commit("")
	for _, e := range unknown {
		n := openNode(e.path)
		switch {
		case e.after == nil || n.getType() == unix.S_IFDIR:
		case isLate(n):
			e.isConflict = true
			j.log.queueEntry(e)
		case !deadline.IsZero() && e.after.writer != nil:
			j.setFlags(e.after, e.after.flags|isUncertain)
		}
		n.close()
	}
	j.completeLog()
}
