package journal

import (
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/srtexec/settings"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// hasNewContent reports whether the run has changed the content of f in place.
func (j *Journal) hasNewContent(f *file) bool {
	return f.isOriginal() && f.has(isWritten) && !j.hasOriginalContent(f, f)
}

// hasOriginalContent reports whether the latest content of the regular file after is the original content of before.
func (j *Journal) hasOriginalContent(before, after *file) bool {
	if after == before && !after.has(isWritten) {
		return true
	}
	if after.checksum == 0 || !after.has(isIndex) && after.after.size != before.before.size {
		return false
	}
	original := j.backups.openOriginal(before)
	defer original.close()
	if after.has(isIndex) {
		return isRefreshedIndex(after, original)
	}
	return original.computeChecksum() == after.checksum
}

// needsRestore reports whether an undo has work at e, other than the time of a directory.
func (j *Journal) needsRestore(e *entry) bool {
	return !e.hasSameState() || e.after != nil && j.hasNewContent(e.after)
}

// lacksBackup reports whether the original content of f is lost.
func (j *Journal) lacksBackup(f *file) bool {
	return f.isRegular() && !f.has(hasCopy) && (f.has(isWritten) || !f.has(hasLink) && len(f.names) == 0)
}

// getChangeKind returns "" if e has its original content, mode, owner and attributes.
func (j *Journal) getChangeKind(e *entry) settings.ChangeKind {
	switch {
	case e.before == nil && e.after == nil:
		return ""
	case e.before == nil:
		return settings.Created
	case e.after == nil:
		return settings.Removed
	}
	before, after := e.before.before, e.after.after
	if before.mode != after.mode || before.uid != after.uid || before.gid != after.gid || before.attributes != after.attributes ||
		e.before.target != e.after.target || before.getType() == unix.S_IFREG && !j.hasOriginalContent(e.before, e.after) {
		return settings.Modified
	}
	return ""
}

func (s storedJournal) summarize() Summary {
	summary := Summary{Header: s.header, IsIncomplete: paths.Exists(s.dir + "/" + incompleteName)}
	for _, name := range s.ListPaths() {
		e := s.entries[name]
		kind := s.getChangeKind(e)
		if kind == "" {
			summary.HasNewTimes = summary.HasNewTimes || !e.hasSameState() && !e.after.has(isIndex)
			continue
		}
		summary.Changes = append(summary.Changes, settings.Change{Path: name, Kind: kind})
		if s.lacksBackup(e.before) {
			summary.NotUndoable = append(summary.NotUndoable, name)
		}
	}
	return summary
}
