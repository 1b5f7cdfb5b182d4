//go:build linux

package srttest

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stretchr/testify/suite"
	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

func TestProbesGiveTheRealErrno(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t)
	denied := box.DeniedServer(t, nil)
	for _, c := range []struct {
		command  []string
		expected syscall.Errno
	}{
		{ProbeRead(box.SecretFile(t, "key").Path), syscall.EACCES},
		{ProbeRead(box.SecretDir(t).File), syscall.ENOENT},
		{ProbeWrite(box.ReadOnlyDir(t).Join("a")), syscall.EROFS},
		{ProbeWrite(box.AllowedDir(t).Join("a")), 0},
		{ProbeList(box.Canary(t, "file").Path), syscall.ENOTDIR},
		{ProbeDial(denied.Addr), syscall.ECONNREFUSED},
		{ProbeGet(denied.URL), syscall.ECONNREFUSED},
		{ProbeProxyGet(denied.URL), 255},
		{ProbeUnix(box.DeniedSocket(t).Addr), syscall.EPERM},
	} {
		cmd := box.Command(c.command[0], c.command[1:]...)
		out, _ := cmd.CombinedOutput()
		assert.Equal(t, int(c.expected), cmd.ProcessState.ExitCode(), "%v: %s", c.command[2:], out)
	}
	assert.Zero(t, denied.Hits())
}

func TestServersCountHits(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t)
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	for _, s := range []*Server{box.AllowedServer(t, hello), box.AllowedTLSServer(t, hello)} {
		box.Run(t, "curl -sS "+s.URL+" "+s.URL).Assert(t, icmd.Expected{Out: "hellohello"})
		assert.Equal(t, 2, s.Hits())
	}
}

func TestRun(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	t.Parallel()
	box := New(t)
	result := box.Run(t, `sh -c 'pwd; echo "$HOME $A $0"; cat; touch /etc/x' "a b#c"`, icmd.WithStdin(strings.NewReader("in")), icmd.WithEnv("A=1"))
	result.Assert(t, icmd.Expected{ExitCode: 1, Out: box.Dir + "\n" + box.Home + " 1 a b#c\nin", Err: "Read-only"})
	assert.Len(t, srtexec.Inspect(result.Cmd).Violations, 1)
	box.Run(t, "no-such-program").Assert(t, icmd.Expected{ExitCode: 127, Error: "not found"})
	assert.True(t, box.Run(t, "sleep 600", icmd.WithTimeout(50*time.Millisecond)).Timeout)

	for _, line := range []string{"echo x > f", "a | b", "a; b", "a && b", "echo $HOME", "cat ~/x", "cat *", "true # note", "a\nb", "echo `id`"} {
		assert.Contains(t, recordTest(t, func(t *recorder) { box.Run(t, line) }).failures, "write: sh -c '"+line+"'")
	}
	for line, expected := range map[string]string{"": "no words", "echo 'a": "closing quote", "echo \xff": "UTF-8", `sh -c 'kill -9 $PPID; sleep 9'`: "the sandbox died"} {
		assert.Contains(t, recordTest(t, func(t *recorder) { box.Run(t, line) }).failures, expected)
	}
}

func FuzzSplit(f *testing.F) {
	f.Add(`git commit -m "a b" 'c;d' e\>f`)
	f.Fuzz(func(t *testing.T, line string) {
		if words, err := splitCommandLine(line); err == nil && !strings.ContainsAny(line, `'"\`) {
			require.Equal(t, strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n", r) }), words)
			require.False(t, strings.ContainsAny(line, "|&;<>$"))
		}
	})
}

func TestCleanUp(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	var box *Box
	var cmd *exec.Cmd
	r := recordTest(t, func(t *recorder) {
		box = New(t)
		box.SecretFile(t, "key")
		box.Run(t, `sh -c 'mkdir -p ~/a/b; chmod 0 ~/a/b ~/a'`)
		cmd = box.Command("sleep", "600")
		assert.NoError(t.TB, cmd.Start())
	})
	assert.Equal(t, "srttest: the test left a command running: \"sleep 600\"\n", r.failures)
	assert.Error(t, cmd.Wait())
	assert.NoDirExists(t, box.Home)
}

func TestTheDeadlineIsHonoured(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	assert.Contains(t, recordTest(t, func(t *recorder) {
		t.deadline = time.Now().Add(time.Second)
		New(t).Run(t, "sleep 600")
	}).failures, "the test's deadline")
}

func TestParallelSubtestsShareABox(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t)
	for i := range 4 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			key, out := box.SecretFile(t, "key"), box.AllowedDir(t)
			box.Run(t, "touch "+out.Join("kept")).Assert(t, icmd.Success)
			box.AssertDenied(t, key, "cp", key.Path, out.Path)
			assert.FileExists(t, out.Join("kept"))
		})
	}
}

type testifySuite struct {
	suite.Suite
	box *Box
}

func (s *testifySuite) SetupTest() { s.box = New(s.T()) }

func (s *testifySuite) TestDenied() {
	key := s.box.SecretFile(s.T(), "key")
	s.True(s.box.AssertDenied(s.T(), key, "cat", key.Path))
	s.box.Inside(s.T(), func(t *testing.T) {
		_, err := os.ReadFile(key.Path)
		assert.ErrorIs(t, err, syscall.EACCES)
	})
}

func TestInsideATestifySuite(t *testing.T) {
	testenv.SkipIfShort(t)
	suite.Run(t, new(testifySuite))
}

func TestInside(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t)
	key := box.SecretFile(t, "key")
	t.Run("a name with (odd) [marks]/and a slash", func(t *testing.T) {
		out, api, notes := box.AllowedDir(t), box.AllowedServer(t, nil), box.Canary(t, "notes")
		require.Zero(t, api.Hits())
		box.AssertAllowed(t, api, ProbeGet(api.URL)...)
		box.Inside(t, func(t *testing.T) { require.NoError(t, os.WriteFile(out.Join("first"), nil, 0o644)) })
		box.Inside(t, func(t *testing.T) {
			_, err := os.ReadFile(key.Path)
			require.ErrorIs(t, err, syscall.EACCES)
			response, err := http.Get(api.URL)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.Equal(t, 2, api.Hits())
			require.Equal(t, notes.Value+"\n", box.Run(t, "cat notes").Stdout())
			require.NoError(t, os.Rename(out.Join("first"), out.Join("second")))
		})
		assert.FileExists(t, out.Join("second"))
		assert.Equal(t, 2, api.Hits())
	})
}

// Only another run of go test can show how Inside fails, skips and covers.
func TestInsideReports(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	out, err := exec.Command("go", "test", "-count=1", "-v", "-cover", "./testdata/inside").CombinedOutput()
	require.Error(t, err)
	for name, expected := range map[string]string{
		"Passes":    `a log line.*--- PASS`,
		"Fails":     `the reason.*the body failed.*--- FAIL`,
		"FailsLate": `the late reason.*--- FAIL`,
		"Skips":     `why it skips.*--- SKIP`,
		"Panics":    `boom.*did not finish.*--- FAIL`,
		"Exits":     `did not finish.*--- FAIL`,
		"NeverRuns": `never ran.*--- FAIL`,

		"FailsOuter":        `outer reason.*the body failed.*--- FAIL`,
		"StopsOuter":        `outer reason.*the body failed.*--- FAIL`,
		"FailsOuterCleanup": `outer reason.*the body failed.*--- FAIL`,
		"FailsParent":       `parent's reason.*the body failed.*--- FAIL`,
		"FailsSuite":        `Not equal.*the body failed.*--- FAIL`,
		"FailsEarlier":      `the code before Inside failed.*early reason.*--- FAIL`,
		"Asserts":           `AssertDenied needs the host.*--- FAIL`,
		"Nests":             `Inside needs the host.*--- FAIL`,
		"Opens":             `Open cannot work.*--- FAIL`,
		"MakesAFixture":     `cannot be made inside.*--- FAIL`,
		"ParentGoesOn":      `--- PASS`,

		"MapLoop":         `would then run another row.*--- FAIL`,
		"CountedRows":     `would then run another row.*--- FAIL`,
		"DuplicateNames":  `would then run another row.*--- FAIL`,
		"UnnamedFixtures": `in another order.*--- FAIL`,
		"NamedRows":       `row c.*--- FAIL`,
		"SliceLoop":       `row a.*row b.*--- PASS`,
		"OtherBody":       `never ran.*--- FAIL`,
	} {
		section := regexp.MustCompile(`(?s)=== RUN   Test` + name + `\n.*?\n--- \w+: Test` + name + ` `).FindString(string(out))
		assert.Regexp(t, "(?s)"+expected, section, "%s", out)
	}
	assert.Equal(t, 3, strings.Count(string(out), "--- PASS: TestNamedRows/"))
	assert.Contains(t, string(out), "coverage: 50.0% of statements")
}
