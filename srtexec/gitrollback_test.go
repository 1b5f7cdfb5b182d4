//go:build linux

package srtexec_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// divergingBranches makes a branch other whose second commit changes ordinary files and .envrc.
const divergingBranches = `commit .envrc 1; commit .a 1; commit z/file 1; git switch -qc other; commit b 1
	echo 2 >.envrc; echo 2 >.a; git rm -qr z; ln -s a z; git add -A; git commit -qm both; git switch -q main
	`

func TestDeniedGitCommandChangesNothing(t *testing.T) {
	const dirty = "echo mine >>.a; echo mine >>.envrc; echo mine >untracked"
	forEachGit(t, func(t *testing.T, prelude string) {
		for _, c := range []struct{ setUp, command, target string }{
			{"", "git switch other", ".envrc"},
			{"git config alias.go switch", "git go other", ".envrc"},
			{"commit c 1", "git merge other", ".envrc"},
			{"", "git cherry-pick main..other", ".envrc"},
			{"commit c 1; git switch -q other", "git rebase main", ".envrc"},
			{"git format-patch -q -o ../patches main..other", "git am ../patches/*", ".envrc"},
			{"git rm -q .a .envrc; git diff HEAD >../patch; git reset -q --hard", "git apply ../patch", ".envrc"},
			{"git push -q origin other", "git pull --ff-only origin other", ".envrc"},
			{"commit .vscode/settings.json 1", "git sparse-checkout set src", ".vscode/settings.json"},
			{dirty, "git checkout -- .", ".envrc"},
			{dirty, "git stash -u", ".envrc"},
			{"echo mine >untracked; echo mine >.mcp.json; echo mine >.b", "git clean -fd", ".mcp.json"},
			{"mkdir d", "git mv .a z .envrc d", ".envrc"},
			{"git worktree add -q wt other", "git worktree remove wt", "wt/.envrc"},
			{"git branch -qu origin/main", "git remote remove origin", ".git/config"},
			{"git push -q origin other~:refs/heads/new; git config http.extraHeader 'Authorization: token'", "git switch new", ".git/config"},
			{"", "git worktree add ../outside", "outside"},
			{"commit secrets/key 1; echo mine >>a", "git commit -am all", "secrets/key"},
			{"commit secrets/key 1; echo mine >>a", "git add -A", "secrets/key"},
		} {
			r := newGitFixture(t, prelude, divergingBranches+c.setUp).withRules(srtexec.Filesystem{DenyRead: []string{"secrets"}})
			before := r.describeState()
			cmd := r.newCommand(c.command)
			out := requireFailure(t, cmd)
			assert.Equal(t, before, r.describeState(), "%s\n%s", c.command, out)
			denied := listDeniedWrites(cmd)
			require.NotEmpty(t, denied, "%s\n%s", c.command, out)
			assert.True(t, strings.HasSuffix(denied[0].Target, c.target), "%s: %v", c.command, denied)
			assert.NotEmpty(t, denied[0].Fix, c.command)
			r.runOnHost(c.command)
			assert.NotEqual(t, before, r.describeState(), "the control of %s", c.command)
		}
	})
}

func TestPresetGitWithoutWorkDirChangesNothing(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newGitFixture(t, "", "git switch -qc other; commit a 2; git switch -q main")
	before := r.describeState()
	cmd := r.withConfig(srtexec.Config{Dir: r.dir, Presets: []srtexec.Preset{srtexec.PresetGit}, Monitor: true}).newCommand("git", "switch", "other")
	requireFailure(t, cmd)
	assert.Equal(t, before, r.describeState())
	assert.Contains(t, listDeniedWrites(cmd)[0].Fix, "-preset workdir")
}

func TestRollbackKeepsTheHostsEdit(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	// The filter holds git up after it has replaced a and b, and before it reaches the denied file.
	r := newGitFixture(t, "", `commit b 1; commit m 1; commit z 1; git switch -qc other; for f in a b m z; do commit $f 2; done; git switch -q main
		echo 'm filter=wait' >.git/info/attributes; git config filter.wait.smudge ': >/dev/null; echo waiting >&3; read _ <&4; cat'`)
	s := startSession(t, r.withRules(srtexec.Filesystem{DenyWrite: []string{"z"}}).newCommand("git switch other 3>&1 4<&0"))
	s.readLine()
	require.Equal(t, "2\n", r.readFile("a"))
	r.writeFile("a", "the user's edit")
	_, err := s.closeAndWait()
	require.Error(t, err)
	assert.Equal(t, "the user's edit", r.readFile("a"))
	assert.Equal(t, "## main\n M a\n", r.runOnHost("git -c filter.wait.smudge=cat status -sb"))
	require.Len(t, listDeniedWrites(s.Cmd), 2)
	assert.Equal(t, r.dir+"/a", listDeniedWrites(s.Cmd)[1].Target)
}

func TestRollbackBringsBackNothingThatIsNowProtected(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	// A program called git removes a hook from a plain directory, which a shell then makes a repository.
	r := newGitFixture(t, "", `mkdir -p b/hooks; echo run >b/hooks/update; echo data >b/description; cp "$(command -v perl)" ../git`)
	r.writeFile("checkout", `unlink "b/hooks/update", "b/description"; system "mkdir b/objects b/refs && cp .git/HEAD b"; open(my $file, ">", ".envrc") or die`)
	requireFailure(t, r.newCommand("../git checkout"))
	assert.FileExists(t, r.dir+"/b/HEAD")
	assert.FileExists(t, r.dir+"/b/description", "the rollback has run")
	assert.NoFileExists(t, r.dir+"/b/hooks/update")
}

func TestHooksKeepUnstagedEdits(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	const preCommit = `printf 'repos:\n- repo: local\n  hooks:\n  - {id: a, name: checker, entry: "true", language: system}\n' >.pre-commit-config.yaml
		git add -A; git commit -qm config; printf '#!/bin/sh\nPRE_COMMIT_HOME=$TMPDIR exec pre-commit run\n'`
	lintStaged := `echo '{"*": "true"}' >.lintstagedrc.json; git add -A; git commit -qm config; printf '#!/bin/sh\nexec node %s\n' '` + findNodeTool(t, "lint-staged") + `'`
	for _, hook := range []string{preCommit, lintStaged} {
		r := newGitFixture(t, "", "commit .vscode/settings.json 1; commit b 1\n"+hook+` >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
			for f in a .vscode/settings.json; do echo staged >>$f; git add $f; echo unstaged >>$f; done; echo unstaged >>b`)
		cmd := r.newCommand("git commit -m next")
		out := requireFailure(t, cmd)
		for _, name := range []string{"a", "b", ".vscode/settings.json"} {
			assert.Contains(t, r.readFile(name), "unstaged", out)
		}
		assert.Equal(t, "MM .vscode/settings.json\nMM a\n M b\n", r.runOnHost("git status -s"), out)
		assert.Equal(t, r.dir+"/.vscode/settings.json", listDeniedWrites(cmd)[0].Target)

		// Without an edit to the protected file, the hook puts the others aside and restores them.
		r.runOnHost("git checkout HEAD .vscode")
		r.runInside("git commit -m next")
		assert.Equal(t, " M a\n M b\n", r.runOnHost("git status -s"))
	}
}

func TestTheHostsLockIsNotReplaced(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newGitFixture(t, "", "echo b >>a")
	s := startSession(t, r.runHostScript(`GIT_EDITOR='echo editing; read _; echo message >' git commit -qa`))
	defer s.in.Close()
	s.readLine()
	for _, script := range []string{"rm .git/index.lock", "echo x >.git/index.lock", "cp a x && mv x .git/index.lock", "ln .git/index.lock y"} {
		requireFailure(t, r.newCommand(script))
	}
	_, err := s.closeAndWait()
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(r.dir+"/.git/index.lock", nil, 0o644))
	r.runInside("rm .git/index.lock; git status")
}

func TestABranchDropsNoHiddenFile(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	repo := newProject(t, map[string]string{"secrets/key": "key", "a": "first"})
	config := repo.Config()
	config.Settings.Filesystem.DenyRead = []string{"secrets"}
	b, _ := openBranchAndRun(t, config, "work", "echo second >a; if git commit -qam all; then exit 1; fi; git commit -qm 'by name' a")
	_, err := b.Land(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "a", repo.Git(t, "diff", "--name-only", "main", "work"))
}
