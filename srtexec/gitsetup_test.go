//go:build linux

package srtexec_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/shellword"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// A gitFixture is a project with an upstream beside it, and one version of git.
type gitFixture struct {
	*fixture
	prelude string // precedes each script
}

// forEachGit runs test with the system's git, and with the newest, which .ci/test-tools installs where it finds micromamba.
func forEachGit(t *testing.T, test func(t *testing.T, prelude string)) {
	t.Helper()
	t.Parallel()
	testmode.RequireGuard(t)
	t.Run("system", func(t *testing.T) { test(t, "") })
	prefix, err := filepath.Abs("../bin/newest-git")
	require.NoError(t, err)
	if _, err := exec.LookPath("micromamba"); err != nil && !paths.Exists(prefix) {
		t.Log("the newest git is not tested, since it needs micromamba")
		return
	}
	require.DirExists(t, prefix, "run .ci/test-tools")
	prelude := fmt.Sprintf("export PATH=%[1]s/bin:$PATH GIT_EXEC_PATH=%[1]s/libexec/git-core GIT_TEMPLATE_DIR=%[1]s/share/git-core/templates GIT_CONFIG_NOSYSTEM=1\n", shellword.Quote(prefix))
	t.Run("newest", func(t *testing.T) { test(t, prelude) })
}

// newGitFixture runs setUp on the host, in a clone that has one commit on main, and a remote branch topic.
func newGitFixture(t *testing.T, prelude, setUp string) *gitFixture {
	t.Helper()
	r := &gitFixture{newFixtureDirs(t), prelude + "export GIT_AUTHOR_DATE='2020-01-01 00:00 +0000' GIT_COMMITTER_DATE='2020-01-01 00:00 +0000' GIT_EDITOR=true\n" +
		`commit() { mkdir -p "$(dirname "$1")" && echo "$2" >"$1" && git add "$1" && git commit -qm "$1 $2"; }` + "\n"}
	r.dir += "/project"
	require.NoError(t, os.Mkdir(r.dir, 0o755))
	r.initRepository()
	r.runOnHost(`git commit -q --amend --reset-author -m first; git clone -q --bare . ../upstream.git; git -C ../upstream.git branch topic
		git -C ../upstream.git config uploadpack.allowFilter true; git remote add origin ../upstream.git; git fetch -q
		` + setUp)
	return r.withRules(srtexec.Filesystem{})
}

// withRules grants the project and the upstream, besides fs.
func (r *gitFixture) withRules(fs srtexec.Filesystem) *gitFixture {
	fs.AllowWrite = append(fs.AllowWrite, ".", "../upstream.git")
	return &gitFixture{r.withConfig(srtexec.Config{Settings: srtexec.Settings{Filesystem: fs}, Monitor: true}), r.prelude}
}

func (r *gitFixture) newCommand(script string) *exec.Cmd { return r.newShell(r.prelude + script) }

func (r *gitFixture) runOnHost(script string) string {
	r.t.Helper()
	return requireSuccess(r.t, r.runHostScript(r.prelude+"set -e\n"+script))
}

// runInside requires that script succeeds, and that no write is denied.
func (r *gitFixture) runInside(script string) {
	r.t.Helper()
	cmd := r.newCommand("set -e\n" + script)
	out, err := cmd.CombinedOutput()
	require.Empty(r.t, listDeniedWrites(cmd), "%s", out)
	require.NoError(r.t, err, "%s", out)
}

func listDeniedWrites(cmd *exec.Cmd) (denied []srtexec.Violation) {
	for _, v := range srtexec.Inspect(cmd).Violations {
		if v.Kind == srtexec.DeniedWrite {
			denied = append(denied, v)
		}
	}
	return denied
}

// describeState returns HEAD, the refs, the index, the settings, any unfinished operation, and the working tree.
func (r *gitFixture) describeState() string {
	r.t.Helper()
	return r.runOnHost(`cat .git/HEAD; git rev-parse HEAD; git for-each-ref; git stash list; git ls-files --stage -t; git config --local --list
		git -C ../upstream.git for-each-ref
		ls .git/worktrees 2>/dev/null || true; ls .git | grep -E 'lock$|^rebase-|^sequencer$|^(MERGE|CHERRY_PICK|REVERT)_HEAD$' || true
		find . -name .git -prune -o -printf '%p %y %m %l\n' | sort; find . -name .git -prune -o -type f -print0 | sort -z | xargs -0r sha1sum`)
}

func (r *gitFixture) readFile(name string) string {
	r.t.Helper()
	return testenv.ReadFile(r.t, filepath.Join(r.dir, name))
}
