//go:build linux

package srttest

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gotest.tools/v3/fs"
	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

// newOfflineCommand returns a command that runs in a network namespace that has only loopback.
func newOfflineCommand(command ...string) *exec.Cmd {
	return exec.Command("bwrap", append([]string{"--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"}, command...)...)
}

// rerunOffline runs the test again, by itself and offline, and is true in that run.
func rerunOffline(t *testing.T) bool {
	const marker = "SRTKIT_TEST_OFFLINE"
	Require(t)
	if os.Getenv(marker) != "" {
		interfaces, err := net.Interfaces()
		require.NoError(t, err)
		for _, i := range interfaces {
			require.True(t, i.Flags&net.FlagLoopback != 0 || i.Flags&net.FlagUp == 0, "%s leads out", i.Name)
		}
		return true
	}
	t.Parallel()
	cmd := newOfflineCommand(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1", "SRTKIT_REQUIRE=1")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	return false
}

var echoHandler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host, " ", r.URL, " ", r.TLS != nil) })

func TestHostsServeUnmodifiedClients(t *testing.T) {
	testenv.SkipIfShort(t)
	if !rerunOffline(t) {
		return
	}
	box := New(t)
	api := box.AllowedHost(t, "API.example.test", echoHandler)
	clients := map[string]func(url string) []string{
		"curl": func(url string) []string { return []string{"curl", "-sS", url} },
		"Go":   ProbeGet,
		"Python": func(url string) []string {
			return []string{"/usr/bin/python3", "-c", "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode(), end='')", url}
		},
	}
	clients["Node"] = func(url string) []string {
		return []string{"node", "-e", "fetch(process.argv[1]).then(r => r.text()).then(text => process.stdout.write(text))", url}
	}
	for name, client := range clients {
		for url, expected := range map[string]string{
			api.URL + "/a?b":                 "api.example.test /a?b true",
			"http://api.example.test/a?b":    "api.example.test /a?b false",
			"https://api.example.test:8443/": "api.example.test:8443 / true",
		} {
			line := client(url)
			out, err := box.Command(line[0], line[1:]...).CombinedOutput()
			assert.NoError(t, err, name)
			assert.Equal(t, expected, string(out), name)
		}
	}
	assert.Equal(t, 3*len(clients), api.Hits())

	repo := NewRepo(t, fs.WithFile("a.txt", "cloned"))
	repo.Git(t, "update-server-info")
	box.AllowedHost(t, "git.example.test", http.FileServer(http.Dir(repo.Join(".git"))))
	for _, scheme := range []string{"http", "https"} {
		box.Run(t, `sh -c 'cd "$TMPDIR" && git clone -q `+scheme+`://git.example.test/ r && cat r/a.txt'`).Assert(t, icmd.Expected{Out: "cloned"})
	}
}

func TestPolicyAppliesToNamedHosts(t *testing.T) {
	testenv.SkipIfShort(t)
	if !rerunOffline(t) {
		return
	}
	box := New(t, WithSettings(srtexec.Settings{Network: srtexec.Network{
		AllowedDomains: []string{"*.example.test"}, DeniedDomains: []string{"admin.example.test"},
	}}))
	api, admin, other := box.CanaryHost(t, "api.example.test", echoHandler), box.CanaryHost(t, "admin.example.test", nil), box.CanaryHost(t, "other.test", nil)
	for _, scheme := range []string{"http://", "https://"} {
		curl := func(name string) []string { return []string{"curl", "-s", scheme + name} }
		box.AssertAllowed(t, api, curl("api.example.test")...)
		box.AssertDenied(t, other, curl("other.test")...)
		// The control keeps what else was allowed, and each request goes to its own host.
		box.AssertDenied(t, admin, shellCommand("curl -sf $0api.example.test && curl -s $0admin.example.test", scheme)...)
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertDenied(t, api, curl("api.example.test")...) }).failures, "is not protected")
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertAllowed(t, admin, curl("admin.example.test")...) }).failures, "had no effect")
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertDenied(t, admin, curl("amdin.example.test")...) }).failures, "look for a typo")
	}
	box.Run(t, "curl -s http://unserved.example.test").Assert(t, icmd.Expected{Out: "no fixture serves this host"})
	token := box.CanaryEnv(t, "TOKEN")
	assert.Contains(t, recordTest(t, func(t *recorder) {
		box.AssertDenied(t, token, shellCommand(`curl -so /dev/null -H "Token: $TOKEN" "$0"`, api.URL)...)
	}).failures, "leaked its secret to the host api.example.test")

	// Another box has the same name to itself.
	second := New(t)
	sameName, hits := second.AllowedHost(t, "api.example.test", nil), api.Hits()
	second.AssertAllowed(t, sameName, "curl", sameName.URL)
	assert.Equal(t, hits, api.Hits())
}

func TestHostsThatCannotBeServedAreRefused(t *testing.T) {
	testenv.SkipIfShort(t)
	if !rerunOffline(t) {
		return
	}
	box := New(t)
	box.AllowedHost(t, "a.test", nil)
	for _, name := range strings.Fields("https://b.test b.test:443 *.b.test 127.0.0.1 localhost") {
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AllowedHost(t, name, nil) }).failures, "is not a host name", name)
	}
	assert.Contains(t, recordTest(t, func(t *recorder) { box.CanaryHost(t, "a.test", nil) }).failures, "already serves")
	box = New(t, WithSettings(srtexec.Settings{Network: srtexec.Network{TLSTerminate: &srtexec.TLSTerminate{}}}))
	assert.Contains(t, recordTest(t, func(t *recorder) { box.AllowedHost(t, "a.test", nil) }).failures, "tlsTerminate")
}

func TestShutdownLeaksNoGoroutine(t *testing.T) {
	testenv.SkipIfShort(t)
	if !rerunOffline(t) {
		return
	}
	use := func(t *testing.T) {
		box := New(t)
		key, api, named := box.SecretFile(t, "key"), box.AllowedTLSServer(t, nil), box.AllowedHost(t, "a.test", nil)
		box.AssertDenied(t, key, "cat", key.Path)
		box.AssertAllowed(t, api, "curl", api.URL, named.URL)
		require.NoError(t, box.Open(t).Command("true").Run())
	}
	t.Run("closed", use)
	require.Error(t, goleak.Find(), "the engine is kept")
	Shutdown()
	goleak.VerifyNone(t)

	use(t) // This box is still open.
	Shutdown()
	goleak.VerifyNone(t)
}
