package guard

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// This file restores the files that a failed git transaction has changed.

func (g *Guard) rollBack(t *transaction) {
	t.state = rolledBack
	g.git.drafts = slices.DeleteFunc(g.git.drafts, func(d *draft) bool {
		isDropped := slices.Contains(d.journals, t.journal)
		if isDropped {
			d.close()
		}
		return isDropped
	})
	observers := t.outer.listJournals()
	if run := g.runJournals[t.commandID]; run != nil {
		observers = append(observers, run)
	}
	r := restorer{call: &call{Guard: g, isExclusive: true}, originals: t.originals, isLocked: map[string]bool{"": false}}
	for _, file := range t.journal.ListPaths() {
		r.lockGrant(file)
	}
	skipped := t.journal.Rollback(r.mayRestore, observers)
	r.restoreDirectoryStatus()
	g.rootLock.unlock()
	g.Names.InvalidateWorkTrees()
	for _, file := range skipped {
		if g.Denied != nil {
			g.Denied(t.commandID, violation.Denial{Violation: violation.New(settings.DeniedWrite, file, violation.GitNotRestored)})
		}
	}
}

// A restorer checks a rollback as it would a command, since a command can cause one at any moment.
type restorer struct {
	*call
	originals map[string]originalPath
	isLocked  map[string]bool // by grant
	directory string          // the previous path, if it was to be created as a directory
}

func (r *restorer) lockGrant(file string) bool {
	grant := r.findGrant(file)
	if _, isKnown := r.isLocked[grant]; !isKnown {
		r.isLocked[grant] = r.lockWriteRoot(grant) == nil
	}
	return r.isLocked[grant]
}

func (r *restorer) restoreDirectoryStatus() {
	if r.directory != "" {
		r.Names.RestoreStatus(r.directory, r.originals[r.directory].status)
		r.directory = ""
	}
}

// mayRestore reports whether file may be given the type in mode, or be removed if mode is 0.
func (r *restorer) mayRestore(file string, mode uint32) bool {
	r.restoreDirectoryStatus()
	var current unix.Stat_t
	exists := unix.Lstat(file, &current) == nil
	switch {
	case !r.lockGrant(file):
		return false
	case mode == 0:
		r.Names.ForgetInode(current)
	case !r.originals[file].isTrusted && r.Names.CheckWrite(file, getCreateOpOfMode(mode)) != "",
		!exists && r.Names.CompletesRepository(file),
		!exists && protected.IsDotGit(file) && r.Names.AddWorkTree(path.Dir(file), nil) != "":
		return false
	case mode&unix.S_IFMT == unix.S_IFDIR && !exists:
		r.directory = file
	}
	return true
}

func getCreateOpOfMode(mode uint32) protected.Op {
	return getCreateOp(mode&unix.S_IFMT == unix.S_IFDIR, mode&unix.S_IFMT == unix.S_IFLNK)
}
