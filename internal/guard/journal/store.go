package journal

import (
	"time"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// A store is a directory that holds the journals of srtrun's runs, of all projects.

// Limits on a store.
const (
	MaxAge            = 14 * 24 * time.Hour
	MaxRunsPerProject = 50
	MaxStoreSize      = 4 << 30
)

// timeLayout sorts as text.
const timeLayout = "20060102T150405.000000000Z"

// A Run is a journal in a store.
type Run struct {
	Dir        string
	ProjectKey string // paths.MakeKey of its Header.Root
	Start      time.Time
}

// GetRunPrefix returns the path of a run in store, up to a suffix that has no hyphen.
func GetRunPrefix(store, root string, start time.Time) string {
	return store + "/" + start.UTC().Format(timeLayout) + "-" + paths.MakeKey(root) + "-"
}

// An UndoResult describes an undo that has changed files.
type UndoResult struct {
	Summary
	Displaced string // a directory with copies of the files that were open when the recording process died, or ""
}
