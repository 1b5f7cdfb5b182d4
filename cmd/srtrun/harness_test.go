//go:build linux || darwin

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gotest.tools/v3/fs"

	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srttest"
)

var binDir string

// TestMain also plays the commands that the tests need.
func TestMain(m *testing.M) {
	switch strings.Join(os.Args[1:], " ") {
	case "mcp-server":
		serveMCP()
	case "random-changes":
		makeRandomChanges()
	case "print-signals":
		printSignals()
	default:
		var err error
		binDir, err = os.MkdirTemp("", "srtrun-test")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(binDir)
		m.Run()
	}
}

var buildSrtrun = sync.OnceValue(func() error {
	if out, err := exec.Command("go", "build", "-o", binDir, ".").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

// A user has a home and a repository of their own, and srtrun on PATH.
type user struct {
	*srttest.Repo
	t         testing.TB
	home, dir string
	env       []string
}

func newUser(t testing.TB, files ...fs.PathOp) *user {
	t.Helper()
	testenv.SkipIfShort(t)
	srttest.Require(t)
	require.NoError(t, buildSrtrun())
	home, env := testenv.MakeHomeEnv(t)
	t.Cleanup(func() { _ = rundir.RemoveAll(home) })
	repo := srttest.NewRepo(t, files...)
	return &user{repo, t, home, repo.Path, append(env, "PATH="+binDir+":"+os.Getenv("PATH"), rundir.RootVar+"="+os.Getenv(rundir.RootVar))}
}

func (u *user) withEnv(env ...string) *user {
	changed := *u
	changed.env = slices.Concat(u.env, env)
	return &changed
}

func (u *user) withDir(dir string) *user {
	changed := *u
	changed.dir = dir
	return &changed
}

func (u *user) writeFile(name, content string) string {
	return testenv.WriteFile(u.t, u.Join(name), content)
}

func (u *user) newCommand(name string, args ...string) *exec.Cmd {
	if name == "srtrun" {
		name = filepath.Join(binDir, name)
	}
	cmd := exec.CommandContext(u.t.Context(), name, args...)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

type result struct {
	stdout, stderr string
	code           int
}

func (u *user) runCommand(cmd *exec.Cmd) result {
	u.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(u.t, err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (u *user) runSrtrun(args ...string) result {
	u.t.Helper()
	return u.runCommand(u.newCommand("srtrun", args...))
}

// requireSuccess returns the output of a run that must succeed and say nothing else.
func (u *user) requireSuccess(args ...string) string {
	u.t.Helper()
	r := u.runSrtrun(args...)
	require.Equal(u.t, result{stdout: r.stdout}, r)
	return r.stdout
}

// requireStatus returns the stderr of a run that must end with code.
func (u *user) requireStatus(code int, args ...string) string {
	u.t.Helper()
	r := u.runSrtrun(args...)
	require.Equal(u.t, code, r.code, r.stderr)
	return r.stderr
}

// A running is a srtrun that leads a process group.
type runningProcess struct {
	*exec.Cmd
	t      testing.TB
	stdout *bufio.Reader
	stderr bytes.Buffer
}

// startSrtrun returns once the command has printed "ready".
func (u *user) startSrtrun(args ...string) *runningProcess {
	u.t.Helper()
	r := &runningProcess{Cmd: u.newCommand("srtrun", args...), t: u.t}
	read, write, err := os.Pipe()
	require.NoError(u.t, err)
	u.t.Cleanup(func() { _ = read.Close() })
	require.NoError(u.t, read.SetReadDeadline(time.Now().Add(time.Minute)))
	r.stdout, r.Stdout, r.Stderr, r.SysProcAttr = bufio.NewReader(read), write, &r.stderr, &syscall.SysProcAttr{Setpgid: true}
	require.NoError(u.t, r.Start())
	u.t.Cleanup(func() { _ = r.Wait() }) // the test's context has killed it
	require.NoError(u.t, write.Close())
	require.Equal(u.t, "ready", r.readLine())
	return r
}

func (r *runningProcess) readLine() string {
	r.t.Helper()
	line, err := r.stdout.ReadString('\n')
	require.NoError(r.t, err)
	return strings.TrimSpace(line)
}

func (r *runningProcess) waitForExit() syscall.WaitStatus {
	_ = r.Wait() // the status says it all
	return r.ProcessState.Sys().(syscall.WaitStatus)
}
