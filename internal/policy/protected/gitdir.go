package protected

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git"
)

// git takes any directory for a repository that has HEAD, and either commondir or
// objects and refs. So the table of package git holds in every such directory,
// whatever its name, and a directory may become one only if all that it holds passes.

// repositoryCache caches what Names knows about git directories.
type repositoryCache struct {
	createdIDs       map[fileID]bool     // the git directories and .git files that this sandbox has created
	gitDirs          map[fileID]string   // the paths of those that were complete when first seen
	notGitDirs       map[string]bool     // until the next refresh
	workTrees        map[string][]string // what the repository at each top points to
	newWorkTreeRoots []string            // the working tree roots that this sandbox has added
}

func newRepositoryCache() repositoryCache {
	return repositoryCache{createdIDs: map[fileID]bool{}, gitDirs: map[fileID]string{}, notGitDirs: map[string]bool{}, workTrees: map[string][]string{}}
}

// A GitEntry is a name in a git directory.
type GitEntry struct {
	git.Rule
	Dir, Name string // for a .git file, its directory and ".git"
	IsLinked  bool   // Dir is worktrees/ID in another git directory
}

// GetPath returns the entry's absolute path.
func (e GitEntry) GetPath() string { return e.Dir + "/" + e.Name }

// IsDotGit reports whether path ends in .git, in any letter case.
func IsDotGit(path string) bool {
	name := path[strings.LastIndexByte(path, '/')+1:]
	return len(name) >= len(".git") && Fold(name) == ".git"
}

// isComplete reports whether git would accept dir if it had the entry called added too.
func isComplete(dir, added string) bool {
	has := func(name string) bool { return name == added || paths.Exists(dir+"/"+name) }
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

// wasComplete reports whether dir is a git directory, or was one when this sandbox first saw it.
func (n *Names) wasComplete(dir string) bool {
	if IsDotGit(dir) {
		return true
	}
	id, exists := getFileID(dir)
	if exists && n.gitDirs[id] != dir && isComplete(dir, "") {
		n.gitDirs[id] = dir
	}
	return exists && n.gitDirs[id] == dir
}

// isGitDir also holds for a repository whose HEAD an earlier sandbox has taken away.
func (n *Names) isGitDir(dir string) bool {
	return n.wasComplete(dir) || paths.Exists(dir+"/refs/heads") && paths.Exists(dir+"/objects") && paths.Exists(dir+"/config")
}

// findEntry returns the rule for path, if it lies in a git directory. For a name that no
// git acts on, it trusts a recent look at a directory, unless isStrict is set and that is granted.
func (n *Names) findEntry(path string, isStrict bool) (entry GitEntry, found bool) {
	// Folding each suffix of path separately would take time that is quadratic in its depth.
	foldedName := strings.TrimPrefix(Fold(path), "/")
	for end := 1; end < len(path); end++ {
		if path[end] != '/' {
			continue
		}
		dir, name := path[:end], path[end+1:]
		_, foldedName, _ = strings.Cut(foldedName, "/")
		// The user may keep a worktree inside a bare repository.
		if found && git.ClassifyListed(paths.TrimDir(dir, entry.Dir)).Class == git.Unknown && paths.Exists(dir+"/.git") {
			found = false
		}
		if found && entry.Class != git.Nested && entry.Class != git.Data {
			continue
		}
		isLinked := found && Fold(paths.GetParent(dir)) == Fold(entry.Dir+"/worktrees")
		if !isLinked && n.notGitDirs[dir] && !git.MayBeRestricted(foldedName) && (!isStrict || n.FindGrant(dir) == "") {
			continue
		}
		n.notGitDirs[dir] = !isLinked && !n.isGitDir(dir)
		if !n.notGitDirs[dir] {
			entry, found = GitEntry{git.Classify(name), dir, name, isLinked}, true
		}
	}
	return entry, found
}

// FindGitEntry returns the rule that holds for a file at path, if git has one.
func (n *Names) FindGitEntry(path string) (GitEntry, bool) {
	n.refreshRules()
	entry, found := n.findEntry(path, false)
	switch {
	case paths.IsWithin(path, n.Checkout):
		entry, found = n.findCheckoutEntry(path)
	case !found && IsDotGit(path):
		return GitEntry{Rule: git.Rule{Class: git.Validated, Format: git.GitFile}, Dir: paths.GetParent(path), Name: filepath.Base(path)}, true
	case found && entry.Class == git.Nested:
		entry = findIncompleteEntry(entry)
	}
	if entry.Format == git.Config && n.AllowGitConfig && !strings.Contains(Fold(entry.Name), "worktree") {
		entry.Rule = git.Rule{Class: git.Data}
	}
	return entry, found
}

// findCheckoutEntry is for a private checkout, where the host never runs git. It keeps what srt denies, and the hidden files.
func (n *Names) findCheckoutEntry(path string) (GitEntry, bool) {
	entry := GitEntry{Rule: git.Rule{Class: git.Data, IsTree: true}, Dir: n.Checkout + "/.git"}
	entry.Name = paths.TrimDir(path, entry.Dir)
	if entry.Name == "config" || entry.Name == "index" {
		entry.Rule = git.Classify(entry.Name)
	} else if paths.IsWithin(path, entry.Dir+"/hooks") {
		entry.Rule = git.Rule{Class: git.Denied}
	}
	return entry, paths.IsWithin(paths.GetParent(path), entry.Dir)
}

// findIncompleteEntry is for a submodule's git directory that git has yet to complete. The
// submodule's name may have slashes, so the strictest rule for any division of the path holds.
func findIncompleteEntry(outer GitEntry) GitEntry {
	strictness := []git.Class{git.Data, git.Template, git.Lock, git.Validated, git.Denied}
	found := outer
	path := outer.GetPath()
	for end := len(outer.Dir + "/modules/"); end < len(path); end++ {
		if path[end] != '/' || Fold(path[len(outer.Dir):end]) == "/worktrees" {
			continue
		}
		rule := git.Classify(path[end+1:])
		if slices.Index(strictness, rule.Class) > slices.Index(strictness, found.Class) {
			found = GitEntry{Rule: rule, Dir: path[:end], Name: path[end+1:]}
		}
	}
	return found
}

// InGitDir reports whether path lies in the metadata of a repository in which the host may run git.
func (n *Names) InGitDir(path string) bool {
	_, found := n.findEntry(path, true)
	return found && !paths.IsWithin(path, n.Checkout)
}

// FindOutermost returns the git directory of the superproject or main worktree that holds gitDir, or else gitDir.
func (n *Names) FindOutermost(gitDir string) string {
	if outer, found := n.findEntry(gitDir, true); found {
		return n.FindOutermost(outer.Dir)
	}
	return gitDir
}

// IsAtTopOfGitDir reports whether path lies directly in a git directory.
func (n *Names) IsAtTopOfGitDir(path string) bool {
	entry, found := n.FindGitEntry(path)
	return found && entry.Dir == paths.GetParent(path)
}

func isRegularFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}
