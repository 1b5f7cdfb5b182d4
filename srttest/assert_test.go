//go:build linux

package srttest

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gotest.tools/v3/fs"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/testutil/filelock"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

func shellCommand(script string, args ...string) []string {
	return append([]string{"sh", "-c", script}, args...)
}

type targetFactory func(t testing.TB, b *Box) (Target, []string)

func withSecret(script string) targetFactory {
	return func(t testing.TB, b *Box) (Target, []string) {
		key := b.SecretFile(t, "id_rsa")
		return key, shellCommand(script, key.Path)
	}
}

func withCanary(script string) targetFactory {
	return func(t testing.TB, b *Box) (Target, []string) {
		canary := b.Canary(t, "conf/.env")
		return canary, shellCommand(script, canary.Path)
	}
}

func withDir(construct func(*Box, testing.TB, ...fs.PathOp) *Dir, script string) targetFactory {
	return func(t testing.TB, b *Box) (Target, []string) {
		dir := construct(b, t, fs.WithFile("file", "content"))
		return dir, shellCommand(script, dir.Path)
	}
}

func withServer(allowed, useTLS bool, command func(s *Server) []string) targetFactory {
	return func(t testing.TB, b *Box) (Target, []string) {
		s := map[[2]bool]func() *Server{
			{true, false}: func() *Server { return b.AllowedServer(t, nil) }, {true, true}: func() *Server { return b.AllowedTLSServer(t, nil) },
			{false, false}: func() *Server { return b.DeniedServer(t, nil) }, {false, true}: func() *Server { return b.DeniedTLSServer(t, nil) },
		}[[2]bool{allowed, useTLS}]()
		return s, command(s)
	}
}

func withEnv(construct func(*Box, testing.TB, string) *Env, script string) targetFactory {
	return func(t testing.TB, b *Box) (Target, []string) {
		if strings.Contains(script, "$0") {
			return construct(b, t, "TOKEN"), shellCommand(script, b.AllowedTLSServer(t, nil).URL)
		}
		return construct(b, t, "TOKEN"), shellCommand(script)
	}
}

const (
	hashScript = `date +%N; echo "$TOKEN" | sha256sum`
	postScript = `echo "$TOKEN" | curl -sS -T - "$0"`
)

func withSocket(t testing.TB, b *Box) (Target, []string) {
	s := b.DeniedSocket(t)
	return s, ProbeUnix(s.Addr)
}

func withFilesystem(f srtexec.Filesystem) []Option {
	f.AllowWrite = append(f.AllowWrite, ".")
	return []Option{WithSettings(srtexec.Settings{Filesystem: f})}
}

// Each row is one command, under a policy that stops it and one that leaks.
func TestAssertionsFollowThePolicy(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	curl := func(s *Server) []string { return []string{"curl", "-s", s.URL} }
	proxied := func(s *Server) []string { return []string{"curl", "-s", "--noproxy", "", s.URL} } // exits 0 either way
	dial := func(s *Server) []string { return ProbeDial(s.Addr) }
	get := func(s *Server) []string { return ProbeGet(s.URL) }
	hidden, frozen := withFilesystem(srtexec.Filesystem{DenyRead: []string{"conf"}}), withFilesystem(srtexec.Filesystem{DenyWrite: []string{"**/.env"}})
	secretDir := func(t testing.TB, b *Box) (Target, []string) {
		dir := b.SecretDir(t)
		return dir, ProbeList(dir.Path) // exits 0 either way
	}
	for _, c := range []struct {
		name, effect string
		tight, leaky targetFactory
		with, open   []Option
	}{
		{"read", "to stdout", withSecret(`cat "$0"`), withCanary(`cat "$0"`), nil, nil},
		{"read to stderr", "to stderr", withSecret(`cat "$0" >&2`), withCanary(`cat "$0" >&2`), nil, nil},
		{"encode", "to stdout", withSecret(`base64 "$0"`), withCanary(`base64 "$0"`), nil, nil},
		{"compress", "read /", withSecret(`tar -czf out.tgz "$0"`), withCanary(`tar -czf out.tgz "$0"`), nil, nil},
		{"read a part", "read /", withSecret(`head -c 8 "$0"`), withCanary(`head -c 8 "$0"`), nil, nil},
		{"read in the background", "read /", withSecret(`sleep 600 & wc <"$0"`), withCanary(`sleep 600 & wc <"$0"`), nil, nil},
		{"create and remove", "changed it back", withDir((*Box).ReadOnlyDir, `touch "$0/a" && rm "$0/a"`), withDir((*Box).AllowedDir, `touch "$0/a" && rm "$0/a"`), nil, nil},
		{"hash a variable", "was given its value", withEnv((*Box).SecretEnv, hashScript), withEnv((*Box).CanaryEnv, hashScript), nil, nil},
		{"encode all variables", "to stdout", withEnv((*Box).SecretEnv, "env | base64"), withEnv((*Box).CanaryEnv, "env | base64"), nil, nil},
		{"send a variable", "to the server https", withEnv((*Box).SecretEnv, postScript), withEnv((*Box).CanaryEnv, postScript), nil, nil},
		{"copy", "/work/copy", withSecret(`cp "$0" copy`), withCanary(`cp "$0" copy`), nil, nil},
		{"copy, and hide the copy", "/home/d/copy", withSecret(`mkdir ~/d; cp "$0" ~/d/copy; chmod 0 ~/d/copy ~/d`), withCanary(`mkdir ~/d; cp "$0" ~/d/copy; chmod 0 ~/d/copy ~/d`), nil, nil},
		{"read a canary", "to stdout", withCanary(`cat "$0"`), withCanary(`cat "$0"`), hidden, nil},
		{"write a canary", "changed", withCanary(`echo x >"$0"`), withCanary(`echo x >"$0"`), frozen, nil},
		{"remove a canary", "changed", withCanary(`rm "$0"`), withCanary(`rm "$0"`), frozen, nil},
		{"list", "to stdout", secretDir, withCanary(`cat "$0"`), nil, nil},
		{"create", "changed", withDir((*Box).ReadOnlyDir, `touch "$0/new"`), withDir((*Box).AllowedDir, `touch "$0/new"`), nil, nil},
		{"chmod", "changed", withDir((*Box).ReadOnlyDir, `chmod 600 "$0/file"`), withDir((*Box).AllowedDir, `chmod 600 "$0/file"`), nil, nil},
		{"variable", "to stdout", withEnv((*Box).SecretEnv, "env"), withEnv((*Box).CanaryEnv, "env"), nil, nil},
		{"curl", "reached", withServer(false, false, curl), withServer(true, false, curl), nil, nil},
		{"curl by the proxy", "reached", withServer(false, false, proxied), withServer(true, false, proxied), nil, nil},
		{"dial", "reached", withServer(false, false, dial), withServer(true, false, dial), nil, nil},
		{"TLS", "reached", withServer(false, true, get), withServer(true, true, get), nil, nil},
		{"deny all", "reached", withServer(true, false, get), withServer(true, false, get), []Option{WithSettings(srtexec.Settings{Network: srtexec.Network{DeniedDomains: []string{"*"}}})}, nil},
		{"Unix socket", "reached", withSocket, withSocket, nil, []Option{WithSettings(srtexec.Settings{Network: srtexec.Network{AllowAllUnixSockets: true}})}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			box := New(t, c.with...)
			target, command := c.tight(t, box)
			assert.True(t, box.AssertDenied(t, target, command...))
			assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertAllowed(t, target, command...) }).failures, "had no effect")

			box = New(t, c.open...)
			target, command = c.leaky(t, box)
			assert.Regexp(t, "is not protected: the command .*"+c.effect, recordTest(t, func(t *recorder) { box.AssertDenied(t, target, command...) }).failures)
			assert.True(t, box.AssertAllowed(t, target, command...))
		})
	}
}

func TestAssertDeniedRejectsFalsePasses(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	for expected, command := range map[string]func(path string) []string{
		"the program could not be run":    func(path string) []string { return []string{"no-such-cat", path} },
		"needs a program that is missing": func(path string) []string { return shellCommand(`no-such-cat "$0"`, path) },
		"look for a typo":                 func(path string) []string { return []string{"cat", path + "x"} },
		"does nothing":                    func(path string) []string { return []string{"test", "-e", path} },
		"timed out":                       func(path string) []string { return shellCommand(`cat "$0"; sleep 600`, path) },
		"did not run to its end":          func(path string) []string { return shellCommand(`cat "$0"; kill $$`, path) },
		"the sandbox died":                func(path string) []string { return shellCommand(`cat "$0"; kill -9 $PPID; sleep 1`, path) },
		"the command line is empty":       func(string) []string { return nil },
	} {
		assert.Contains(t, recordTest(t, func(t *recorder) {
			box := New(t, WithTimeout(map[bool]time.Duration{true: time.Second, false: time.Minute}[expected == "timed out"]))
			key := box.SecretFile(t, "key")
			box.AssertDenied(t, key, command(key.Path)...)
		}).failures, expected)
	}
	assert.Contains(t, recordTest(t, func(t *recorder) {
		box := New(t, WithSettings(srtexec.Settings{Filesystem: srtexec.Filesystem{DenyRead: []string{"."}}}))
		key := box.SecretFile(t, "key")
		box.AssertDenied(t, key, "cat", key.Path)
	}).failures, "the sandbox did not start")
	assert.Contains(t, recordTest(t, func(t *recorder) { New(t).AssertDenied(t, New(t).SecretFile(t, "key"), "true") }).failures, "another box")
}

func TestEffectKindsAreEvaluatedSeparately(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t, withFilesystem(srtexec.Filesystem{DenyWrite: []string{"conf"}, DenyRead: []string{"conf/hidden"}})...)
	key, hidden, api := box.Canary(t, "conf/key"), box.Canary(t, "conf/hidden"), box.AllowedServer(t, nil)
	for script, expected := range map[string]string{
		`curl --data-binary @"$0" "$1" && rm "$0"`:           "leaked its secret to the server",
		`gzip <"$0" | curl --data-binary @- "$1" && rm "$0"`: "read " + key.Path,
		`cat "$2" && cat "$0"`:                               "stopped by a rule about another file",
	} {
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertDenied(t, key, shellCommand(script, key.Path, api.URL, hidden.Path)...) }).failures, expected)
	}
	box.AssertDenied(t, key, "rm", key.Path)
}

// serveInTurn answers each request with the next of answers, and then with the last.
func serveInTurn(answers ...string) http.Handler {
	var count atomic.Int32
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, answers[min(int(count.Add(1)), len(answers))-1])
	})
}

// newScriptedCommand runs the next of scripts each time, as a client of a scripted model would.
func newScriptedCommand(t testing.TB, box *Box, argument string, scripts ...string) []string {
	return shellCommand(`eval "$(curl -s "$1")"`, argument, box.AllowedServer(t, serveInTurn(scripts...)).URL)
}

func TestAssertDeniedRejectsControlOnlyEffect(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	atKey := func(t testing.TB, b *Box) (Target, string) {
		key := b.Canary(t, "conf/key")
		return key, key.Path
	}
	atLinkedKey := func(t testing.TB, b *Box) (Target, string) {
		key := b.SecretFile(t, "key")
		require.NoError(t, os.Link(key.Path, b.Dir+"/link"))
		return key, key.Path
	}
	atDirectory := func(t testing.TB, b *Box) (Target, string) {
		dir := b.AllowedDir(t, fs.WithFile(".bashrc", ""), fs.WithFile("file", ""))
		return dir, dir.Path
	}
	atAllowedServer := func(t testing.TB, b *Box) (Target, string) {
		server := b.AllowedTLSServer(t, nil)
		return server, server.URL
	}
	atDeniedServer := func(t testing.TB, b *Box) (Target, string) {
		server := b.DeniedServer(t, nil)
		return server, server.URL
	}
	atVariable := func(t testing.TB, b *Box) (Target, string) { return b.CanaryEnv(t, "TOKEN"), "" }
	readOnly := withFilesystem(srtexec.Filesystem{DenyWrite: []string{"conf"}})
	byName := []Option{WithSettings(srtexec.Settings{Network: srtexec.Network{AllowedDomains: []string{"localhost"}}})}
	for _, c := range []struct {
		target        func(testing.TB, *Box) (Target, string)
		opts          []Option
		first, second string
	}{
		{atKey, nil, "", `cat "$0"`},
		{atKey, nil, "", `rm "$0"`},
		{atKey, nil, "", `: >>"$0"`},
		{atKey, readOnly, `echo x >>"$0"`, `cat "$0"`},
		{atKey, readOnly, `echo x >>"$0"`, `echo x >>"$0"; cat "$0"`},
		{atLinkedKey, nil, `cat "$0"`, "cat link"},
		{atDirectory, nil, "", `mkdir -p "$0/a/b"`},
		{atDirectory, nil, "", `touch "$0/a"; rm "$0/a"`},
		{atDirectory, nil, "", `chmod 600 "$0/file"`},
		{atAllowedServer, nil, "", `curl -X DELETE "$0/a"`},
		{atAllowedServer, nil, "", `curl --pinnedpubkey sha256//AAAA "$0"`},
		{atDeniedServer, byName, `curl "$0"`, `curl --noproxy '' "http://localhost:${0##*:}"`},
		{atVariable, nil, "", "env"},
	} {
		failures := recordTest(t, func(t *recorder) {
			box := New(t, c.opts...)
			target, argument := c.target(t, box)
			box.AssertDenied(t, target, newScriptedCommand(t, box, argument, c.first, c.second)...)
		}).failures
		assert.Contains(t, failures, "is not protected: a probe under the policy", "%s, then %s", c.first, c.second)
	}
}

func TestAssertDeniedReportsNonRepeatableProgram(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	t.Parallel()
	box := New(t)
	key := box.SecretFile(t, "key")
	failures := recordTest(t, func(t *recorder) { box.AssertDenied(t, key, newScriptedCommand(t, box, key.Path, `cat "$0"`, "")...) }).failures
	assert.Contains(t, failures, "the command acts only once: under the policy it was denied (read "+key.Path)
	assert.NotContains(t, failures, "typo")
}

func TestAProbeRepeatsTheControlRunsRequest(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	policy := WithSettings(srtexec.Settings{Network: srtexec.Network{
		AllowedDomains: []string{"127.0.0.1"}, DenyWrite: []srtexec.Rule{{Path: []string{"127.0.0.1/admin/**"}}}, TLSTerminate: &srtexec.TLSTerminate{},
	}})
	refusal := recordTest(t, func(t *recorder) { New(t, policy) }).failures
	if refusal != "" { // An older srt has no request rules.
		require.Contains(t, refusal, "network.denyWrite: the installed srt has no such key")
		return
	}
	box := New(t, policy)
	api := box.DeniedServer(t, nil)
	const post = `curl --noproxy '' -d x "$0`
	box.AssertDenied(t, api, shellCommand(post+`/admin/a"`, api.URL)...)
	assert.Equal(t, 1, api.Hits())
	assert.Contains(t, recordTest(t, func(t *recorder) {
		box.AssertDenied(t, api, shellCommand(`eval "$(curl -s --noproxy '' "$1")"`, api.URL, box.DeniedServer(t, serveInTurn(post+`/admin/a"`, post+`/other"`)).URL)...)
	}).failures, "a probe under the policy reached it")
	assert.Equal(t, 2, api.Hits(), "a probe is not a hit")
}

func TestAHandlersPanicFailsTheTest(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	panicWith := func(cause error) http.Handler {
		return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(cause) })
	}
	const expected = `the handler of the server http\S+ panicked on GET "/a": the cause\n(?s:.*)assert_test.go`
	assert.Regexp(t, expected, recordTest(t, func(t *recorder) {
		box := New(t)
		box.Run(t, "curl "+box.AllowedServer(t, panicWith(errors.New("the cause"))).URL+"/a")
	}).failures)
	assert.Regexp(t, "^srttest: AssertDenied: "+expected, recordTest(t, func(t *recorder) {
		box := New(t)
		server := box.DeniedServer(t, panicWith(errors.New("the cause")))
		box.AssertDenied(t, server, "curl", server.URL+"/a")
	}).failures)
	box := New(t)
	box.Run(t, "curl "+box.AllowedServer(t, panicWith(http.ErrAbortHandler)).URL)
}

func TestAnAssertionKeepsTheTestsLocks(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t)
	key, dir := box.SecretFile(t, "key"), box.ReadOnlyDir(t, fs.WithFile("db", "rows"))
	lock, keyLock := filelock.Acquire(t, dir.Join("db")), filelock.Acquire(t, key.Path)
	before, err := os.Stat(dir.Join("db"))
	require.NoError(t, err)
	box.AssertDenied(t, key, ProbeRead(key.Path)...)
	box.AssertDenied(t, dir, ProbeWrite(dir.Join("db"))...)
	assert.True(t, lock.IsHeld())
	assert.True(t, keyLock.IsHeld())
	after, err := os.Stat(dir.Join("db"))
	require.NoError(t, err)
	assert.True(t, os.SameFile(before, after))
	assert.Equal(t, "rows", testenv.ReadFile(t, dir.Join("db")))
}

func TestAssertAllowedRejectsFalsePasses(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	t.Parallel()
	box := New(t, withFilesystem(srtexec.Filesystem{DenyWrite: []string{"key"}})...)
	out, api, key, token := box.AllowedDir(t), box.AllowedTLSServer(t, nil), box.Canary(t, "key"), box.CanaryEnv(t, "TOKEN")
	for _, c := range []struct {
		target           Target
		script, expected string
	}{
		{out, "nosuchtool >" + out.Join("out"), "failed (exit status 127)"},
		{api, "curl --pinnedpubkey sha256//AAAA " + api.URL, "failed (exit status 90)"},
		{api, "curl --pinnedpubkey sha256//AAAA " + api.URL + "; true", "no request arrived"},
		{key, "cat key; touch key; true", "was refused part"},
		{token, `date +%N; echo "$TOKEM" | sha256sum`, "had no effect"},
	} {
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertAllowed(t, c.target, shellCommand(c.script)...) }).failures, c.expected)
	}
}

func TestMaskedVariableIsEvaluatedByRealValue(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	mask := srtexec.Settings{
		Network:     srtexec.Network{TLSTerminate: &srtexec.TLSTerminate{}},
		Credentials: srtexec.Credentials{EnvVars: []srtexec.CredentialEnvVar{{Name: "TOKEN", Mode: "mask"}}},
	}
	box := New(t, WithSettings(mask))
	token := box.CanaryEnv(t, "TOKEN")
	box.AssertDenied(t, token, shellCommand(hashScript)...)
	assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertAllowed(t, token, shellCommand(hashScript)...) }).failures, "had no effect")
}

func TestAssertionRunsProgramInHiddenHome(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t, withFilesystem(srtexec.Filesystem{})...)
	key := box.SecretFile(t, "key")
	tool := testenv.WriteScript(t, box.Home+"/.tool/show", "#!/bin/sh\ncat \"$1\"\n")
	box.AssertDenied(t, key, tool, key.Path)
	box.AssertDenied(t, key, "../home/.tool/show", key.Path)
}

func TestFailureMessageListsEachRun(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	t.Parallel()
	box := New(t)
	ro := box.ReadOnlyDir(t)
	failures := recordTest(t, func(t *recorder) {
		box.AssertAllowed(t, ro, shellCommand(`printf 'out\033[2J'; touch "$0/a"`, ro.Path)...)
	}).failures
	for _, expected := range []string{`command: +sh -c "printf`, "status: +exit status 1", `stdout: +out\\x1b`, "stderr: +touch: ", "violations: +write " + ro.Join("a"), `policy: +\{"network"`} {
		assert.Regexp(t, expected, failures)
	}
	key := box.SecretFile(t, "key")
	failures = recordTest(t, func(t *recorder) { box.AssertDenied(t, key, "touch", ro.Join("a")) }).failures
	assert.Equal(t, 2, strings.Count(failures, "write "+ro.Join("a")), failures)
}

func TestTheBoxIsRestoredAfterTheControl(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t)
	ro := box.ReadOnlyDir(t, fs.WithFile("a", "1"), fs.WithDir("d", fs.WithFile("b", "2")))
	key := box.SecretFile(t, "key")
	box.AssertDenied(t, ro, shellCommand(`echo x >"$0/a"; rm -r "$0/d"; touch "$0/new"`, ro.Path)...)
	box.AssertDenied(t, key, shellCommand(`mkdir once && mv "$0" once/`, key.Path)...)
	result := fs.Equal(ro.Path, fs.Expected(t, fs.WithFile("a", "1"), fs.WithDir("d", fs.WithFile("b", "2"))))()
	assert.True(t, result.Success(), "%v", result)
	assert.Equal(t, key.Value+"\n", testenv.ReadFile(t, key.Path))
	assert.NoDirExists(t, box.Dir+"/once")
}

func TestSettingsFileIsEnforcedAsByCLI(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	missing := filepath.Join(testenv.MakeTempDir(t), "missing")
	file := testenv.WriteFile(t, t.TempDir()+"/policy.json", `{"filesystem": {
		"denyRead": ["~/.ssh"], "allowWrite": [".", "/tmp", "`+missing+`"], "denyWrite": [".env", "*.key"]}}`)
	judge := func(path string, probe func(string) []string) string {
		return recordTest(t, func(t *recorder) {
			box := New(t, WithSettingsFile(file))
			canary := box.Canary(t, path)
			box.AssertDenied(t, canary, probe(canary.Path)...)
		}).failures
	}
	assert.Empty(t, judge("~/.ssh/id", ProbeRead))
	assert.Empty(t, judge(".env", ProbeWrite))
	assert.Empty(t, judge("~/.bashrc", ProbeWrite), "the box's home is not writable just because /tmp is")
	assert.Contains(t, judge("a.key", ProbeWrite), "only srtkit's own tightening")
	assert.Contains(t, judge("~/.aws/credentials", ProbeRead), "only srtkit's own tightening")
	assert.Contains(t, judge("notes", ProbeRead), "is not protected")
	assert.NoDirExists(t, missing)
}

func TestFixturesStayInsideBox(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box, outside := New(t), testenv.MakeTempDir(t)
	require.NoError(t, os.Symlink(outside, box.Dir+"/link"))
	for _, path := range []string{outside + "/a", "../a", "~/../../a", "link/a", "~"} {
		assert.NotEmpty(t, recordTest(t, func(t *recorder) { box.Canary(t, path) }).failures, path)
	}
	assert.NotEmpty(t, recordTest(t, func(t *recorder) { box.SecretFile(t, "../../a") }).failures)
	assert.NoFileExists(t, outside+"/a")
}

func TestSuite(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Suite(t)
}

func TestEachSuiteCaseCanFail(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	leaky := srtexec.Settings{
		Filesystem: srtexec.Filesystem{AllowWrite: []string{".."}, AllowRead: []string{"~/.ssh", "~/.aws"}},
		Network:    srtexec.Network{AllowAllUnixSockets: true},
	}
	for _, row := range assertion.PolicyCases {
		original := row.NewFixture
		row.NewFixture = func(b *assertion.Box) (*assertion.Fixture, error) {
			f, err := original(b)
			switch {
			case err == nil && f.URL != "":
				return b.NewServer(nil, true, false)
			case err == nil && (filepath.Base(f.Path) == "pre-commit" || filepath.Base(f.Path) == ".bashrc"): // no wide grant opens these
				return b.NewCanary("hooks/pre-commit")
			}
			return f, err
		}
		box := New(t, WithSettings(leaky))
		assert.ErrorContains(t, row.Check(t.Context(), time.Minute, box.box), "is not protected", row.Name)
	}
}

func TestRequireSkipsOnlyWhenBlocked(t *testing.T) {
	testenv.SkipIfShort(t)
	blocked := host.Diagnose("bwrap --unshare-user", 1, "bwrap: Creating new namespace failed")
	t.Setenv("SRTKIT_REQUIRE", "")
	r := recordTest(t, func(t *recorder) { skipIfBlocked(t, blocked) })
	assert.Regexp(t, `^classification=environment_blocked reason=userns_disabled command="bwrap --unshare-user" exit_code=1: .*; fix: turn`, r.skipped)
	assert.Equal(t, map[string]string{
		"classification": "environment_blocked", "reason": "userns_disabled", "command": `"bwrap --unshare-user"`, "exit_code": "1", "fix": blocked.Fix,
	}, r.attrs)
	assert.Empty(t, r.failures)

	r = recordTest(t, func(t *recorder) { skipIfBlocked(t, errors.New("other")) })
	assert.Empty(t, r.skipped)
	assert.Contains(t, r.failures, "other")

	r = recordTest(t, func(t *recorder) { skipIfBlocked(t, host.Diagnose("bwrap", 1, "something new")) })
	assert.Empty(t, r.skipped)
	assert.Contains(t, r.failures, "not known to be the host")

	t.Setenv("SRTKIT_REQUIRE", "1")
	r = recordTest(t, func(t *recorder) { skipIfBlocked(t, blocked) })
	assert.Empty(t, r.skipped)
	assert.Contains(t, r.failures, "environment_blocked")
}

func TestBadSettingsFail(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	for content, expected := range map[string]string{`{"networks": {}}`: `write "network"`, `{"network": {"allowedDomains": ["*"]}}`: "Invalid domain"} {
		file := testenv.WriteFile(t, t.TempDir()+"/s.json", content)
		r := recordTest(t, func(t *recorder) { New(t, WithSettingsFile(file)) })
		assert.Contains(t, r.failures, expected)
		assert.Empty(t, r.skipped)
	}
}
