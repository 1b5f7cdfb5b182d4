// Package hostgit finds the user's own repository, and runs git in it outside
// any sandbox.
package hostgit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
)

// ErrNoRepository means that no directory at or above a path has a .git.
var ErrNoRepository = errors.New("not in a git repository")

// A Repo is a working tree and its git directories, as paths without links.
type Repo struct {
	Top    string
	GitDir string
	Common string // differs from GitDir in a linked worktree
}

// FindTop returns the nearest directory at or above dir that has a .git, or "".
func FindTop(dir string) string {
	for ; !placeholder.IsOccupied(filepath.Join(dir, ".git")); dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
	return dir
}

// Find returns the repository that holds dir, which must have no links.
//
// Whoever could write dir could have made a .git that leads to another
// project's repository. So one that leads elsewhere counts only if that place
// leads back.
func Find(dir string) (Repo, error) {
	top := FindTop(dir)
	if top == "" {
		return Repo{}, fmt.Errorf("%s is %w", dir, ErrNoRepository)
	}
	dotGit := filepath.Join(top, ".git")
	if info, err := os.Lstat(dotGit); err == nil && info.IsDir() {
		return Repo{top, dotGit, dotGit}, nil
	}
	if gitDir := readPointerFile(dotGit, "gitdir: "); gitDir != "" {
		if parent := filepath.Dir(gitDir); filepath.Base(parent) == "worktrees" && readPointerFile(filepath.Join(gitDir, "gitdir"), "") == dotGit {
			return Repo{top, gitDir, filepath.Dir(parent)}, nil
		}
		settings, _ := ConfigReader{Untrusted: []string{top}}.ReadFile(filepath.Join(gitDir, "config")) // a file that cannot be read names nothing
		if back := git.GetValue(settings, "core.worktree"); back != "" && paths.ResolveExisting(paths.Expand(back, gitDir, "")) == top {
			return Repo{top, gitDir, gitDir}, nil // a submodule
		}
	}
	return Repo{}, fmt.Errorf("%s does not lead to a repository that names %s as its working tree; run `git worktree repair`, or set core.worktree", dotGit, top)
}

// readPointerFile returns the path that one of git's pointer files holds, or "".
func readPointerFile(file, prefix string) string {
	const maxSize = 1 << 16
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
		return ""
	}
	content, _ := privatefd.ReadRegular(file, maxSize)
	path, ok := strings.CutPrefix(strings.TrimRight(string(content), "\r\n"), prefix)
	if !ok || path == "" {
		return ""
	}
	return paths.ResolveExisting(paths.Expand(path, filepath.Dir(file), ""))
}
