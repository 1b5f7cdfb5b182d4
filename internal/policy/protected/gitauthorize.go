package protected

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/violation"
)

// This file authorizes operations in git directories, and those that would create one.

// isPermanent reports whether the metadata at dotGit may not even be removed: that of the project's own repository, and what
// srt protects. Removing any other runs no program.
func (n *Names) isPermanent(dotGit string) bool {
	if n.IsCreatedRepository(dotGit) {
		return false
	}
	depth := max(1, n.Depth-1)
	if isRegularFile(dotGit) {
		depth = 1
	}
	isLinked := filepath.Base(paths.GetParent(dotGit)) == "worktrees"
	near := func(anchor string) bool {
		gitDirs := hostgit.ListGitDirs(anchor)
		return IsDotGit(dotGit) && isWithinDepth(paths.GetParent(dotGit), anchor, depth) || dotGit == gitDirs[0] || !isLinked && paths.IsWithinAny(dotGit, gitDirs)
	}
	return slices.ContainsFunc(n.searchRoots, near)
}

// checkGitEntry applies the table of names.
func (n *Names) checkGitEntry(path string, op Op, entry GitEntry, found bool) (reason violation.Reason) {
	if op == MakeLink && n.InGitDir(path) { // git on the host would write through it
		return violation.ProtectedName
	}
	switch {
	case !found || n.isAllowed(entry, op):
		return ""
	case entry.Class == git.Unknown:
		return violation.GitUnknownName
	}
	return violation.ProtectedName
}

func (n *Names) isAllowed(entry GitEntry, op Op) bool {
	path := entry.GetPath()
	// These files select the configuration, so a command that hid them could defeat validation.
	isSettings := entry.Class == git.Validated && slices.Contains([]git.Format{git.Config, git.CommonDirFile, git.GitDirFile}, entry.Format)
	switch {
	case entry.Format == git.GitFile:
		if op == ChangeMetadata {
			return n.IsCreatedRepository(path) || !isRegularFile(path)
		}
		return op == MakeDir || (op == Remove || op == StoreValidated) && (!paths.Exists(path) || !n.isPermanent(path))
	case entry.Class == git.Unknown && n.isNamedByGrant(entry):
		return true
	case op == Remove && (isSettings || entry.Class == git.Unknown || entry.Class == git.Denied || entry.Class == git.Template):
		return !n.isPermanent(entry.Dir) && !paths.IsWithin(path, n.Checkout)
	case op == Remove:
		return true
	case op == MakeDir && entry.IsLinked && Fold(entry.Name) == "objects": // it would then be a repository without its commondir
		return false
	}
	switch entry.Class {
	case git.Data:
		return op != MakeDir || entry.IsTree || n.isBelowModules(path)
	case git.Directory, git.Nested:
		return op == MakeDir || op == ChangeMetadata
	case git.Template:
		return n.IsCreatedRepository(entry.Dir) && (op == ChangeMetadata || entry.IsTree == (op == MakeDir))
	case git.Lock:
		return op != MakeDir
	case git.Validated:
		return op == StoreValidated || op == ChangeMetadata && (!isSettings || n.IsCreatedRepository(entry.Dir)) || op == MakeDir && n.isBelowModules(path)
	}
	return false
}

// isBelowModules reports whether path can be a component of a submodule's name below modules.
func (n *Names) isBelowModules(path string) bool {
	entry, _ := n.findEntry(path, true)
	return entry.Class == git.Nested
}

// isNamedByGrant reports whether the user has opened a name that the table lacks, as another tool's directory.
func (n *Names) isNamedByGrant(entry GitEntry) bool {
	return slices.ContainsFunc(n.Grants, func(grant string) bool {
		return paths.IsWithin(entry.GetPath(), grant) && paths.IsWithin(paths.GetParent(grant), entry.Dir) && git.Classify(paths.TrimDir(grant, entry.Dir)).Class == git.Unknown
	})
}

// getMarker returns the last name of path as git spells it, if creating it can turn a directory into a repository.
func getMarker(path string) string {
	switch name := Fold(filepath.Base(path)); name {
	case "head":
		return "HEAD"
	case "objects", "refs", "commondir":
		return name
	}
	return ""
}

// IsRepositoryMarker reports whether creating path can turn its directory into a repository.
func IsRepositoryMarker(path string) bool { return getMarker(path) != "" }

// CompletesRepository reports whether creating path turns its directory into a repository.
func (n *Names) CompletesRepository(path string) bool {
	dir, marker := paths.GetParent(path), getMarker(path)
	if marker == "" || paths.IsWithin(path, n.Checkout) || n.wasComplete(dir) || !isComplete(dir, marker) {
		return false
	}
	entry, _ := n.findEntry(path, true)
	return (!entry.IsLinked || entry.Dir != dir) && (marker == filepath.Base(path) || foldsCase(dir))
}

// CheckMove is Refuses for an entry that moves with a directory above it.
// crossesGitDir says that the directory leaves or enters a git directory.
func (n *Names) CheckMove(from, to string, op Op, crossesGitDir bool) (reason violation.Reason) {
	reason = cmp.Or(n.checkName(from, Remove), n.checkName(to, op))
	if reason != "" || paths.IsWithin(from, n.Checkout) && paths.IsWithin(to, n.Checkout) {
		return reason
	}
	// The user's own repositories name hooks and programs relative to where they are.
	switch {
	case crossesGitDir:
		entry, found := n.FindGitEntry(to)
		return cmp.Or(n.CheckGitDirCrossing(from), n.CheckGitDirCrossing(to), n.checkGitEntry(to, op, entry, found))
	case IsDotGit(from) && !n.IsCreatedRepository(from) && (op != Write || n.isPermanent(from)),
		getMarker(from) == "HEAD" && n.isGitDir(paths.GetParent(from)) && !n.IsCreatedRepository(paths.GetParent(from)):
		return violation.ProtectedName
	case IsDotGit(from) && op == Write:
		return n.checkMovedGitFile(from, to)
	case IsDotGit(from):
		return n.AddWorkTree(paths.GetParent(to), nil)
	}
	return ""
}

// CheckGitDirCrossing returns why a directory with path in it may not enter or leave a git directory, or "". Only data may.
func (n *Names) CheckGitDirCrossing(path string) violation.Reason {
	if entry, found := n.findEntry(path, true); IsDotGit(path) || found && (entry.Class != git.Data || !entry.IsTree) {
		return violation.ProtectedName
	}
	return ""
}
