//go:build linux

package srttest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/internal/testutil/filelock"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// newGuardedBox starts a parallel test that needs the guard.
func newGuardedBox(t *testing.T, opts ...Option) *Box {
	t.Helper()
	testmode.RequireGuard(t)
	t.Parallel()
	return New(t, opts...)
}

// runShell returns the output of a script, followed by its exit code.
func runShell(t *testing.T, box *Box, script string) string {
	t.Helper()
	cmd := box.Command("bash", "-c", script)
	out, _ := cmd.CombinedOutput()
	require.NoError(t, srtexec.Inspect(cmd).Err)
	return fmt.Sprint(string(out), cmd.ProcessState.ExitCode())
}

func printArgs(c *Call) int {
	fmt.Fprintf(c.Stdout, "stub%q\n", c.Args)
	return 7
}

func TestStubReplacesProgramHoweverStarted(t *testing.T) {
	box := newGuardedBox(t)
	for _, name := range []string{"git", "no-such-tool"} {
		stub := box.StubCommand(t, name, printArgs)
		scripts := []string{
			"%s a ''", "/usr/bin/%s a ''", "/bin/%s a ''", `ln -sf "$(command -v %s)" link; ./link a ''`, "env -i %s a ''",
			`env -i /bin/sh -c "%s a ''"`, "cd /usr/bin; ./%s a ''", `python3 -c "import os; os.execvp('%s', ['x', 'a', ''])"`,
		}
		for _, script := range scripts {
			assert.Equal(t, "stub[\"a\" \"\"]\n7", runShell(t, box, fmt.Sprintf(script, name)), script)
		}
		box.Run(t, name+" direct").Assert(t, icmd.Expected{ExitCode: 7, Out: "direct"})
		box.WithExitCode(7).AssertAllowed(t, stub, name)
		assert.Len(t, stub.Calls(), len(scripts)+2)
	}
	assert.NoFileExists(t, "/usr/bin/no-such-tool")
}

func TestStubAtPath(t *testing.T) {
	box := newGuardedBox(t)
	outside := testenv.MakeTempDir(t)
	for _, path := range []string{box.Dir + "/bin/tool", outside + "/a:b,c/tool"} {
		testenv.WriteScript(t, path, "#!/bin/sh\ncat \"$(dirname \"$0\")/../data\"")
	}
	testenv.WriteFile(t, box.Dir+"/data", "real\n")
	testenv.WriteFile(t, outside+"/data", "real\n")
	t.Run("stubbed", func(t *testing.T) {
		for _, path := range []string{"./bin/tool", outside + "/a:b,c/tool"} {
			box.StubCommand(t, path, func(c *Call) int { return c.RunOriginal() + 1 })
			assert.Equal(t, "real\n1", runShell(t, box, path))
		}
		box.StubCommand(t, "/usr/local/no/such/tool", nil)
		assert.Equal(t, "0", runShell(t, box, "/usr/local/no/such/tool"))
	})
	assert.Equal(t, "real\nreal\ntool\n0", runShell(t, box, "bin/tool; "+outside+"/a:b,c/tool; ls -A bin"))
}

func TestStubOfSymlinkLeavesItsTarget(t *testing.T) {
	box := newGuardedBox(t)
	dir := testenv.MakeTempDir(t)
	require.NoError(t, os.Symlink("/usr/bin/echo", dir+"/alias"))
	box.Setenv(t, "PATH", dir+":/usr/bin")
	stub := box.StubCommand(t, "alias", func(c *Call) int { c.Args = []string{"changed"}; return c.RunOriginal() })
	assert.Equal(t, "changed\nreal\n0", runShell(t, box, "env alias x; env echo real"))
	assert.Equal(t, []string{"x"}, stub.Calls()[0].Args)
}

func TestStubRecordsCalls(t *testing.T) {
	box := newGuardedBox(t)
	stub := box.StubCommand(t, "tool", func(c *Call) int {
		_, _ = io.Copy(c.Stderr, c.Stdin)
		return 3
	})
	assert.Equal(t, "input\n3", runShell(t, box, `mkdir sub; cd sub; echo input | env -i A=$'\xff' tool $'\xfe\n' "$(seq 9999)"`))
	call := stub.Calls()[0]
	assert.Equal(t, CallRecord{Args: []string{"\xfe\n", call.Args[1]}, Env: []string{"A=\xff"}, Dir: box.Dir + "/sub", Stdin: []byte("input\n"), ExitCode: 3}, call)
	assert.True(t, strings.HasSuffix(call.Args[1], "\n9999"))

	assert.Equal(t, "same\n0", runShell(t, box, "head -c 3000000 /dev/urandom >big; cat big | tool 2>&1 | cmp - big && { tool <big 2>copy; cmp big copy; } && echo same"))
	lock := filelock.Acquire(t, box.Dir+"/big")
	assert.Equal(t, "3", runShell(t, box, "tool <big 2>/dev/null; tool <&- 2>&-"))
	assert.True(t, lock.IsHeld())
}

func TestStubStreamsAreLive(t *testing.T) {
	box := newGuardedBox(t)
	box.StubCommand(t, "tool", func(c *Call) int {
		for lines := bufio.NewScanner(c.Stdin); lines.Scan(); {
			fmt.Fprintln(c.Stdout, strings.ToUpper(lines.Text()))
		}
		return 0
	})
	box.StubCommand(t, "cat", (*Call).RunOriginal)
	cmd := box.Command("sh", "-c", "tool | cat")
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	require.NoError(t, cmd.Start())
	for _, word := range []string{"a", "b"} {
		fmt.Fprintln(stdin, word)
		line, err := bufio.NewReader(stdout).ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, strings.ToUpper(word)+"\n", line)
	}
	require.NoError(t, stdin.Close())
	require.NoError(t, cmd.Wait())
}

func TestStubServesParallelCalls(t *testing.T) {
	box := newGuardedBox(t)
	const callCount = 40
	var arrived sync.WaitGroup
	arrived.Add(callCount)
	stub := box.StubCommand(t, "tool", func(c *Call) int {
		arrived.Done()
		arrived.Wait()
		fmt.Fprintln(c.Stdout, c.Args[0])
		return 0
	})
	assert.Equal(t, "0", runShell(t, box, fmt.Sprintf("for i in $(seq %d); do tool $i >$i & done; wait; for i in $(seq %[1]d); do grep -qx $i $i || exit 1; done", callCount)))
	assert.Len(t, stub.Calls(), callCount)
}

func TestRunOriginalMatchesNativeProgram(t *testing.T) {
	box := newGuardedBox(t)
	key := box.SecretFile(t, "key")
	scripts := []string{
		"seq 3 | while read n; do dash -c 'echo $0' $n; done",
		"seq 3 | { dash -c 'read a; echo $a'; cat; }",
		"seq 3 >file; { dash -c 'read a; echo $a'; cat; } <file",
		"seq 99999 | dash -c 'wc -l'",
		"yes | dash -c 'head -1'",
		"exec 5>extra; dash -c 'echo x >&5'; cat extra",
		"(exec -a other dash -c 'echo $0')",
		"trap '' CHLD; dash -c 'exit 9'",
		"dash -c 'cat " + key.Path + "; touch /usr/x' 2>/dev/null",
		"{ dash -c 'kill -KILL $$'; } 2>/dev/null",
	}
	var expected []string
	for _, script := range scripts {
		expected = append(expected, runShell(t, box, script))
	}
	stub := box.StubCommand(t, "dash", (*Call).RunOriginal)
	for i, script := range scripts {
		assert.Equal(t, expected[i], runShell(t, box, script), script)
	}
	var inputs []string
	for _, call := range stub.Calls()[:5] {
		inputs = append(inputs, string(call.Stdin))
	}
	assert.Equal(t, []string{"", "", "", "1\n", "1\n"}, inputs)
}

func TestRunOriginalUsesChangedCall(t *testing.T) {
	box := newGuardedBox(t)
	var output bytes.Buffer
	box.StubCommand(t, "dash", func(c *Call) int {
		first := c.RunOriginal()
		c.Args, c.Env, c.Dir = []string{"-c", "read a; echo $a $A $PWD; echo err >&2; exit 2"}, []string{"A=b"}, "/usr"
		c.Stdin, c.Stdout, c.Stderr = strings.NewReader("in\n"), &output, &output
		return first + c.RunOriginal()
	})
	assert.Equal(t, "first\n3", runShell(t, box, "dash -c 'echo first; exit 1'"))
	assert.Equal(t, "in b /usr\nerr\n", output.String())

	box.StubCommand(t, "go", (*Call).RunOriginal) // It finds GOROOT from the path of its executable.
	assert.Equal(t, "0", runShell(t, box, `test -d "$(go env GOROOT)/src"`))
}

func TestKilledStubUnblocksItsHandler(t *testing.T) {
	box := newGuardedBox(t)
	started, results := make(chan bool), make(chan error, 1)
	box.StubCommand(t, "tool", func(c *Call) int {
		started <- true
		_, err := c.Stdin.Read(make([]byte, 1))
		results <- err
		return 0
	})
	cmd := box.Command("tool")
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	<-started
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.Error(t, <-results)
	assert.EqualError(t, cmd.Wait(), "signal: terminated")
}

func TestStubIsCalledOnceDespiteStopSignals(t *testing.T) {
	box := newGuardedBox(t)
	stub := box.StubCommand(t, "tool", func(c *Call) int {
		_, _ = io.Copy(io.Discard, c.Stdin)
		return 4
	})
	assert.Equal(t, "4", runShell(t, box, "mkfifo p; tool <p & exec 3>p; for i in 1 2 3; do sleep 0.05; kill -STOP $!; sleep 0.05; kill -CONT $!; done; exec 3>&-; wait -f $!"))
	assert.Len(t, stub.Calls(), 1)
}

func TestStubMisuseFailsTheTest(t *testing.T) {
	box := newGuardedBox(t)
	for expected, test := range map[string]func(t *recorder){
		"was never called": func(t *recorder) { box.StubCommand(t, "tool", nil) },
		"panicked on [\"x\"]": func(t *recorder) {
			box.StubCommand(t, "tool", func(*Call) int { panic("boom") })
			box.Run(t, "tool x")
		},
		"there is no program tool": func(t *recorder) {
			box.StubCommand(t, "tool", (*Call).RunOriginal)
			box.Run(t, "tool")
		},
		"already has a stub": func(t *recorder) {
			box.StubCommand(t, "git", nil).Optional()
			box.StubCommand(t, "/usr/bin/git", nil)
		},
		"must be that of a program": func(t *recorder) { box.StubCommand(t, "bin/", nil) },
		"is a directory":            func(t *recorder) { box.StubCommand(t, "/usr/lib", nil) },
		"use AssertNoAccess":        func(t *recorder) { box.AssertDenied(t, box.StubCommand(t, "tool", nil).Optional(), "true") },
	} {
		assert.Contains(t, recordTest(t, test).failures, expected)
	}
	assert.Empty(t, recordTest(t, func(t *recorder) { box.StubCommand(t, "tool", nil).Optional() }).failures)
}

func TestStubOverlayExposesNoHiddenFile(t *testing.T) {
	dir := testenv.MakeTempDir(t)
	secret := testenv.WriteFile(t, dir+"/secret", "text")
	box := newGuardedBox(t, WithSettings(srtexec.Settings{Filesystem: srtexec.Filesystem{DenyRead: []string{secret}}}))
	box.StubCommand(t, dir+"/tool", nil).Optional()
	assert.ErrorContains(t, box.Command("cat", secret).Run(), "the sandbox has a mount below that directory")
}

func TestScriptCommandFindsStub(t *testing.T) {
	box := newGuardedBox(t)
	box.StubCommand(t, "no-such-tool", printArgs)
	assert.Empty(t, runScript(t, box, "! srt no-such-tool a\nstdout stub\n"))
}
