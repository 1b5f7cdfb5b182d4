package srttest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/fs"

	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/srtexec"
)

// A Repo is a disposable git repository, for tests of [srtexec.OpenBranch] and
// [srtexec.PresetGit].
type Repo struct {
	Path string
	Home string // empty at first; it takes the caches and checkouts of Config
}

// NewRepo makes a repository whose branch main has one commit, which holds the
// files that ops make. It has an author of its own, and is removed when the test ends.
func NewRepo(t testing.TB, ops ...fs.PathOp) *Repo {
	t.Helper()
	root := paths.ResolveExisting(t.TempDir())
	r := &Repo{Path: filepath.Join(root, "repo"), Home: filepath.Join(root, "home")}
	requireNoError(t, os.Mkdir(r.Path, 0o755))
	requireNoError(t, os.Mkdir(r.Home, 0o755))
	fs.DirFromPath(t, r.Path, ops...)
	r.Git(t, "init", "--quiet", "--initial-branch=main")
	r.Git(t, "config", "user.name", "srttest")
	r.Git(t, "config", "user.email", "srttest@example.invalid")
	r.Git(t, "add", "--all")
	r.Git(t, "commit", "--quiet", "--allow-empty", "--message=Start")
	return r
}

// Config returns a configuration for the repository that leaves nothing in the real home.
func (r *Repo) Config(presets ...srtexec.Preset) srtexec.Config {
	return srtexec.Config{Dir: r.Path, Home: r.Home, Presets: presets}
}

// Join returns a path inside the working tree.
func (r *Repo) Join(elem ...string) string { return filepath.Join(r.Path, filepath.Join(elem...)) }

// Git runs git in the repository, outside any sandbox and without hooks or the
// user's configuration. It returns the output less its last newline, and fails
// the test if git does.
func (r *Repo) Git(t testing.TB, args ...string) string {
	t.Helper()
	cmd := hostgit.Repo{Top: r.Path}.Command(t.Context(), args...)
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool { return strings.HasPrefix(entry, "GIT_") })
	cmd.Env = append(cmd.Env, "GIT_CONFIG_NOSYSTEM=1", "HOME="+r.Home, "XDG_CONFIG_HOME=")
	out, err := capture.RunForOutput(cmd)
	if err != nil {
		t.Fatalf("srttest: git %q: %v", args, err)
	}
	return out
}
