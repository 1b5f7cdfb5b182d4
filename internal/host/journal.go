package host

import (
	"path/filepath"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// ListJournalDirs returns where srtrun stores its journals, and then where it would without XDG_STATE_HOME.
// Their symbolic links are not resolved, so that a sandbox can protect those too.
func ListJournalDirs() []string {
	return slices.Compact([]string{filepath.Join(getStateHome(""), "srtkit", "journal"), filepath.Join(getStateHome(Home()), "srtkit", "journal")})
}

// CanCreateJournalDir reports whether the missing directory dir could be created, without creating the home directory.
func CanCreateJournalDir(dir string) bool {
	ancestor := dir
	for !paths.Exists(ancestor) && ancestor != filepath.Dir(ancestor) {
		ancestor = filepath.Dir(ancestor)
	}
	return (paths.IsDir(Home()) || !paths.IsWithin(dir, Home())) && paths.IsDir(ancestor) && isWritable(ancestor)
}
