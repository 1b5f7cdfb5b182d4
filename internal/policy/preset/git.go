package preset

import (
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func grantGit(p project, g *Grant) error {
	repo, err := findRepository(p.Dir)
	if err != nil {
		return err
	}
	g.Env = buildGitEnv()
	if paths.Exists(filepath.Join(repo.Top, ".pre-commit-config.yaml")) {
		p.grantPreCommit(g)
	}
	if p.Checkout != "" {
		return nil // it has the user's name in its own configuration
	}
	if p.hasPreset(settings.PresetPrivateHome) {
		userSettings := hostgit.ConfigReader{Home: host.Home()}.Resolve(repo)
		for _, part := range [][2]string{{"user.name", "NAME"}, {"user.email", "EMAIL"}} {
			if value := git.GetValue(userSettings, part[0]); value != "" {
				g.Env = append(g.Env, "GIT_AUTHOR_"+part[1]+"="+value, "GIT_COMMITTER_"+part[1]+"="+value)
			}
		}
	}

	if p.guardErr != nil {
		return fmt.Errorf("%w, so .git must stay read-only; commit on a branch instead (-branch, or OpenBranch)", p.guardErr)
	}
	// The guard protects whatever tells the host's git which programs to run.
	g.AllowWrite = append(g.AllowWrite, repo.GitDir)
	if repo.GitDir != repo.Common {
		// git locks packed-refs whenever it removes a ref, and a bare clone has no logs yet.
		for _, name := range []string{"logs", "packed-refs.lock", "packed-refs.new", "config.lock"} {
			g.AllowWrite = append(g.AllowWrite, filepath.Join(repo.Common, name))
		}
		// A missing path would be granted as a directory, and git accepts an empty packed-refs.
		if packed := filepath.Join(repo.Common, "packed-refs"); !paths.Exists(packed) && !paths.Exists(filepath.Join(repo.Common, "reftable")) {
			g.Outputs, g.AllowWrite = []string{packed}, append(g.AllowWrite, packed)
		}
		for _, name := range []string{"config", "objects", "refs", "packed-refs", "reftable", "lfs", "rr-cache"} {
			if path := filepath.Join(repo.Common, name); paths.Exists(path) {
				g.AllowWrite = append(g.AllowWrite, path)
			}
		}
	}
	return nil
}

// findRepository also finds a repository made with --separate-git-dir, which does not name its
// working tree. Its index identifies the tree by the inodes of the files.
func findRepository(dir string) (hostgit.Repo, error) {
	repo, err := hostgit.Find(dir)
	top := hostgit.FindTop(dir)
	if err == nil || top == "" {
		return repo, err
	}
	dirs := hostgit.ListGitDirs(top)
	repo = hostgit.Repo{Top: top, GitDir: dirs[0], Common: dirs[0]}
	if len(dirs) > 1 || filepath.Base(repo.GitDir) == ".git" || !isIndexOfTree(repo) {
		return hostgit.Repo{}, err
	}
	return repo, nil
}

func isIndexOfTree(repo hostgit.Repo) bool {
	entries, _ := hostgit.ConfigReader{}.ReadIndex(repo.GitDir) // an unreadable index proves nothing
	for _, entry := range entries {
		// A hard link or symlink to another project's file proves nothing.
		path := filepath.Join(repo.Top, entry.Path)
		if getFileIdentity(path) == fmt.Sprint(entry.CtimeSeconds, entry.Inode) && paths.ResolveExisting(path) == path {
			return true
		}
	}
	return false
}

// ListHiddenTracked returns the files that the repository at dir tracks and for which
// hidden is true. git treats such a file as an unsupported type.
func ListHiddenTracked(dir string, hidden func(path string) bool) (files []string) {
	repo, err := findRepository(dir)
	if err != nil {
		return nil
	}
	entries, _ := hostgit.ConfigReader{}.ReadIndex(repo.GitDir) // git has reported an index that it cannot read
	for _, entry := range entries {
		if path := filepath.Join(repo.Top, entry.Path); !entry.IsAssumed && hidden(path) {
			files = append(files, path)
		}
	}
	return files
}

// buildGitEnv disables signing, whose keys are hidden, and background maintenance,
// which would be killed with the sandbox and leave its locks.
func buildGitEnv() (env []string) {
	config := [][2]string{
		{"commit.gpgSign", "false"}, {"tag.gpgSign", "false"}, {"tag.forceSignAnnotated", "false"}, {"push.gpgSign", "false"},
		{"gc.auto", "0"}, {"maintenance.auto", "false"},
		{"core.fsmonitor", ""}, // an older git would run a program named "false"
	}
	for i, pair := range config {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, pair[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, pair[1]))
	}
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(len(config)))
}
