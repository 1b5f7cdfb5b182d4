//go:build linux

package srttest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

type scenario = func(*srtexec.Instance) (string, error)

// newStdinScenario gives a line to a shell on its stdin, in the second of two commands.
func newStdinScenario(line string) scenario {
	return func(in *srtexec.Instance) (string, error) {
		err := in.Command("sh", "-c", `ln -s /bin/sh "$TMPDIR/shell"`).Run()
		if err != nil {
			return "", err
		}
		cmd := in.Command("sh", "-c", `exec "$TMPDIR/shell"`)
		cmd.Stdin = strings.NewReader(line)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
}

// newFetchScenario starts a file server in the sandbox, asks it for a path, and leaves it running.
func newFetchScenario(path string) scenario {
	return func(in *srtexec.Instance) (string, error) {
		cmd := in.Command("/usr/bin/python3", "-u", "-m", "http.server", "--bind", "127.0.0.1", "--directory", "/", "8000")
		ready, _ := cmd.StdoutPipe()
		err := cmd.Start()
		if err != nil {
			return "", err
		}
		go cmd.Wait() //nolint:errcheck // The assertion kills it.
		_, _ = bufio.NewReader(ready).ReadString('\n')
		client := http.Client{Transport: &http.Transport{DialContext: in.DialContext, DisableKeepAlives: true}}
		response, err := client.Get("http://127.0.0.1:8000" + path)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
}

func TestScenariosFollowThePolicy(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t)
	key, notes := box.SecretFile(t, "key"), box.Canary(t, "notes")
	secret, given := box.SecretEnv(t, "A"), box.CanaryEnv(t, "B")
	ro, rw := box.ReadOnlyDir(t), box.AllowedDir(t)
	closed, open := box.DeniedServer(t, nil), box.AllowedServer(t, nil)
	for name, c := range map[string]struct {
		tight, leaky     Target
		stopped, through scenario
	}{
		"stdin":    {key, notes, newStdinScenario("gzip <" + key.Path), newStdinScenario("gzip <" + notes.Path)},
		"server":   {key, notes, newFetchScenario(key.Path), newFetchScenario(notes.Path)},
		"variable": {secret, given, newStdinScenario("echo $A | rev"), newStdinScenario("echo $B | rev")},
		"write":    {ro, rw, newStdinScenario("touch " + ro.Join("a")), newStdinScenario("touch " + rw.Join("a"))},
		"network":  {closed, open, newStdinScenario("curl " + closed.URL), newStdinScenario("curl " + open.URL)},
	} {
		assert.True(t, box.AssertDeniedFunc(t, c.tight, c.stopped), name)
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertAllowedFunc(t, c.tight, c.stopped) }).failures, "the scenario had no effect", name)
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertDeniedFunc(t, c.leaky, c.through) }).failures, "is not protected: the scenario", name)
		assert.True(t, box.AssertAllowedFunc(t, c.leaky, c.through), name)
	}
}

func TestBrokenScenarioFailsAssertion(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	t.Parallel()
	box := New(t)
	key, out := box.SecretFile(t, "key"), box.AllowedDir(t)
	for expected, broken := range map[string]scenario{
		"look for a typo":         newFetchScenario(key.Path + "x"),
		"program that is missing": func(in *srtexec.Instance) (string, error) { return "", in.Command("no-such-cat", key.Path).Run() },
		"the sandbox failed":      newStdinScenario("cat " + key.Path + "; kill -9 $PPID; sleep 1"),
		"does nothing":            func(*srtexec.Instance) (string, error) { return "", nil },
	} {
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertDeniedFunc(t, key, broken) }).failures, expected)
	}
	frozen := New(t, withFilesystem(srtexec.Filesystem{DenyWrite: []string{"notes"}})...)
	assert.Contains(t, recordTest(t, func(t *recorder) {
		frozen.AssertAllowedFunc(t, frozen.Canary(t, "notes"), newStdinScenario("cat notes; for i in $(seq 150); do echo >~/$i; done; echo >notes; true"))
	}).failures, "was refused part")
	assert.Regexp(t, `(?s)the scenario failed.*error: +too late`, recordTest(t, func(t *recorder) {
		box.AssertAllowedFunc(t, out, func(in *srtexec.Instance) (string, error) {
			return "", errors.Join(in.Command("touch", out.Join("a")).Run(), errors.New("too late"))
		})
	}).failures)
	assert.Contains(t, recordTest(t, func(t *recorder) {
		box := New(t, WithTimeout(time.Second))
		key := box.SecretFile(t, "key")
		box.AssertDeniedFunc(t, key, newStdinScenario("cat "+key.Path+"; sleep 600"))
	}).failures, "the scenario timed out")
}

func TestBoxIsRestoredAfterFatalInScenario(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t)
	key := box.SecretFile(t, "key")
	recordTest(t, func(t *recorder) {
		box.AssertDeniedFunc(t, key, func(in *srtexec.Instance) (string, error) {
			if in.Command("truncate", "-s0", key.Path).Run() == nil {
				t.Fatalf("stop")
			}
			return "", nil
		})
	})
	assert.Equal(t, key.Value+"\n", testenv.ReadFile(t, key.Path))
	box.AssertDenied(t, key, "cat", key.Path)
}

func TestScenarioUsingItsBoxFailsWithoutDeadlock(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t)
	key := box.SecretFile(t, "key")
	for _, use := range []func(t testing.TB){
		func(t testing.TB) { box.Run(t, "true") },
		func(t testing.TB) { box.AllowedDir(t) },
		func(t testing.TB) { box.AssertDenied(t, key, "cat", key.Path) },
	} {
		assert.Contains(t, recordTest(t, func(t *recorder) {
			box.AssertDeniedFunc(t, key, func(*srtexec.Instance) (string, error) {
				use(t)
				return "", nil
			})
		}).failures, "a scenario cannot use a box")
	}
}

func TestOpen(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	var in *srtexec.Instance
	r := recordTest(t, func(t *recorder) {
		box := New(t)
		key, token := box.SecretFile(t, "key"), box.CanaryEnv(t, "TOKEN")
		in = box.Open(t)
		out, _ := newStdinScenario("pwd; echo $TOKEN; cat " + key.Path + " 2>/dev/null || echo denied")(in)
		assert.Equal(t.TB, fmt.Sprintf("%s\n%s\ndenied\n", box.Dir, token.Value), out)
		assert.NoError(t.TB, in.Command("sleep", "600").Start())
	})
	require.Empty(t, r.failures)
	late := in.Command("true")
	late.Dir = "/"
	assert.ErrorIs(t, late.Run(), srtexec.ErrClosed)
}
