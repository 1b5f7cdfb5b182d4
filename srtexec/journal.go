package srtexec

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/srtkit/srtkit/srtexec/settings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/guard/journal"
	"github.com/srtkit/srtkit/internal/sandbox"
)

var (
	// ErrConflict means that another process has changed a path since the command did. The error names the paths.
	ErrConflict = journal.ErrConflict

	// ErrNotUndoable means that a [Journal] lacks the original content of a file, as for one over 256 MiB. The error names the paths.
	ErrNotUndoable = journal.ErrNotUndoable
)

// A Change is the net effect of a command on one path.
type Change = settings.Change

// A ChangeKind is "created", "modified" or "removed".
type ChangeKind = settings.ChangeKind

// The kinds of [Change]. A rename is a removal and a creation.
const (
	Created  = settings.Created
	Modified = settings.Modified
	Removed  = settings.Removed
)

// A Journal is the record of what one command and its children changed under allowWrite. It is safe for concurrent
// use. WriteDiff and Undo work until the Sandbox is closed. docs/undo.md has the limits.
type Journal struct{ result *sandbox.Journal }

func newJournal(result *sandbox.Journal) *Journal {
	if result == nil {
		return nil
	}
	return &Journal{result}
}

var errNoJournal = errors.New("srtexec: the Report has no journal; set Config.Journal")

// Changes returns the net changes, sorted by path. It omits a file of which only the modification time has changed.
func (j *Journal) Changes() []Change {
	if j == nil {
		return nil
	}
	return slices.Clone(j.result.Changes)
}

// Err returns an [ErrNotUndoable] if Undo cannot restore everything, and otherwise nil.
func (j *Journal) Err() error {
	if j == nil {
		return errNoJournal
	}
	return j.wrapError("record the changes", j.result.CheckUndoable())
}

// WriteDiff writes the changes as a patch that git apply accepts. Its paths are relative to the top of the
// repository that holds the command's Dir, or else to that Dir. It leaves out what such a patch cannot
// express: paths outside that directory or in .git, directories, and special files.
//
// It reads the new content from the files. It omits one that has changed since, and then returns an [ErrConflict].
func (j *Journal) WriteDiff(w io.Writer) error {
	if j == nil || j.result.Changes == nil {
		return j.Err()
	}
	_, _, err := journal.WriteDiff(journal.Run{Dir: j.result.Dir}, w)
	return j.wrapError("write the diff", err)
}

// Undo restores the content, mode, modification time and links of all that the command changed. If one of those
// paths has changed since, it changes nothing and returns an [ErrConflict]. If it lacks the content of a file,
// it restores the others and returns an [ErrNotUndoable]. After any other error it can be called again.
func (j *Journal) Undo() error {
	if j == nil || j.result.Changes == nil && !j.result.HasNewTimes {
		return j.Err()
	}
	_, err := journal.Undo(j.result.Dir)
	if err == nil {
		err = j.result.CheckUndoable()
	}
	return j.wrapError("undo", err)
}

func (j *Journal) wrapError(operation string, err error) error {
	if errors.Is(err, fs.ErrNotExist) && !paths.Exists(j.result.Dir) {
		err = fmt.Errorf("the changes have already been undone, or %w", ErrClosed)
	}
	if err != nil {
		return fmt.Errorf("srtexec: %s: %w", operation, err)
	}
	return nil
}
