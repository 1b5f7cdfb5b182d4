//go:build linux

package srtexec_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

func TestPresetGitInEachLayout(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	origin := newProject(t, map[string]string{"a": "first"})
	origin.Git(t, "branch", "packed")
	origin.Git(t, "pack-refs", "--all")
	// Each of these would start a program that fails, or one that outlives the sandbox.
	testenv.WriteFile(t, origin.Home+"/.gitconfig", "[user]\nname = a\nemail = a@localhost\n[gpg]\nprogram = false\n[core]\nfsmonitor = true\n"+
		"[commit]\ngpgSign = true\n[tag]\ngpgSign = true\nforceSignAnnotated = true\n")
	dir := testenv.MakeTempDir(t)
	git := func(args ...string) string { return origin.Git(t, append([]string{"-C", dir}, args...)...) }
	git("clone", "-q", "--bare", origin.Path, "bare")
	git("-C", "bare", "worktree", "add", "-q", "inside", "main")
	git("clone", "-q", "--separate-git-dir", "apart.git", origin.Path, "apart")
	git("-C", "apart", "branch", "packed", "main")
	git("-C", origin.Path, "worktree", "add", "-q", dir+"/linked")
	for _, name := range []string{"bare/inside", "apart", "linked"} {
		config := origin.Config(srtexec.PresetGit)
		config.Dir = filepath.Join(dir, name)
		testenv.WriteFile(t, config.Dir+"/new", name)
		out := assertPresetWorks(t, config, "git add -A; git commit -qm new; git tag -am tag tag; git update-ref -d refs/heads/packed")
		assert.Empty(t, out, name)
		assert.Equal(t, name, git("-C", name, "show", "tag:new"))
		assert.Empty(t, git("-C", name, "branch", "--list", "packed"))
	}

	// A copy of the tree, or links into it, cannot claim the repository.
	config := origin.Config(srtexec.PresetGit)
	config.Dir = filepath.Dir(testenv.WriteFile(t, dir+"/planted/.git", "gitdir: "+dir+"/apart.git"))
	testenv.WriteFile(t, config.Dir+"/a", "first")
	require.NoError(t, os.Link(dir+"/apart/new", config.Dir+"/new"))
	_, err := srtexec.New(config)
	assert.ErrorContains(t, err, "does not lead to a repository that names")
}

func TestAHiddenTrackedFileIsNamed(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	repo := newProject(t, map[string]string{".env.example": "A=", "a": "first"})
	testenv.WriteFile(t, repo.Join("a"), "second")
	config := repo.Config(srtexec.PresetGit)
	config.Settings.Filesystem.DenyRead = []string{".env*"}
	sandbox, err := srtexec.New(config)
	require.NoError(t, err)
	defer sandbox.Close()
	cmd := sandbox.Command("git", "commit", "-am", "all")
	requireFailure(t, cmd)
	violations := srtexec.Inspect(cmd).Violations
	require.Len(t, violations, 1)
	assert.Equal(t, repo.Join(".env.example"), violations[0].Target)
	assert.Contains(t, violations[0].Reason, "git tracks this file")
	requireSuccess(t, sandbox.Command("git", "commit", "-m", "by name", "a"))
}

const addLibrary = `git init -q ../lib; (cd ../lib; commit .vscode/settings.json 1; commit code 1); git submodule add -q "$PWD/../lib" lib; git commit -qm lib
	`

func TestEverydayGit(t *testing.T) {
	const twoCommits = "commit b 1; commit c 1"
	forEachGit(t, func(t *testing.T, prelude string) {
		for name, c := range map[string]struct {
			setUp   string
			scripts []string // each runs in a sandbox of its own
			check   string
		}{
			"tracking": {
				"", []string{"git switch -q topic; git switch -qc new; git push -qu origin new"},
				`[ "$(git config branch.topic.remote) $(git rev-parse --abbrev-ref new@{u})" = "origin origin/new" ]`,
			},
			"rename and delete": {
				"git branch -q topic origin/topic; git branch -q old origin/topic; git config branch.topic.vscode-merge-base origin/main",
				[]string{"git branch -m topic renamed; git branch -qd old"}, "git config branch.renamed.vscode-merge-base; ! git config branch.old.remote",
			},
			"editors of the todo list": {
				twoCommits + "; commit d 1",
				[]string{
					`GIT_SEQUENCE_EDITOR="sed -i 1d" git rebase -qi HEAD~3`,
					`GIT_SEQUENCE_EDITOR='f() { grep "c 1" "$1" >$TMPDIR/todo; cp $TMPDIR/todo "$1"; }; f' git rebase -qi HEAD~2`,
					`GIT_SEQUENCE_EDITOR='echo exec touch ran >>' git rebase -qi HEAD~`,
				},
				`[ "$(echo *)" = "a c ran" ]`,
			},
			"exec in a later sandbox": {
				twoCommits,
				[]string{"! git rebase -qx 'echo run >>runs; false' HEAD~2", "! git rebase --continue", "git rebase --continue"},
				`[ "$(cat runs | xargs)" = "run run" ] && [ ! -e .git/rebase-merge ]`,
			},
			"the user's exec steps": {
				twoCommits + `; GIT_SEQUENCE_EDITOR="sed -i '1i break'" git rebase -qi -x 'touch ran' HEAD~`,
				[]string{`GIT_SEQUENCE_EDITOR='f() { mv "$1" "$1~"; (echo break; cat "$1~") >"$1"; }; f' git rebase --edit-todo`},
				"git rebase --continue; git rebase --continue; [ -e ran ]",
			},
			"conflicts": {
				"git config rerere.enabled true; git switch -qc other; commit a 1; commit b 1; git switch -q main; commit a 2",
				[]string{"! git cherry-pick -x --strategy=ort main..other", "echo 3 >a; git add a; git cherry-pick --continue", "git bisect start HEAD HEAD~3; git bisect run true; git bisect reset"},
				"[ -e b ]",
			},
			"am": {
				"commit b 1; git format-patch -q -o .. HEAD~", []string{"git am -q --directory=sub --whitespace=fix -3 ../0001*; git notes add -m note"}, "[ -e sub/b ]",
			},
			"sparse and partial clones": {
				"commit src/b 1; commit docs/c 1; git push -q origin main",
				[]string{`git clone -q --sparse --filter=blob:none "file://$PWD/../upstream.git" copy; git -C copy sparse-checkout add src`, "git -C copy sparse-checkout add docs; git sparse-checkout set --sparse-index src"},
				"[ -e copy/src/b -a -e copy/docs/c -a ! -e docs ]",
			},
			"other clones": {
				"commit .vscode/settings.json 1",
				[]string{`git clone -q --shared . shared; git clone -q --depth 1 "file://$PWD" shallow; git clone -q --mirror . mirror.git; cp -a shallow copy; rm -r shallow
					git init -q --object-format=sha256 long; (cd long; commit a 1); rm -rf long`},
				"git -C shared fsck; git -C copy diff --quiet HEAD; [ -e copy/.vscode/settings.json ]",
			},
			"worktrees": {
				"commit .husky/pre-commit 1; git config core.hooksPath .husky/_",
				[]string{"git worktree add -q wt; git worktree add -q gone; git worktree remove gone", "cd wt; commit b 1; git switch -q topic", "git worktree move wt moved; git worktree add -q old topic~0", "git worktree remove old"},
				`[ "$(git -C moved rev-parse --abbrev-ref @{u})" = origin/topic ]; git cat-file -e wt:b; [ ! -e old ]`,
			},
			"submodule update": {
				addLibrary + "(cd lib; commit code 2)", []string{"git submodule update -q"}, `[ -z "$(git status -s)" ]`,
			},
			"submodule init": {
				addLibrary + "git submodule deinit -q lib; rm -rf .git/modules", []string{"git submodule update -q --init", "cd lib; commit code 2"}, `[ "$(git status -s)" = " M lib" ]`,
			},
			"recursive clone": {
				addLibrary, []string{"git clone -q --recurse-submodules . copy; mv copy moved"}, "git -C moved/lib diff --quiet HEAD",
			},
			"maintenance": {
				twoCommits, []string{"git gc -q --aggressive --prune=now; git repack -qadb --write-midx; git commit-graph write --split; git update-server-info; git fsck; git maintenance run --task=loose-objects"}, "git fsck",
			},
		} {
			t.Run(name, func(t *testing.T) {
				r := newGitFixture(t, prelude, c.setUp)
				for _, script := range c.scripts {
					r.runInside(script)
				}
				r.runOnHost(c.check)
			})
		}
	})
}

func TestAnotherToolsDirectoryIsOpenedByName(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newGitFixture(t, "", "mkdir .git/tool")
	requireFailure(t, r.newCommand("touch .git/tool/state"))
	r.withRules(srtexec.Filesystem{AllowWrite: []string{".git/tool"}}).runInside("touch .git/tool/state")
}

func TestPresetGitTracksAndDeletesInALinkedWorktree(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newGitFixture(t, "", "git worktree add -q ../linked; [ ! -e .git/packed-refs ]")
	linked := r.withConfig(srtexec.Config{Dir: r.dir + "/../linked", Presets: []srtexec.Preset{srtexec.PresetGit, srtexec.PresetWorkDir}})
	linked.dir += "/../linked"
	requireSuccess(t, linked.newShell("git switch -q topic && git branch -qd linked && ! git config core.pager run"))
	assert.Equal(t, "origin\n", r.runOnHost("git config branch.topic.remote; ! git rev-parse -q --verify linked"))
}
