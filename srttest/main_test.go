//go:build linux

package srttest

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
)

// A module is a copy of a directory in testdata, as a user's own module.
type module struct {
	t   *testing.T
	dir string
	env []string
}

// newModule copies the directory source.
func newModule(t *testing.T, source string) module {
	m := module{t: t, dir: testenv.MakeTempDir(t)}
	require.NoError(t, os.CopyFS(m.dir, os.DirFS(source)))
	top, err := filepath.Abs("..")
	require.NoError(t, err)
	const path = "github.com/srtkit/srtkit"
	testenv.WriteFile(t, m.dir+"/go.mod", strings.Replace(testenv.ReadFile(t, "../go.mod"), path, "hermetic", 1)+"require "+path+" v0.0.0\nreplace "+path+" => "+top+"\n")
	testenv.WriteFile(t, m.dir+"/go.sum", testenv.ReadFile(t, "../go.sum"))
	// go test caches nothing that depends on a file as new as these.
	sources, _ := filepath.Glob(m.dir + "/*.go")
	for _, source := range sources {
		require.NoError(t, os.Chtimes(source, time.Time{}, time.Now().Add(-time.Hour)))
	}
	caches, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	require.NoError(t, err)
	build, modules, _ := strings.Cut(strings.TrimSpace(string(caches)), "\n")
	_, m.env = testenv.MakeHomeEnv(t)
	m.env = append(m.env, "GOCACHE="+build, "GOMODCACHE="+modules, "GOPROXY=off", "SRTKIT_REQUIRE=1", "GORACE=atexit_sleep_ms=0")
	return m
}

func (m module) newCommand(env string, line ...string) *exec.Cmd {
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir = m.dir
	cmd.Env = append(cmd.Environ(), m.env...)
	if env != "" {
		cmd.Env = append(cmd.Env, strings.Split(env, ",")...)
	}
	return cmd
}

func (m module) runCommand(passes bool, env string, line ...string) string {
	m.t.Helper()
	out, err := m.newCommand(env, line...).CombinedOutput()
	assert.Equal(m.t, passes, err == nil, "%s %q: %v\n%s", env, line, err, out)
	return string(out)
}

func (m module) runGoTest(passes bool, args string) string {
	m.t.Helper()
	return m.runCommand(passes, "", append([]string{"go", "test", "-vet=off"}, strings.Fields(args)...)...)
}

func listFailedTests(out string) (names []string) {
	for _, m := range regexp.MustCompile(`(?m)^--- FAIL: (\S+)`).FindAllStringSubmatch(out, -1) {
		names = append(names, m[1])
	}
	return names
}

func TestMainContainsPackage(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	t.Parallel()
	Require(t)
	m := newModule(t, "testdata/hermetic")
	m.runGoTest(true, "-c")
	var hits atomic.Int32
	host := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hits.Add(1) }))
	defer host.Close()
	run := func(passes bool, env, args string) string {
		t.Helper()
		return m.runCommand(passes, env, append([]string{"./hermetic.test", "-server", host.Listener.Addr().String()}, strings.Fields(args)...)...)
	}

	assert.Equal(t, "PASS\n", run(true, "DATABASE=1", "-test.run=[Ff]ine -- an argument"))
	assert.Contains(t, run(true, "", "-test.list=Golden"), "TestGolden")
	assert.Equal(t, []string{"TestFails"}, listFailedTests(run(false, "", "-test.run=Fails")))
	assert.Contains(t, run(false, "", "-test.run=MakesABox"), "cannot be made under Main")
	assert.Contains(t, run(true, "SRTKIT_INTERNAL_MAIN=1", "-test.run=FineSource"), "PASS")

	out := run(false, "", "-test.run=Sloppy|Fine")
	assert.Equal(t, []string{"TestSloppyWrite", "TestSloppyDial"}, listFailedTests(out))
	assert.Regexp(t, `TestSloppyWrite .*\n.*denied: write `+m.dir+`/stray.*AllowWrite.*\n.*TestSloppyDial .*\n.*denied: connect 127`, out)
	assert.Equal(t, []string{"BenchmarkSloppy"}, listFailedTests(run(false, "", "-test.run=^$ -test.bench=. -test.benchtime=1x")))
	assert.Equal(t, []string{"TestMain", "TestSloppyWrite"}, listFailedTests(run(false, "MODE=set-up writes", "-test.run=Sloppy -test.skip=Dial")))
	assert.NoFileExists(t, m.dir+"/stray")
	assert.Zero(t, hits.Load())

	run(true, "", "-test.run=Needs")
	assert.Regexp(t, `^PASS\n--- FAIL: TestNeedsDatabase .*\n.*kept out DATABASE, .*\nFAIL\n$`, run(false, "DATABASE=1", "-test.run=Needs|Fine"))
	assert.Contains(t, run(false, "READ_EARLY=1", "-test.run=NeedsEarly"), "kept out READ_EARLY")
	assert.Contains(t, run(false, "LIBRARY_MODE=1", "-test.run=FineSkip"), "kept out LIBRARY_MODE")
	assert.Equal(t, []string{"TestFallsBack"}, listFailedTests(run(false, "DATABASE=1", "-test.run=FallsBack|FineSets")))
	run(true, "MODE=denies,DATABASE=1", "-test.run=FallsBack")
	run(true, "DATABASE=", "-test.run=FallsBack|Script")
	run(true, "UPDATE_SNAPS=true", "-test.run=Snapshot")
	assert.FileExists(t, m.dir+"/snapshot")
	home := environ.Get(m.env, "HOME")
	assert.Regexp(t, `FAIL: TestReadsAKey .*\n.*denied: read .*/.ssh/id: .*AllowRead`, run(false, "", "-test.run=ReadsAKey "+testenv.WriteFile(t, home+"/.ssh/id", "key")))
	run(true, "", "-test.run=ReadsAKey "+testenv.WriteFile(t, home+"/.toolrc", ""))
	assert.Contains(t, run(false, "MODE=leaves early", ""), "before its tests had run")

	assert.NotContains(t, run(true, "MODE=grants,DATABASE=1", "-test.v -test.run=Sloppy|Database"), "SKIP")
	assert.FileExists(t, m.dir+"/stray")
	assert.EqualValues(t, 1, hits.Load())

	const blocked = "SRTKIT_CLI=/missing/srt"
	out = run(true, blocked+",SRTKIT_REQUIRE=", "-test.v -test.run=Fails|Example")
	assert.Regexp(t, `(?s)environment_blocked.*--- SKIP: TestFails.*--- SKIP: Example_fine`, out)
	assert.NotContains(t, out, "the reason")
	assert.Contains(t, run(false, blocked, "-test.run=FineSkip"), "SRTKIT_REQUIRE is set")

	waits := m.newCommand("", "./hermetic.test", "-test.run=Waits")
	stdout, _ := waits.StdoutPipe()
	require.NoError(t, waits.Start())
	lines := bufio.NewReader(stdout)
	_, _ = lines.ReadString('\n')
	require.NoError(t, waits.Process.Signal(os.Interrupt))
	rest, _ := io.ReadAll(lines)
	assert.NoError(t, waits.Wait())
	assert.Equal(t, "PASS\n", string(rest))
}

func TestMainServesGoTest(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	m := newModule(t, "testdata/hermetic")

	assert.NotContains(t, m.runGoTest(true, "-run=FineSource|Builds|Database ."), "(cached)")
	assert.Contains(t, m.runGoTest(true, "-run=FineSource|Builds|Database ."), "(cached)")
	m.runCommand(false, "DATABASE=1", "go", "test", "-vet=off", "-run=FineSource|Builds|Database", ".")

	last := map[string]string{}
	for line := range strings.Lines(m.runGoTest(false, "-json -run=FineSource|FineSkip|SloppyWrite")) {
		var event struct{ Test, Action string }
		require.NoError(t, json.Unmarshal([]byte(line), &event))
		last[event.Test] = event.Action
	}
	assert.Equal(t, map[string]string{"": "fail", "TestFineSource": "pass", "TestFineSkip": "skip", "TestSloppyWrite": "fail"}, last)

	out := m.runGoTest(true, "-run=FineSource -v -bench=Fine -benchtime=1x -coverprofile=c.out -cpuprofile=cpu.out -memprofile=mem.out -trace=trace.out")
	assert.Regexp(t, `(?s)a log line.*BenchmarkFine.*ns/op.*coverage: 50.0%`, out)
	for _, profile := range []string{"c.out", "cpu.out", "mem.out", "trace.out"} {
		assert.NotEmpty(t, testenv.ReadFile(t, m.dir+"/"+profile))
	}

	m.runGoTest(true, "-run=Golden -update")
	assert.Equal(t, "new", testenv.ReadFile(t, m.dir+"/testdata/a.golden"))

	assert.Contains(t, m.runGoTest(false, "-run=^$ -fuzz=Finds -fuzztime=10000x -fuzzminimizetime=1x"), "Failing input written")
	assert.Contains(t, m.runGoTest(false, "-race -run=FuzzFinds"), "--- FAIL: FuzzFinds/")
}
