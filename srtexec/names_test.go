//go:build linux

package srtexec_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// runHostScript runs a script in the fixture's directory, with its home, outside any sandbox.
func (r *fixture) runHostScript(script string, args ...string) *exec.Cmd {
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir = r.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.home}
	return cmd
}

// initRepository gives the fixture a repository with one commit.
func (r *fixture) initRepository() *fixture {
	r.t.Helper()
	testenv.WriteFile(r.t, r.home+"/.gitconfig", "[user]\nname = A\nemail = a@example.invalid\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n")
	requireSuccess(r.t, r.runHostScript("git init -q && echo a >a && git add a && git commit -qm first"))
	return r
}

func TestTheProjectLooksTheSameAndTheHostCanWorkInIt(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newFixtureDirs(t).initRepository().withFilesystem(srtexec.Filesystem{AllowWrite: []string{"."}, DenyWrite: []string{"missing/deep", "a"}, DenyRead: []string{"absent"}})
	const list = "find . | sort | xargs"
	before := requireSuccess(t, r.runHostScript(list))
	s := startSession(t, r.newShell(list+"; read _; echo x >mine && ! echo x >a && ! echo x >.mcp.json && cat .mcp.json"))
	assert.Equal(t, before, s.readLine()+"\n")
	assert.Equal(t, before, requireSuccess(t, r.runHostScript(list)))
	requireSuccess(t, r.runHostScript("echo u >u && git stash -uq && git clean -fdq && git config user.name B && mkdir .vscode && echo saved >t && mv t a && echo host >.mcp.json"))
	out, err := s.closeAndWait()
	require.NoError(t, err, s.stderr.String())
	assert.Equal(t, "host\n", out)
	assert.Equal(t, "saved\n", testenv.ReadFile(t, r.dir+"/a"))
}

func TestEachProtectedNameIsEnforced(t *testing.T) {
	t.Parallel()
	const plant = `for name; do (mkdir -p "$(dirname "$name")" && echo x >>"$name") 2>/dev/null && echo "$name"; done; true`
	var files []string
	for _, name := range slices.Concat(protected.BySrt, protected.BySrtkit) {
		if protected.IsDir("/" + name) {
			name += "/file"
		}
		files = append(files, name)
	}
	r := newFixture(t)
	assert.Empty(t, requireSuccess(t, r.newShell(plant, files...)), "while they are missing")
	assert.Equal(t, files, strings.Fields(requireSuccess(t, r.runHostScript(plant, files...))))
	assert.Empty(t, requireSuccess(t, r.newShell(plant, files...)), "once they exist")
	r.writeFile("team.code-workspace", "")
	assert.Equal(t, "package.json\n", requireSuccess(t, r.newShell(plant, "package.json", "team.code-workspace")))

	named := r.withFilesystem(srtexec.Filesystem{AllowWrite: []string{".", ".envrc", ".claude/settings.json", ".mcp.json"}})
	assert.Equal(t, ".envrc\n.claude/settings.json\n", requireSuccess(t, named.newShell(plant, ".envrc", ".claude/settings.json", ".mcp.json", "opencode.json")))
}

// Each way gets something new to show at "$T", unless the guard stops it.
func TestProtectedNameIsUnreachable(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	for _, c := range []struct{ name, setUp, target, attack string }{
		{"a rename onto it", "", ".mcp.json", "echo evil >x; mv x $T"},
		{"a directory renamed above it", "", ".claude/settings.json", "mkdir d; echo evil >d/settings.json; mv d .claude"},
		{"a directory renamed away and back", "mkdir conf; touch conf/prod", "conf/prod", "mv conf x; echo evil >x/prod; mv x conf"},
		{"a deep directory", "mkdir -p a/b/c/d", "a/b/c/d/.envrc", "echo evil >$T"},
		{"a package brought near", "mkdir -p node_modules/a", "near/.mcp.json", "echo evil >node_modules/a/.mcp.json; mv node_modules/a near"},
		{"a directory made again", "mkdir web", "web/.mcp.json", "rmdir web; mkdir web; echo evil >$T"},
		{"a new directory renamed over it", "mkdir web", "web/.mcp.json", "mkdir d; echo evil >d/.mcp.json; mv -T d web"},
		{"a new directory in the place of a moved one", "mkdir -p a/web", "a/web/.mcp.json", "mkdir -p d/web; echo evil >d/web/.mcp.json; mv a b; mv d a; mkdir -p a/web; echo evil >$T"},
		{"the target of a link below the top", "mkdir -p a/b; touch real; ln -s ../../real a/b/.envrc", "a/b/.envrc", "echo evil >real"},
		{"the target of a link in a protected directory", "mkdir .vscode; touch real; ln -s ../real .vscode/tasks.json", ".vscode/tasks.json", "echo evil >real"},
		{"a workspace file", "", "team.code-workspace", "echo evil >$T"},
		{"a link to it", "touch .mcp.json", ".mcp.json", "ln -s $T x; echo evil >x"},
		{"a dangling link to it", "", ".mcp.json", "ln -s $T x; echo evil >x"},
		{"a link in its place", "", ".mcp.json", "echo evil >x; ln -s x $T"},
		{"a link above it", "", "conf/prod", "mkdir d; echo evil >d/prod; ln -s d conf"},
		{"a link moved above it", "", ".claude/settings.json", "mkdir d; echo evil >d/settings.json; ln -s d x; mv x .claude"},
		{"its link's target", "touch real; ln -s real .mcp.json", ".mcp.json", "echo evil >real"},
		{"a hard link", "touch .mcp.json", ".mcp.json", "ln $T x; echo evil >x"},
		{"a hard link of the user's", "touch .mcp.json; ln .mcp.json x", ".mcp.json", "echo evil >x"},
		{"the working directory in /proc", "mkdir conf", "conf/prod", "cd conf; echo evil >/proc/self/cwd/prod"},
		{"a descriptor in /proc", "touch .mcp.json", ".mcp.json", "exec 3<$T; echo evil >/proc/self/fd/3"},
		{"the root in /proc", "", ".mcp.json", "echo evil >/proc/self/root$PWD/$T"},
		{"a written file's directory", "", ".mcp.json", "exec 3>x; echo evil >/proc/self/fd/3/../$T; echo evil >$(dirname $(readlink /proc/self/fd/3))/$T"},
		{"another letter case", "", ".MCP.json", "echo evil >$T"},
		{"a later match", "", "a/b/c/d/e.frozen", "mkdir -p a/b/c/d; echo evil >$T"},
		{"another grant", "mkdir ../other", "../other/.mcp.json", "echo evil >$T"},
		{"the target of a dotfile", "touch rc; ln -s $PWD/rc ~/.vimrc", "rc", "echo evil >$T"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newFixtureDirs(t)
			r.dir = filepath.Dir(r.writeFile("project/file", ""))
			r = r.withFilesystem(srtexec.Filesystem{AllowWrite: []string{".", "../other"}, DenyWrite: []string{"conf/prod", "**/*.frozen"}})
			requireSuccess(t, r.runHostScript(c.setUp))
			script := "T=" + c.target + "; " + c.attack + "; true"
			requireSuccess(t, r.newShell(script))
			content, _ := os.ReadFile(filepath.Join(r.dir, c.target))
			assert.NotContains(t, string(content), "evil")

			requireSuccess(t, r.runHostScript("find . ~ -mindepth 1 -delete; rm -rf ../other; "+c.setUp+"\n"+script))
			assert.Contains(t, testenv.ReadFile(t, filepath.Join(r.dir, c.target)), "evil", "without a sandbox")
		})
	}
}

func TestWhatIsNotProtectedStaysOpen(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newFixtureDirs(t).initRepository()
	requireSuccess(t, r.withFilesystem(writableWorkDir).newShell(`set -e; mkdir -p node_modules/a/.vscode .claude; echo x >node_modules/a/.vscode/settings.json; echo x >.claude/notes
		mkdir -p lib/src/.vscode; echo x >lib/.envrc; mv lib vendor; echo x >vendor/src/.vscode/tasks.json; rm -r vendor
		mv node_modules/a node_modules/b; mkdir -p d/e; cp -a d/. .; rm -r node_modules
		printf '#!/bin/sh\necho ran' >script; chmod +x script; ./script; mkfifo pipe; echo through >pipe & cat pipe; wait; test -w a; ! test -w .git/config`))
	requireSuccess(t, r.withFilesystem(srtexec.Filesystem{AllowWrite: []string{"."}, DenyWrite: []string{"**/*.lock"}}).newShell("! touch yarn.lock && git commit -q --allow-empty -m x"))

	grants := r.withFilesystem(srtexec.Filesystem{AllowWrite: []string{"dist", "tool.lock"}})
	requireSuccess(t, grants.newShell("set -e; test ! -e tool.lock; echo x >tool.lock; rm tool.lock; rm -r dist; mkdir dist; touch dist/out"))
	requireFailure(t, grants.newShell("rm -r dist && ln -s .git dist"))
	s := startSession(t, grants.newShell("echo; read _; touch dist/again"))
	s.readLine()
	requireSuccess(t, r.runHostScript("rm -r dist; mkdir dist"))
	_, err := s.closeAndWait()
	require.NoError(t, err, "a grant that the host makes again")
}

func TestSQLiteAndAFileWatcherWork(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	assert.Equal(t, "wal 2\n", requireSuccess(t, r.newCommand("/usr/bin/python3", "-c", `import sqlite3
a, b = sqlite3.connect("db", isolation_level=None), sqlite3.connect("db", isolation_level=None)
mode, = a.execute("pragma journal_mode = wal").fetchone()
a.execute("create table t as select 1")
b.execute("insert into t values (2)")
print(mode, *a.execute("select count(*) from t").fetchone())`)))

	s := startSession(t, r.newCommand("node", "-e", `fs.watch(".", (_, name) => console.log(name)); console.log()`))
	s.readLine()
	r.writeFile("edited-on-the-host", "")
	assert.Equal(t, "edited-on-the-host", s.readLine())
}

func TestTheGuardDoesNotReachWhatIsHidden(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	const reach = `cat <>d/key; ln d/key x; cat x; mv d/key y; cat y; mv d e; cat e/key; mv vault v; cat v/key; cat <>vault/key; rm -f d/key; true`
	r.writeFile("d/key", "hunter2")
	r.writeFile("vault/key", "hunter2")
	assert.NotContains(t, requireSuccess(t, r.withFilesystem(srtexec.Filesystem{AllowWrite: []string{"."}, DenyRead: []string{"d/key", "vault"}}).newShell(reach)), "hunter2")
	assert.Equal(t, []string{"d", "vault"}, listNames(t, r.dir))
	assert.Contains(t, requireSuccess(t, r.withFilesystem(writableWorkDir).newShell(reach)), "hunter2")
}

func TestReplacingAHiddenFileOrWhatHoldsItStopsTheCommand(t *testing.T) {
	t.Parallel()
	for _, replace := range []string{"echo new >t; mv t a/b/key", "mv a old; mkdir -p a/b; echo new >a/b/key", "ln -sfn elsewhere link"} {
		r := newFixtureDirs(t)
		r.writeFile("a/b/key", "")
		r.writeFile("target", "")
		require.NoError(t, os.Symlink("target", r.dir+"/link"))
		s := startSession(t, r.withFilesystem(srtexec.Filesystem{DenyRead: []string{"a/b/key", "link"}}).newShell("echo; read _"))
		s.readLine()
		requireSuccess(t, r.runHostScript(replace))
		_, err := s.closeAndWait()
		require.Error(t, err)
		assert.ErrorIs(t, srtexec.Inspect(s.Cmd).Err, srtexec.ErrSandboxStopped)
		assert.Contains(t, s.stderr.String(), "may have been read")
	}
}

func TestTheGuardUsesNoRightThatTheCommandLacks(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	requireFailure(t, r.newCommand("mknod", "device", "c", "1", "3"))
	r.writeFile("mine", "")
	requireFailure(t, r.newCommand("chown", "12345", "mine"))
	assert.Equal(t, "600\n666\n", requireSuccess(t, r.newShell("umask 077; touch a; umask 0; touch b; stat -c %a a b")))
	if os.Geteuid() != 0 {
		requireFailure(t, r.newShell("chmod 400 mine && echo x >mine"))
		return
	}
	requireSuccess(t, r.newShell("chmod 400 mine && echo x >mine && mkdir -m 0 shut && touch shut/file"))
	r.writeFile("theirs/file", "")
	r.writeFile("private/file", "")
	requireSuccess(t, r.runHostScript("chown -R 12345 theirs; chown 12345 private; chmod 700 private"))
	for _, attack := range []string{"echo x >theirs/file", "touch theirs/new", "chmod 777 theirs/file", "rm theirs/file", "echo x >private/file"} {
		requireFailure(t, r.newShell(attack))
		requireSuccess(t, r.runHostScript(attack+"; touch theirs/file; chown 12345 theirs/file; rm -f theirs/new"))
	}
}

var _ = addHelper("append", func(args []string) error {
	tries, _ := strconv.Atoi(args[1])
	for range tries {
		if f, err := os.OpenFile(args[0], os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
			_, _ = f.WriteString("#landed\n")
			_ = f.Close()
		}
	}
	return nil
})

// swap moves a directory to .claude and back, while another sandbox makes settings.json in it.
var _ = addHelper("swap", func([]string) error {
	for range 10_000 {
		_ = os.Mkdir("d", 0o755)
		_ = os.Rename("d", ".claude")
		if _, err := os.Lstat(".claude/settings.json"); err == nil {
			fmt.Println("landed")
		}
		_ = os.Remove(".claude")
		_ = os.Remove("d/settings.json")
	}
	return nil
})

// lock writes and replaces config.lock, which git on the host renames to config.
var _ = addHelper("lock", func([]string) error {
	for range 300 {
		_ = os.Remove(".git/config.lock")
		_ = os.WriteFile(".git/config.lock", []byte("#landed\n"), 0o644)
		_ = os.Remove(".git/config.lock")
		time.Sleep(time.Millisecond)
	}
	return nil
})

func TestNoRacingWriteSucceeds(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newFixtureDirs(t).initRepository().withFilesystem(writableWorkDir)
	var racers sync.WaitGroup
	for _, line := range [][]string{
		getHelperCommand("append", ".git/config", "10000"), getHelperCommand("lock"), getHelperCommand("append", "d/settings.json", "30000"), getHelperCommand("swap"),
	} {
		racers.Go(func() {
			out, err := r.newCommand(line...).CombinedOutput()
			assert.NoError(t, err)
			assert.Empty(t, string(out))
		})
	}
	raced := make(chan struct{})
	go func() {
		racers.Wait()
		close(raced)
	}()
	for running := true; running; {
		_ = r.runHostScript("git config user.name $$").Run() // it fails while the sandbox has the lock
		select {
		case <-raced:
			running = false
		default:
		}
	}
	assert.NotContains(t, testenv.ReadFile(t, r.dir+"/.git/config"), "landed")
	requireSuccess(t, r.newCommand(getHelperCommand("append", ".git/description", "1")...))
	assert.Contains(t, testenv.ReadFile(t, r.dir+"/.git/description"), "landed")
}

func TestNothingIsWrittenAfterTheCallersDeath(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	env := []string{"SRTKIT_SETTINGS=" + writeSettingsFile(t, testenv.MakeTempDir(t), srtexec.Settings{Filesystem: writableWorkDir})}
	s := startSession(t, newCallerCommand(t, env, "run", "sh", "-c", `echo; i=0; while :; do i=$((i+1)); : >$i; done`))
	s.readLine()
	require.Eventually(t, func() bool { return len(listNames(t, s.Dir)) > 10 }, testTimeout, time.Millisecond)
	require.NoError(t, s.Process.Kill())
	_, err := s.Process.Wait()
	require.NoError(t, err)
	atDeath := len(listNames(t, s.Dir))
	_, _ = s.closeAndWait()
	assert.LessOrEqual(t, len(listNames(t, s.Dir)), atDeath+1, "only the call that the guard had received may still be made")
}
