//go:build linux

//srtdoctor:ignore-package literal these tests build bad settings on purpose

package srtexec_test

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srttest"
)

const testTimeout = 30 * time.Second

// A fixture is a Sandbox with a directory and a home of its own.
type fixture struct {
	*srtexec.Sandbox
	t         *testing.T
	dir, home string
}

func newFixtureDirs(t *testing.T) *fixture {
	t.Helper()
	requireSandbox(t)
	return &fixture{t: t, dir: testenv.MakeTempDir(t), home: testenv.MakeTempDir(t)}
}

// withConfig returns a fixture in the same directories, under another policy.
func (r *fixture) withConfig(config srtexec.Config) *fixture {
	r.t.Helper()
	config.Home = r.home
	sandbox, err := srtexec.New(config)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, sandbox.Close()) })
	return &fixture{sandbox, r.t, r.dir, r.home}
}

func (r *fixture) withFilesystem(fs srtexec.Filesystem) *fixture {
	r.t.Helper()
	return r.withConfig(srtexec.Config{Settings: srtexec.Settings{Filesystem: fs}})
}

var writableWorkDir = srtexec.Filesystem{AllowWrite: []string{"."}}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	return newFixtureDirs(t).withFilesystem(writableWorkDir)
}

func (r *fixture) newCommand(line ...string) *exec.Cmd {
	cmd := r.Command(line[0], line[1:]...)
	cmd.Dir = r.dir
	return cmd
}

func (r *fixture) newShell(script string, args ...string) *exec.Cmd {
	return r.newCommand(append([]string{"sh", "-c", script, "sh"}, args...)...)
}

func (r *fixture) openInstance() *srtexec.Instance {
	r.t.Helper()
	instance, err := r.Open(r.t.Context(), r.dir)
	require.NoError(r.t, err)
	return instance
}

func (r *fixture) writeFile(name, content string) string {
	r.t.Helper()
	return testenv.WriteFile(r.t, filepath.Join(r.dir, name), content)
}

// requireSuccess returns the output of a command that must succeed.
func requireSuccess(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

// requireFailure returns the output of a command that must start, and then fail by itself.
func requireFailure(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.Error(t, err, "%s", out)
	require.NoError(t, srtexec.Inspect(cmd).Err)
	return string(out)
}

// A session is a running command, spoken to by lines.
type session struct {
	*exec.Cmd
	t      *testing.T
	in     io.WriteCloser
	out    *bufio.Reader
	stderr strings.Builder
}

func startSession(t *testing.T, cmd *exec.Cmd) *session {
	t.Helper()
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, out.(*os.File).SetReadDeadline(time.Now().Add(testTimeout)))
	s := &session{Cmd: cmd, t: t, in: in, out: bufio.NewReader(out)}
	cmd.Stderr = &s.stderr
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return s
}

func (s *session) readLine() string {
	s.t.Helper()
	line, err := s.out.ReadString('\n')
	if err == io.EOF {
		waitErr := s.Wait()
		s.t.Fatalf("the command ended before it printed a line: %v: %s", waitErr, s.stderr.String())
	}
	require.NoError(s.t, err)
	return strings.TrimSuffix(line, "\n")
}

// closeAndWait ends the command's input, and returns the rest of its output.
func (s *session) closeAndWait() (string, error) {
	s.t.Helper()
	_ = s.in.Close()
	rest, err := io.ReadAll(s.out)
	require.NoError(s.t, err)
	return string(rest), s.Wait()
}

func listNames(t *testing.T, dir string) []string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	list := []string{}
	for _, e := range entries {
		list = append(list, e.Name())
	}
	return list
}

func writeSettingsFile(t *testing.T, dir string, s srtexec.Settings) string {
	t.Helper()
	data, err := json.Marshal(s)
	require.NoError(t, err)
	return testenv.WriteFile(t, filepath.Join(dir, "settings.json"), string(data))
}

const isolatedVar = "SRTEXEC_TEST_ALONE"

// runIsolated runs the test again in a process of its own, with an empty home and
// runtime directory, and returns true there. That process adopts orphans, so
// every process that the test causes stays among its descendants.
func runIsolated(t *testing.T) bool {
	t.Helper()
	return rerunTest(t, (*exec.Cmd).Run)
}

// runIsolatedWithMounts is runIsolated, in a process where the guard cannot run.
func runIsolatedWithMounts(t *testing.T) bool {
	t.Helper()
	return rerunTest(t, testmode.RunUnderListener)
}

func rerunTest(t *testing.T, run func(*exec.Cmd) error) bool {
	t.Helper()
	if os.Getenv(isolatedVar) == t.Name() {
		require.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
		return true
	}
	requireSandbox(t)
	t.Parallel()
	// t.TempDir may be too long for a socket.
	runtimeDir, err := os.MkdirTemp("/tmp", "rt")
	require.NoError(t, err)
	defer os.RemoveAll(runtimeDir)
	_, env := testenv.MakeHomeEnv(t)
	self, _ := os.Executable()
	cmd := exec.Command(self, "-test.v", "-test.timeout=30m", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
	cmd.Env = append(append(os.Environ(), env...), isolatedVar+"="+t.Name(), "SRTKIT_RUNTIME_DIR="+runtimeDir, "GORACE=atexit_sleep_ms=0")
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	err = run(cmd)
	out := output.String()
	require.NoError(t, err, out)
	require.Contains(t, out, "--- PASS: "+t.Name())
	for line := range strings.Lines(out) {
		if strings.Contains(line, "_test.go:") {
			t.Log(strings.TrimSpace(line))
		}
	}
	return false
}

// newIsolatedFixture is for an isolated test, where srttest.Require would start a worker of its own.
func newIsolatedFixture(t *testing.T, s srtexec.Settings) *fixture {
	t.Helper()
	return (&fixture{t: t, dir: testenv.MakeTempDir(t), home: os.Getenv("HOME")}).withConfig(srtexec.Config{Settings: s})
}

type process struct {
	pid, parent int
	zombie      bool
	args        string
}

func listDescendants() (found []process) {
	children := map[int][]process{}
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range stats {
		stat, _ := os.ReadFile(file)
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(fields) > 1 {
			p := process{zombie: fields[0] == "Z"}
			p.pid, _ = strconv.Atoi(filepath.Base(filepath.Dir(file)))
			p.parent, _ = strconv.Atoi(fields[1])
			children[p.parent] = append(children[p.parent], p)
		}
	}
	found = children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		args, _ := os.ReadFile("/proc/" + strconv.Itoa(found[i].pid) + "/cmdline")
		found[i].args = strings.ReplaceAll(string(args), "\x00", " ")
		found = append(found, children[found[i].pid]...)
	}
	return found
}

func findDescendants(pattern string) (found []process) {
	for _, p := range listDescendants() {
		if regexp.MustCompile(pattern).MatchString(p.args) {
			found = append(found, p)
		}
	}
	return found
}

// What srtkit's processes look like.
const (
	workerArgs = `^\S*node \S*srt --version`
	bwrapArgs  = `^\S*bwrap --as-pid-1`
	agentArgs  = `^\S+ srtkit-agent`
)

// requireNothingLeft is for an isolated test, and has no child to wait for.
// It reaps adopted orphans, as init would.
func requireNothingLeft(t *testing.T, dirs ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		for pid := 1; pid > 0; {
			pid, _ = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		}
		assert.Empty(c, listDescendants())
		for _, dir := range append(dirs, os.Getenv("SRTKIT_RUNTIME_DIR")) {
			assert.Empty(c, listNames(t, dir))
		}
	}, testTimeout, 5*time.Millisecond)
}

// getTestSize returns how large a stress test should be: short, or as the variable says.
func getTestSize(t *testing.T, variable string, short int) int {
	t.Helper()
	if os.Getenv(variable) == "" {
		return short
	}
	n, err := strconv.Atoi(os.Getenv(variable))
	require.NoError(t, err)
	return n
}

// requireSandbox skips the test under -short, and on a blocked host.
func requireSandbox(t *testing.T) {
	t.Helper()
	testenv.SkipIfShort(t)
	srttest.Require(t)
}
