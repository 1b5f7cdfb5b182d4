package journal

import (
	"errors"
	"fmt"
	"strings"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// Limits on what one run's journal holds. Past them, changes succeed and cannot be undone.
const (
	MaxFileSize = 256 << 20
	MaxRunSize  = 2 << 30
	MaxPaths    = 1_000_000
)

// A Header describes a run.
type Header struct {
	Root    string // the directory to which the paths of a patch are relative
	Command string
}

// A Summary is what a finished journal says without access to the changed files.
type Summary struct {
	Header
	Changes      []settings.Change // sorted by path
	NotUndoable  []string          // the paths whose original content has no backup
	IsIncomplete bool              // some changes were not recorded
	HasNewTimes  bool              // some file differs only in its modification time
}

// IsEmpty reports whether there is nothing to undo or to report.
func (s Summary) IsEmpty() bool { return s.Changes == nil && !s.HasNewTimes && !s.IsIncomplete }

// Errors of the functions that read a stored journal. srtexec documents the first two.
var (
	ErrConflict    = errors.New("changed since the run")
	ErrNotUndoable = errors.New("not undoable")
	ErrRunning     = errors.New("the run has not finished, or another process is undoing it")
)

// FormatPaths quotes the first paths, which are untrusted.
func FormatPaths(paths []string) string {
	const maxCount = 20
	text := strings.Trim(fmt.Sprintf("%q", paths[:min(len(paths), maxCount)]), "[]")
	if len(paths) > maxCount {
		text += fmt.Sprintf(" and %d more", len(paths)-maxCount)
	}
	return text
}

// CheckUndoable returns an ErrNotUndoable if an undo cannot restore all that the run changed.
func (s Summary) CheckUndoable() (err error) {
	if s.NotUndoable != nil {
		err = fmt.Errorf("%w: %s: the original content was over the journal's limits of %d MiB for a file and %d GiB for a run, was unreadable, or did not fit on the disk",
			ErrNotUndoable, FormatPaths(s.NotUndoable), MaxFileSize>>20, MaxRunSize>>30)
	}
	if s.IsIncomplete {
		err = errors.Join(err, fmt.Errorf("%w: the journal lacks some changes, since its log could not be written or the run changed over %d paths", ErrNotUndoable, MaxPaths))
	}
	return err
}
