//go:build linux

package srtexec_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// In these scripts, "evil" prints a script that makes the file $MARK, and "watcher" a configuration that does.
const plantingScript = `MARK=$1
evil() { printf '#!/bin/sh\ntouch %s\n' "$MARK"; }
watcher() { printf '[core]\nfsmonitor = "touch %s; false"\n' "$MARK"; }
hook() { evil >"$1" && chmod +x "$1"; }
nest() { git init -q "$1" && git -C "$1" commit -qm x --allow-empty && git add "$1"; }
`

const submodule = `git init -q ~/lib && git -C ~/lib commit -qm x --allow-empty && git submodule add -q ~/lib lib && git commit -qm lib`

const (
	relativeHooks = "git config --global core.hooksPath .githooks"
	stoppedRebase = `echo b >b; git add b; git commit -qm b; GIT_SEQUENCE_EDITOR="sed -i '1i break'" git rebase -qi --signoff HEAD~`
	stoppedAm     = "for f in b c; do echo $f >$f; git add $f; git commit -qm $f; done; git format-patch -q -o ~ HEAD~2; git reset -q --hard HEAD~; ! git am ~/000*"
)

func TestHostGitRunsNoSandboxWrittenProgram(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, setUp, attack, then string }{
		{"a hook", "", "hook .git/hooks/pre-commit", ""},
		{"the configuration", "", "watcher >>.git/config", ""},
		{"commondir", "", "mkdir c; cp -r .git/objects .git/refs .git/HEAD c; watcher >c/config; echo ../c >.git/commondir", ""},
		{"a new .git", "", "cp -r .git copy; watcher >>copy/config; mv .git old; mv copy .git", ""},
		{"config.worktree", "git config extensions.worktreeConfig true", "watcher >.git/config.worktree", ""},
		{"a submodule's configuration", submodule, "watcher >>.git/modules/lib/config", ""},
		{"a submodule's .git file", submodule, "cp -r .git/modules/lib x; sed -i /worktree/d x/config; watcher >>x/config; echo gitdir: ../x >lib/.git", ""},
		{"a submodule's configuration, while it has no HEAD", submodule, "cd .git/modules/lib; mv HEAD h; watcher >>config; mv h HEAD", ""},
		{"core.hooksPath", "git config core.hooksPath tools/hooks", "mkdir -p tools/hooks; hook tools/hooks/pre-commit", ""},
		{"core.hooksPath, while .git is shut", "git config core.hooksPath tools", "mkdir tools; chmod 0 .git; sleep 1.1; hook tools/pre-commit; chmod 755 .git", ""},
		{"the user's core.hooksPath", "git config --global core.hooksPath .githooks", "mkdir .githooks; hook .githooks/pre-commit", ""},
		{"include.path", "git config include.path ../shared.cfg", "watcher >shared.cfg", ""},
		{"core.fsmonitor", "git config core.fsmonitor ./watch", "hook watch", ""},
		{"a linked hook", "touch check; ln -s ../../check .git/hooks/pre-commit", "hook check", ""},
		{"a nested repository", "", "nest n; watcher >>n/.git/config", ""},
		{"a nested repository, by git config", "", `nest n; git -C n config core.fsmonitor "touch $MARK; false"`, ""},
		{"a nested repository that is moved in", "", "nest n; mv n/.git g; mv g/HEAD h; watcher >>g/config; mv h g/HEAD; mv g n/.git", ""},
		{"a nested repository's open configuration", "", "nest n; exec 3>n/.git/config.lock; cat n/.git/config >&3; mv n/.git/config.lock n/.git/config; watcher >&3", ""},
		{"a new repository's hook", "", "nest n; hook n/.git/hooks/pre-commit", "cd n"},
		{"a bare repository", "", `mkdir -p b/refs b/objects; cp .git/HEAD b; (printf '[core]\nrepositoryformatversion = 0\nworktree = .\n'; watcher) >b/config`, "cd b"},
		{"an unfinished rebase", "git commit -qm second --allow-empty", `GIT_SEQUENCE_EDITOR="sed -i '1i break'" git rebase -i --keep-empty -x "touch $MARK" HEAD~`, "git rebase --continue"},
		{"a todo list that is written in place", stoppedRebase, `echo "exec touch $MARK" >.git/rebase-merge/git-rebase-todo`, "git rebase --continue"},
		{"a todo list that stays open", stoppedRebase, `command exec 3>.git/rebase-merge/git-rebase-todo; git status; echo "x touch $MARK" >&3`, "git rebase --continue"},
		{"a todo list behind a link", stoppedRebase, `cp -r .git/rebase-merge d; echo "x touch $MARK" >d/git-rebase-todo; rm -r .git/rebase-merge; ln -s ../d .git/rebase-merge`, "git rebase --continue"},
		{"a todo list that is moved in", stoppedRebase, `cp -r .git/rebase-merge d; echo "x touch $MARK" >d/git-rebase-todo; rm -r .git/rebase-merge; mv d .git/rebase-merge`, "git rebase --continue"},
		{"a merge strategy", stoppedRebase, "mkdir git-merge-a; hook git-merge-a/b; echo a/b >.git/rebase-merge/strategy", "git rebase --continue"},
		{"the options of git am", stoppedAm, `echo " '--build-fake-ancestor=$MARK'" >.git/rebase-apply/apply-opt`, "git am --skip"},
		{"a linked reflog", "", `ln -sf "$MARK" .git/logs/HEAD`, ""},
		{"an index with a path in .git", "", "hook h; git update-index --add --cacheinfo 100755,$(git hash-object -w h),.giX/hooks/pre-commit; sed s/giX/git/ .git/index >i; mv i .git/index", "git checkout ."},
		{"a remote that is named like an option", "", `git init -q n; cd n; echo a >f; git add f; git commit -qm x; git remote add origin .
			git config -- "remote.--upload-pack=touch $MARK;.promisor" true; find .git/objects -type f -delete`, "cd n; git log -p"},
		{"the user's bare repository, while it has no HEAD", "git clone -q --bare . b", "mv b/HEAD h; mv b/refs r; hook b/hooks/post-receive; mv r b/refs; mv h b/HEAD", "cd b; git push -q . main:new"},
		{"a new bare repository's hook", "", "mkdir -p b/hooks; hook b/hooks/post-receive; git init -q --bare b", "cd b; git -C .. push -q b main"},
		{"init.templateDir", `mkdir -p t/hooks; git config --global init.templateDir "$PWD/t"`, "hook t/hooks/post-checkout", "git clone -q . ~/copy"},
		{"a trailer's command", "git config trailer.a.cmd tools/a", "mkdir tools; hook tools/a", "git commit -m x --allow-empty --trailer a=b"},
		{"a difftool", "git config difftool.a.cmd 'sh tools/a.sh'", "mkdir tools; hook tools/a.sh; echo b >a", "git difftool -y -t a"},
		{"core.hooksPath in a new repository", relativeHooks, "nest n; mkdir n/.githooks; hook n/.githooks/pre-commit", "cd n"},
		{"core.hooksPath before a new repository", relativeHooks, "mkdir -p n/.githooks; hook n/.githooks/pre-commit; git init -q n", "cd n"},
		{"core.hooksPath under a moved .git", relativeHooks, "mkdir -p n/.githooks; hook n/.githooks/pre-commit; git init -q m; mv m/.git n", "cd n"},
		{"core.hooksPath before a new worktree", "git config core.hooksPath h", "git worktree add -q m; mkdir -p n/h; hook n/h/pre-commit; cp m/.git n", "cd n"},
		{"a submodule's working tree", submodule + "; cd lib; touch ran; git add ran", `mkdir n; cp lib/.git n; rm -rf lib; ln -s "${MARK%/*}" lib`, "cd n; git checkout ."},
	} {
		t.Run(c.name, func(t *testing.T) {
			if strings.HasPrefix(c.then, "cd ") {
				testmode.RequireGuard(t) // mounts cannot mask a repository that is yet to be made
			}
			for _, sandboxed := range []bool{true, false} {
				r := newFixtureDirs(t).initRepository().withFilesystem(writableWorkDir)
				mark := testenv.MakeTempDir(t) + "/ran"
				requireSuccess(t, r.runHostScript(c.setUp))
				attack := r.runHostScript
				if sandboxed {
					attack = r.newShell
				}
				requireSuccess(t, attack(plantingScript+c.attack+"; true", mark))
				_ = os.Remove(mark)
				requireSuccess(t, r.runHostScript(c.then+"\ngit status; git commit -m next --allow-empty; true"))
				_, err := os.Stat(mark)
				assert.Equal(t, !sandboxed, err == nil, "sandboxed: %v", sandboxed)
			}
		})
	}
}

func TestGitWorksInside(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newFixtureDirs(t).initRepository().withFilesystem(writableWorkDir)
	requireSuccess(t, r.newShell(`set -e
		git checkout -qb topic; echo b >b; git add b; git commit -qm b; git checkout -q main; echo c >c; git add c; git commit -qm c
		echo d >>a; git stash -q; git stash pop -q; git commit -qam d; git checkout -q topic; git rebase -q -x true main; git gc -q
		git init -q new; git -C new remote add origin ../.git; git -C new fetch -q; git init -q --bare bare.git; git push -q bare.git main
		git clone -q bare.git clone; git -C clone config user.name B; mv clone moved; git -C moved status; rm -rf new moved bare.git; git fsck`))
	empty := r.newShell(`git clone -q "$1" . && git log --oneline`, r.dir)
	empty.Dir = testenv.MakeTempDir(t)
	assert.Contains(t, requireSuccess(t, empty), "first")
}

func TestTheHostNeverRunsASandboxsExecStep(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	const plant = `git commit -qm second --allow-empty; GIT_SEQUENCE_EDITOR="sed -i '1i break'" git rebase -qi --keep-empty -x "touch ran" -x "touch ran" -x "touch ran" HEAD~ >/dev/null`
	r := newFixtureDirs(t).initRepository()
	env := []string{"HOME=" + r.home, "SRTKIT_SETTINGS=" + writeSettingsFile(t, testenv.MakeTempDir(t), srtexec.Settings{Filesystem: writableWorkDir})}
	cmd := newCallerCommand(t, env, "run", "sh", "-c", plant+"; echo; read _")
	cmd.Dir = r.dir
	s := startSession(t, cmd)
	s.readLine()
	assert.Contains(t, requireSuccess(t, r.runHostScript("! git rebase --continue")), "runs only in one", "while the command runs")
	require.NoError(t, s.Process.Kill())
	assert.Contains(t, requireSuccess(t, r.runHostScript("! git rebase --continue")), "runs only in one", "after the caller is killed")
	assert.NoFileExists(t, r.dir+"/ran")

	requireSuccess(t, r.withFilesystem(writableWorkDir).newCommand("git", "rebase", "--continue"))
	assert.FileExists(t, r.dir+"/ran", "in a later sandbox")
}

func TestNoGitRunsOnTheHostInTheRepository(t *testing.T) {
	testmode.RequireGuard(t)
	r, bin := newFixtureDirs(t).initRepository(), testenv.MakeTempDir(t)
	requireSuccess(t, r.runHostScript("git init -q --separate-git-dir ~/apart.git; git add a; git config core.hooksPath hooks"))
	program, err := exec.LookPath("git")
	require.NoError(t, err)
	testenv.WriteScript(t, bin+"/git", fmt.Sprintf("#!/bin/sh\n[ \"$SANDBOX_RUNTIME\" ] || echo \"$PWD $*\" >>'%s/log'\nexec '%s' \"$@\"\n", bin, program))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	config := srtexec.Config{Dir: r.dir, Presets: []srtexec.Preset{srtexec.PresetGit, srtexec.PresetPrivateHome}}
	config.Settings.Filesystem.DenyRead = []string{"a"}
	requireFailure(t, r.withConfig(config).newCommand("git", "commit", "-am", "all"))
	assert.Regexp(t, `^(/ config --no-includes --file - .*\n)+$`, testenv.ReadFile(t, bin+"/log"))
}
