//go:build linux

package srtexec_test

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// listPooledAgents runs commands until two sandboxes are pooled, and returns their agents' namespaces.
func (r *fixture) listPooledAgents() (namespaces []string) {
	r.t.Helper()
	for range 2 {
		requireSuccess(r.t, r.newCommand("true"))
	}
	require.Eventually(r.t, func() bool {
		namespaces = nil
		for _, agent := range findDescendants(agentArgs) {
			// Only root may look at an agent, so ask srt's helper above it.
			if name, err := os.Readlink("/proc/" + strconv.Itoa(agent.parent) + "/ns/net"); err == nil {
				namespaces = append(namespaces, name+"\n")
			}
		}
		return len(namespaces) == 2 && len(findDescendants(bwrapArgs)) == 2
	}, testTimeout, time.Millisecond)
	return namespaces
}

func TestPooledSandboxIsUsedOnceAndCleanedUp(t *testing.T) {
	testmode.RequireGuard(t)
	if !runIsolated(t) {
		return
	}
	sandbox.Workers.IdleTimeout = 3 * time.Second
	r := newIsolatedFixture(t, srtexec.Settings{Filesystem: writableWorkDir})
	waiting := r.listPooledAgents()
	assert.Empty(t, listNames(t, r.dir))
	first := requireSuccess(t, r.newShell(`touch "$TMPDIR/left"; readlink /proc/self/ns/net`))
	assert.True(t, slices.Contains(waiting, first), "it was pooled")
	for range getTestSize(t, "SRTKIT_COMMANDS", 10) {
		requireSuccess(t, r.newShell(`test ! -e "$TMPDIR/left" && touch "$TMPDIR/left"`))
	}
	require.Eventually(t, func() bool { return len(listDescendants()) == 0 }, testTimeout, 10*time.Millisecond, "they retire when idle")
}

func TestPooledSandboxIsInvalidatedByChanges(t *testing.T) {
	testmode.RequireGuard(t)
	if !runIsolated(t) {
		return
	}
	r := newIsolatedFixture(t, srtexec.Settings{Filesystem: srtexec.Filesystem{DenyRead: []string{"**/.env", "named", "replaced"}}})
	r.writeFile("replaced", "")
	testenv.WriteFile(t, r.home+"/.gitconfig", "")
	for _, c := range []struct{ change, look, expected string }{
		{"mkdir a; echo secret >a/.env", "cat a/.env", ""},
		{"echo secret >named", "cat named", ""},
		{"echo secret >new; mv new replaced", "cat replaced", ""},
		{"echo new >~/notes", "cat ~/notes", "new\n"},
		{"echo '#new' >~/t; mv ~/t ~/.gitconfig", "cat ~/.gitconfig", "#new\n"},
	} {
		r.listPooledAgents()
		requireSuccess(t, r.runHostScript(c.change))
		assert.Equal(t, c.expected, requireSuccess(t, r.newShell(c.look+" 2>/dev/null; true")), c.change)
	}
	r.listPooledAgents()
	syscall.Umask(0o057)
	assert.Equal(t, "0057\n", requireSuccess(t, r.newShell("umask")))
	r.listPooledAgents()
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_CPU, &syscall.Rlimit{Cur: 9999, Max: 9999}))
	assert.Equal(t, "9999\n", requireSuccess(t, r.newShell("ulimit -t")))
	require.NoError(t, r.Close())
	requireNothingLeft(t)
}

func TestNodeStartsOnlyWhenItIsNeeded(t *testing.T) {
	testmode.RequireGuard(t)
	if !runIsolated(t) {
		return
	}
	policy := srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{".", "~"}, DenyRead: []string{"secret"}}}
	first := newIsolatedFixture(t, policy)
	first.writeFile("secret", "")
	requireFailure(t, first.newCommand("cat", "secret"))
	require.Len(t, findDescendants(workerArgs), 1)
	require.NoError(t, first.Close())

	r := first.withConfig(srtexec.Config{Settings: policy})
	requireFailure(t, r.newCommand("cat", "secret"))
	answers := host.InstallDir() + "/answers"
	assert.Contains(t, requireFailure(t, r.newShell(`for f in "$1"/*; do echo >>$f || mv "$1" ~/moved; done`, answers)), "Read-only")
	assert.Empty(t, findDescendants(workerArgs))

	server := newServer(t, "127.0.0.1:0", false)
	assert.Equal(t, []string{"connect " + server.addr}, listDenials(t, r.newCommand("curl", "--noproxy", "", server.URL)))
	assert.Len(t, findDescendants(workerArgs), 1)

	// What was remembered for a file does not serve for a directory.
	requireSuccess(t, r.runHostScript("rm secret; mkdir secret; echo x >secret/key"))
	requireFailure(t, r.newCommand("cat", "secret/key"))
	require.NoError(t, r.Close())

	for _, damage := range []func(string) string{
		func(string) string { return `{"Program": "cut short` },
		func(string) string { return "{}" },
		func(answer string) string { return strings.Replace(answer, `"--unshare-net",`, "", 1) },
	} {
		for _, name := range listNames(t, answers) {
			testenv.WriteFile(t, answers+"/"+name, damage(testenv.ReadFile(t, answers+"/"+name)))
		}
		r := first.withConfig(srtexec.Config{Settings: policy})
		requireFailure(t, r.newCommand("cat", "secret/key"))
		require.NoError(t, r.Close())
	}
}

func TestNodesFetchReachesAllowedHosts(t *testing.T) {
	t.Parallel()
	plain, secure, other := newServer(t, "127.0.0.2:0", false), newServer(t, "127.0.0.1:0", true), newServer(t, "127.0.0.3:0", false)
	allowed := []string{plain.addr, secure.addr}
	if !testmode.IsGuarded() { // fetch must use the proxy, which alone serves an entry without a port
		allowed = []string{"127.0.0.2", "127.0.0.1"}
	}
	r := newFixtureDirs(t).withNetwork(srtexec.Network{AllowedDomains: allowed})
	fetch := func(url string) *exec.Cmd {
		cmd := r.newCommand("node", "-e", `fetch(process.argv[1]).then(r => r.ok ? r.text() : process.exit(1)).then(t => process.stdout.write(t))`, url)
		cmd.Env = append(cmd.Env, "NO_PROXY=localhost", "no_proxy=localhost", "NODE_OPTIONS=--no-deprecation", "NODE_EXTRA_CA_CERTS="+r.writeFile("ca.pem", secure.writeCertificate()))
		return cmd
	}
	assert.Equal(t, "hello", requireSuccess(t, fetch(plain.URL)))
	assert.Equal(t, "hello", requireSuccess(t, fetch(secure.URL)))
	requireFailure(t, fetch(other.URL))
	assert.Zero(t, other.hits.Load())
}

func TestVariablesThatHoldListsAreJoinedWithSrts(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withConfig(srtexec.Config{
		Settings: srtexec.Settings{Git: settings.Git{SafeDirectories: []string{"/safe"}}},
		Env:      []string{"JAVA_TOOL_OPTIONS=-Xmx1g", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=user.name", "GIT_CONFIG_VALUE_0=A"},
	})
	assert.Regexp(t, `^(-javaagent:\S+ )?-Xmx1g\nA\n/safe\n`, requireSuccess(t, r.newShell(`echo "$JAVA_TOOL_OPTIONS"; git config user.name; git config --get-all safe.directory`)))
}
