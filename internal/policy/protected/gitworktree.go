package protected

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/violation"
)

// This file is about the pointers between a git directory and its working trees. No
// command may be able to divert one later, so each leads only where no link can be put.

// AddWorkTree protects what git runs for a working tree that is about to exist at top, with
// its metadata in gitDirs. It returns a reason if a command could have written any of that already.
func (n *Names) AddWorkTree(top string, gitDirs []string) (reason violation.Reason) {
	if paths.IsWithin(top, n.Checkout) {
		return ""
	}
	n.refreshRules()
	files := n.listRunByGit(top, gitDirs)
	for _, file := range files {
		if resolved, _ := paths.Resolve(file); paths.Exists(file) && n.FindGrant(resolved) != "" && !n.isExplicitlyGranted(resolved) && n.CheckWrite(resolved, Write) == "" {
			return violation.GitNewRepository
		}
	}
	n.protectUnlessGranted(new(paths.Resolver), files)
	if !slices.Contains(n.workTreeRoots, top) {
		n.workTreeRoots, n.newWorkTreeRoots = append(n.workTreeRoots, top), append(n.newWorkTreeRoots, top)
	}
	return ""
}

// refreshRepositories drops what the host may have changed. It also forgets the working trees that
// the command has created and removed, which would otherwise make each refresh slower.
func (n *Names) refreshRepositories() {
	clear(n.notGitDirs)
	clear(n.workTrees)
	n.newWorkTreeRoots = slices.DeleteFunc(n.newWorkTreeRoots, func(top string) bool {
		isRemoved := !paths.Exists(top + "/.git")
		if isRemoved {
			n.workTreeRoots = slices.DeleteFunc(n.workTreeRoots, func(other string) bool { return other == top })
		}
		return isRemoved
	})
}

// validateGitFile accepts a .git in top that is an empty marker, or that points below
// modules or worktrees of the project's repository or of a repository above top.
func (n *Names) validateGitFile(top, text string) error {
	if text == "" {
		return nil
	}
	pointer, hasPrefix := strings.CutPrefix(text, "gitdir: ")
	target, err := git.ResolvePointer(pointer, top)
	if !hasPrefix || err != nil {
		return errors.New(`a .git file must be "gitdir: " and a clean path`)
	}
	entry, _ := n.findEntry(target, true)
	owner := n.FindOutermost(entry.Dir)
	isAbove := IsDotGit(owner) && paths.IsWithin(top, paths.GetParent(owner))
	if entry.Class != git.Nested || paths.ResolveExisting(target) != target || !isAbove && !n.isPermanent(owner) {
		return fmt.Errorf("%.200q is not a worktree or a submodule of the project's repository, or of one above this directory", target)
	}
	gitDirs := []string{target}
	if paths.GetParent(target) == entry.Dir+"/worktrees" {
		gitDirs = append(gitDirs, entry.Dir)
	}
	if n.AddWorkTree(top, gitDirs) != "" {
		return errors.New("the directory already holds hooks or programs that git's configuration names")
	}
	return nil
}

// TrackGitFile records a .git file that the command has written in top. A submodule
// that is checked out for the first time is like a library that is cloned.
func (n *Names) TrackGitFile(top string) {
	n.AddCreatedRepository(top + "/.git")
	if parent := hostgit.FindTop(filepath.Dir(top)); parent != "" && len(listNames(top)) == 1 && slices.Contains(n.listSubmoduleGitFiles(parent), top+"/.git") {
		n.AddCreatedDirectory(top)
	}
}

// TrackRemovedGitFile keeps a submodule that the user had checked out from counting as a new one.
func (n *Names) TrackRemovedGitFile(top string) {
	if !n.isCreated(top) {
		n.AddRemovedDirectory(top)
	}
}

func (n *Names) checkMovedGitFile(from, to string) (reason violation.Reason) {
	data, err := privatefd.ReadRegular(from, hostgit.MaxConfigSize)
	if err != nil {
		return violation.ProtectedName
	}
	// A submodule may move together with its superproject.
	pointer := strings.TrimPrefix(string(data), "gitdir: ")
	if target, err := git.ResolvePointer(pointer, paths.GetParent(from)); err == nil && !filepath.IsAbs(pointer) && n.isMoving(target) && n.IsCreatedRepository(from) {
		return n.AddWorkTree(paths.GetParent(to), nil)
	}
	if err := n.validateGitFile(paths.GetParent(to), string(data)); err != nil {
		return violation.GitInvalidContent
	}
	return ""
}

// isMoving reports whether path is in the directory whose rename is being authorized.
func (n *Names) isMoving(path string) bool {
	return len(n.sources) > 0 && paths.IsWithin(path, n.sources[0])
}

// validateBacklink accepts a gitdir file, through which git worktree repair writes a .git.
func (n *Names) validateBacklink(change GitChange) error {
	dotGit, err := git.ResolvePointer(change.New, change.Dir)
	top := paths.GetParent(dotGit)
	if err != nil || !change.IsLinked || dotGit != top+"/.git" || paths.ResolveExisting(top) != top || n.FindGrant(top) == "" || n.CheckWrite(dotGit, StoreValidated) != "" {
		return fmt.Errorf("%.200q is not the .git of a worktree under allowWrite", strings.TrimSpace(change.New))
	}
	return nil
}

// GetWorkTree returns the top of the working tree that belongs to gitDir, or gitDir itself if that does not say.
func GetWorkTree(gitDir string) string {
	data, _ := privatefd.ReadRegular(gitDir+"/gitdir", hostgit.MaxConfigSize) // only a linked worktree has one
	if dotGit, err := git.ResolvePointer(string(data), gitDir); err == nil {
		return paths.GetParent(dotGit)
	}
	if top, _, isInDotGit := strings.Cut(gitDir+"/", "/.git/"); isInDotGit {
		return top
	}
	return gitDir
}

// InvalidateWorkTrees makes the next check read the repositories' pointers again.
func (n *Names) InvalidateWorkTrees() { clear(n.workTrees) }

// redirectsWorkTree reports whether a link at path would make git check files out somewhere else.
func (n *Names) redirectsWorkTree(folded string) bool {
	return slices.ContainsFunc(n.workTreeRoots, func(top string) bool {
		trees, known := n.workTrees[top]
		if !known {
			gitDirs := hostgit.ListGitDirs(top)
			trees = n.listWorkTrees(gitDirs[len(gitDirs)-1])
			n.workTrees[top] = trees
		}
		return paths.ContainsAny(folded, trees)
	})
}

// listWorkTrees returns the folded paths of the linked worktrees and submodules that gitDir points to.
func (n *Names) listWorkTrees(gitDir string) (trees []string) {
	for _, dir := range listSubdirectories(gitDir + "/worktrees") {
		if isRegularFile(dir + "/gitdir") {
			trees = append(trees, Fold(GetWorkTree(dir)))
		}
	}
	for pending := listSubdirectories(gitDir + "/modules"); len(pending) > 0; pending = pending[1:] {
		dir := pending[0]
		if !isRegularFile(dir + "/config") { // it is an element of a submodule's name
			pending = append(pending, listSubdirectories(dir)...)
			continue
		}
		for _, name := range []string{"/config", "/config.worktree"} {
			settings, _ := n.newConfigReader().ReadFile(dir + name) // git stops at a file that it cannot parse
			if value := git.GetValue(settings, "core.worktree"); value != "" {
				trees = append(trees, Fold(paths.Expand(value, dir, "")))
			}
		}
		trees = append(trees, n.listWorkTrees(dir)...)
	}
	return trees
}

func listNames(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // most repositories lack most directories
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func listSubdirectories(dir string) (found []string) {
	entries, _ := os.ReadDir(dir) // most repositories lack most directories
	for _, entry := range entries {
		if entry.IsDir() {
			found = append(found, dir+"/"+entry.Name())
		}
	}
	return found
}
