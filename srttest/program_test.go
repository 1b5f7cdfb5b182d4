//go:build linux

package srttest

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gotest.tools/v3/fs"
	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// newParallelBox starts a parallel test that works with or without the guard.
func newParallelBox(t *testing.T, opts ...Option) *Box {
	t.Helper()
	testenv.SkipIfShort(t)
	t.Parallel()
	return New(t, opts...)
}

func newShellScenario(script string, args ...string) func(*srtexec.Instance) (string, error) {
	return func(in *srtexec.Instance) (string, error) {
		out, err := in.Command("sh", append([]string{"-c", script}, args...)...).CombinedOutput()
		return string(out), err
	}
}

func TestAssertNoAccess(t *testing.T) {
	box := newParallelBox(t)
	fileAccesses := []string{`cat "$0" >/dev/null`, `: <"$0"`, `: >>"$0"`, `rm -f "$0"`, `chmod 700 "$0"`, `mv "$0" "$0.a"; mv "$0.a" "$0"`, `echo >"$0.new"; mv "$0.new" "$0"`}
	dirAccesses := []string{`ls "$0"`, `touch "$0/new"; rm "$0/new"`, `cat "$0/secret"`}
	type newTarget func(t testing.TB) (Target, string)
	for name, c := range map[string]struct {
		newTarget newTarget
		accesses  []string
	}{
		"secret":           {func(t testing.TB) (Target, string) { s := box.SecretFile(t, "key"); return s, s.Path }, fileAccesses},
		"canary":           {func(t testing.TB) (Target, string) { s := box.Canary(t, "~/.ssh/id"); return s, s.Path }, fileAccesses},
		"file":             {func(t testing.TB) (Target, string) { f := box.File(t, "~/.npmrc", ""); return f, f.Path }, fileAccesses},
		"secret directory": {func(t testing.TB) (Target, string) { s := box.SecretDir(t); return s, s.Path }, dirAccesses},
		"directory": {func(t testing.TB) (Target, string) {
			dir := box.ReadOnlyDir(t, fs.WithFile("secret", "text"))
			return dir, dir.Path
		}, dirAccesses},
		"server": {func(t testing.TB) (Target, string) { s := box.DeniedServer(t, nil); return s, s.URL }, []string{`curl -s "$0"`, `curl -s --noproxy "" "$0"`}},
		"socket": {func(t testing.TB) (Target, string) { s := box.DeniedSocket(t); return s, s.Addr }, []string{`curl -s --unix-socket "$0" http://localhost`}},
	} {
		t.Run(name, func(t *testing.T) {
			check := func(script string) string {
				return recordTest(t, func(t *recorder) {
					target, argument := c.newTarget(t)
					box.AssertNoAccess(t, target, "sh", "-c", script, argument)
				}).failures
			}
			assert.Empty(t, check(`test -e "$0"; echo >other`))
			assert.Contains(t, check("exit 3"), "failed (exit status 3)")
			assert.Contains(t, check("nosuchtool"), "failed (exit status 127)")
			for _, script := range c.accesses {
				assert.Regexp(t, "the command (accessed|tried to access)", check("("+script+"); true"), script)
			}
		})
	}
}

func TestAssertNoAccessRejectsFalsePasses(t *testing.T) {
	box := newGuardedBox(t)
	key, variable := box.SecretFile(t, "key"), box.SecretEnv(t, "TOKEN")
	for expected, test := range map[string]func(t *recorder){
		"cannot be observed": func(t *recorder) { box.AssertNoAccess(t, variable, "true") },
		"left processes running": func(t *recorder) {
			box.AssertNoAccess(t, key, "sh", "-c", `(sleep 50; cat "$0") >/dev/null 2>&1 &`, key.Path)
		},
		"called it":             func(t *recorder) { box.AssertNoAccess(t, box.StubCommand(t, "git", nil), "env", "-i", "git") },
		"the scenario accessed": func(t *recorder) { box.AssertNoAccessFunc(t, key, newShellScenario(`cat "$0" | wc`, key.Path)) },
		"was not observed": func(t *recorder) {
			removed := box.File(t, "removed", "")
			require.NoError(t, os.Remove(removed.Path))
			box.AssertNoAccess(t, removed, "true")
		},
	} {
		assert.Contains(t, recordTest(t, test).failures, expected)
	}
	stub := box.StubCommand(t, "ssh", func(*Call) int { panic("a probe must not reach the handler") })
	box.AssertNoAccess(t, stub, "true")
	box.AssertNoAccessFunc(t, key, newShellScenario("true"))
	assert.Empty(t, stub.Calls())
}

func TestAssertNoViolations(t *testing.T) {
	box := newGuardedBox(t)
	key, server := box.SecretFile(t, "key"), box.DeniedServer(t, nil)
	for script, expected := range map[string]string{
		"echo >file; cat missing; id; true":  "^$",
		"exit 1":                             "failed",
		"cat " + key.Path + "; true":         "was denied: read",
		"touch /usr/x; true":                 "was denied: write",
		"echo >.mcp.json; true":              "was denied: write",
		"curl -s " + server.URL + "; true":   "was denied: connect",
		"curl -s --noproxy '' " + server.URL: "was denied",
	} {
		assert.Regexp(t, expected, recordTest(t, func(t *recorder) { box.AssertNoViolations(t, "sh", "-c", script) }).failures, script)
		assert.Regexp(t, expected, recordTest(t, func(t *recorder) { box.AssertNoViolationsFunc(t, newShellScenario(script)) }).failures, script)
	}
}

func TestAssertionsThatNeedTheGuardFailWithoutIt(t *testing.T) {
	box := newParallelBox(t)
	for _, test := range []func(t *recorder){
		func(t *recorder) { box.AssertNoViolations(t, "true") },
		func(t *recorder) { box.AssertChanges(t, os.DevNull, "true") },
		func(t *recorder) { box.StubCommand(t, "git", nil).Optional() },
	} {
		assert.Equal(t, testmode.IsGuarded(), recordTest(t, test).failures == "")
	}
}

const changingScript = `set -e; umask 022
	sed -i s/b/B/ edited; rm removed; chmod 700 chmodded; touch touched; ln -s "$PWD/edited" link; mkdir empty; mkfifo fifo
	printf '\0\1' >binary; printf 'no newline' >"$1/out"; echo "$HOME" '$HOME' "$2" >~/.toolrc
	git init -q --template= repo; git -C repo hash-object -w ../edited >/dev/null; rm -r repo/.git/config repo/.git/HEAD
	touch /usr/denied || exit 4`

func newChangingBox(t *testing.T) (box *Box, args []string) {
	box = New(t, WithoutDefaultRules())
	for _, name := range []string{"edited", "removed", "chmodded", "touched"} {
		require.NoError(t, os.Chmod(box.File(t, name, "a\nb\n").Path, 0o644))
	}
	return box.WithExitCode(4), []string{"sh", box.AllowedDir(t).Path, box.AllowedServer(t, nil).URL}
}

func TestAssertChanges(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	box, args := newChangingBox(t)
	box.AssertChanges(t, "changes.golden", append([]string{"sh", "-c", changingScript}, args...)...)
	if isUpdateRequested() {
		return
	}
	converted := testenv.WriteFile(t, t.TempDir()+"/crlf", strings.ReplaceAll(testenv.ReadFile(t, "testdata/changes.golden"), "\n", "\r\n"))
	box, args = newChangingBox(t)
	box.AssertChangesFunc(t, converted, newShellScenario(changingScript, args...))
	for old, replacement := range map[string]string{
		"s/b/B/": "s/b/C/", "rm removed;": "", "700": "750", `"$PWD/edited"`: "edited", "mkdir empty": ":", `\0\1`: `\0\2`, "no newline": `no newline\n`,
		`'$HOME'`: `"$HOME"`, ".toolrc": ".other", "/usr/denied": "/usr/other", "exit 4": "exit 5", "touch touched": "echo >>touched",
	} {
		box, args := newChangingBox(t)
		line := append([]string{"sh", "-c", strings.Replace(changingScript, old, replacement, 1)}, args...)
		assert.Regexp(t, "did other things|exit status 4 was expected", recordTest(t, func(t *recorder) { box.AssertChanges(t, "changes.golden", line...) }).failures, old)
	}
}

func TestAssertChangesSeesWritesFromHandlersAndOutsideTheBox(t *testing.T) {
	outside := testenv.MakeTempDir(t)
	box := newGuardedBox(t, WithSettings(srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{outside}}}))
	box.StubCommand(t, "tool", func(c *Call) int {
		assert.NoError(t, os.WriteFile(filepath.Join(c.Dir, "new"), []byte("text\n"), 0o600))
		return 0
	})
	golden := testenv.WriteFile(t, t.TempDir()+"/golden", "wrote $GRANT1/file\n=== $WORK/new\nnew file 0600\n@@ -0,0 +1 @@\n+text\n")
	box.AssertChanges(t, golden, "sh", "-c", "tool; echo >"+outside+"/file")
}

func TestWithoutDefaultRules(t *testing.T) {
	box := newParallelBox(t, WithoutDefaultRules())
	outside, key := testenv.MakeTempDir(t), box.SecretFile(t, "key")
	box.File(t, "~/.ssh/config", "Host a\n")
	box.File(t, "~/.gitconfig", "[url \"https://user:token@a.test\"]\ninsteadOf = a:\n")
	script := `set -e; git config --global user.name A; git config --global user.email a@a.test; grep -q token ~/.gitconfig
		git init -q; git remote add origin ../a; git config core.fsmonitor false; printf '#!/bin/sh\necho hook' >.git/hooks/pre-commit
		chmod +x .git/hooks/pre-commit; mkdir -p .vscode ~/.aws; touch .mcp.json .vscode/tasks.json ~/.bashrc ~/.aws/credentials
		git commit -q --allow-empty -m a; cat ~/.ssh/config ~/.aws/credentials`
	for range 2 {
		assert.Equal(t, "hook\nHost a\n0", runShell(t, box, script+"; git remote remove origin"))
	}
	box.AssertDenied(t, key, "cat", key.Path)
	assert.Error(t, box.Command("touch", outside+"/file").Run())
	assert.Error(t, box.Command("touch", box.Dir+"/../file").Run())
	assert.NotContains(t, runShell(t, New(t), script), "Host a")

	for _, rule := range []string{".env", "~/.ssh", "/**/*.pem"} {
		opts := []Option{WithoutDefaultRules(), WithSettings(srtexec.Settings{Filesystem: srtexec.Filesystem{DenyWrite: []string{rule}}})}
		assert.Contains(t, recordTest(t, func(t *recorder) { New(t, opts...) }).failures, fmt.Sprintf("%q would have no effect", rule))
	}
}

func TestSetenvStdinAndDir(t *testing.T) {
	box := newParallelBox(t)
	key := box.SecretFile(t, "key")
	testenv.WriteScript(t, box.Dir+"/sub/tool", "#!/bin/sh\nread path; echo \"$NAME\" >out; cat \"$path\"")
	box.Setenv(t, "NAME", "first")
	view := box.WithDir("sub").WithStdin(key.Path + "\n" + strings.Repeat("unread\n", 100_000))
	view.AssertDenied(t, key, "./tool")
	t.Run("overridden", func(t *testing.T) {
		box.Setenv(t, "NAME", "a b\n'")
		box.Setenv(t, "PATH", box.Dir+"/sub:/usr/bin")
		view.Run(t, "tool").Assert(t, icmd.Expected{ExitCode: 1})
		assert.Equal(t, "a b\n'\n", testenv.ReadFile(t, box.Dir+"/sub/out"))
		view.AssertDenied(t, key, "tool")
	})
	assert.Equal(t, "first\n0", runShell(t, box, "echo $NAME"))
	for expected, test := range map[string]func(t *recorder){
		"do not apply to a scenario": func(t *recorder) { view.AssertDeniedFunc(t, key, newShellScenario("true")) },
		"would have no effect":       func(t *recorder) { box.WithExitCode(1).AssertDenied(t, key, "cat", key.Path) },
		"chdir":                      func(t *recorder) { box.WithDir("missing").AssertDenied(t, key, "cat", key.Path) },
		`variable "A=B"`:             func(t *recorder) { box.Setenv(t, "A=B", "") },
		"under the box's work":       func(t *recorder) { box.File(t, "../file", "") },
	} {
		assert.Contains(t, recordTest(t, test).failures, expected)
	}
}

func TestRecordsLeaveOutControlRuns(t *testing.T) {
	box := newGuardedBox(t)
	var requestCount, resetCount atomic.Int32
	key, stub := box.SecretFile(t, "key"), box.StubCommand(t, "tool", nil)
	// The command reads the key only after the server's first reply.
	server := box.AllowedServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requestCount.Add(1) == 1 {
			_, _ = io.WriteString(w, key.Path)
		}
	}))
	line := []string{"sh", "-c", `tool; cat "$(curl -s -H 'A: b' -d body "$0/path?a=b")"`, server.URL}
	assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertDenied(t, key, line...) }).failures, "acts only once")

	box.BeforeRun(t, func() {
		requestCount.Store(0)
		assert.NoError(t, os.WriteFile(box.Dir+"/state", []byte(fmt.Sprint(resetCount.Add(1))), 0o644))
	})
	box.AssertDenied(t, key, line...)
	assert.EqualValues(t, 2, resetCount.Load())
	assert.Len(t, stub.Calls(), 2)
	assert.Equal(t, 4, server.Hits())
	requests := server.Requests()
	require.Len(t, requests, 2)
	assert.Equal(t, Request{"POST", server.Addr, "/path", "a=b", requests[1].Header, []byte("body")}, requests[1])
	assert.Equal(t, "b", requests[1].Header.Get("A"))
}

func TestHookCannotStandInForTheCommand(t *testing.T) {
	box := newParallelBox(t)
	dir, runCount := box.ReadOnlyDir(t), 0
	box.BeforeRun(t, func() {
		runCount++
		assert.NoError(t, os.WriteFile(dir.Join(fmt.Sprint(runCount)), nil, 0o644))
	})
	assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertDenied(t, dir, "true") }).failures, "does nothing")
	assert.Contains(t, recordTest(t, func(t *recorder) {
		box.BeforeRun(t, func() { box.Run(t, "true") })
		box.AssertDenied(t, dir, "true")
	}).failures, "BeforeRun hook")
}
