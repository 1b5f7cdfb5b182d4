//go:build linux

package srtexec_test

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// An approver says yes to some targets, and remembers what it was asked.
type approver struct {
	shouldApprove []string
	mu            sync.Mutex
	asked         []string
}

func (a *approver) approve(_ context.Context, _ *exec.Cmd, v srtexec.Violation) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.asked = append(a.asked, v.Target)
	return slices.Contains(a.shouldApprove, v.Target)
}

func (a *approver) takeRequests() (asked []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	asked, a.asked = a.asked, nil
	return asked
}

func TestApproveIsAskedOnceAboutEachHost(t *testing.T) {
	t.Parallel()
	listed, yes, no, denied := newServer(t, "127.0.0.1:0", false), newServer(t, "127.0.0.1:0", false), newServer(t, "127.0.0.1:0", false), newServer(t, "127.0.0.1:0", false)
	a := &approver{shouldApprove: []string{yes.addr, denied.addr}}
	network := srtexec.Network{AllowedDomains: []string{listed.addr}, DeniedDomains: []string{denied.addr}}
	r := newFixtureDirs(t).withConfig(srtexec.Config{Settings: srtexec.Settings{Network: network}, Approve: a.approve})
	clients := []string{"curl -sf --noproxy ''", `curl -sf --noproxy '' -x "$FTP_PROXY"`}
	if testmode.IsGuarded() {
		clients = append(clients, "curl -sf") // it connects directly
	}
	for _, curl := range clients {
		script := `for url in "$@" "$@"; do ` + curl + ` $url || printf -; done`
		assert.Equal(t, "hellohello--hellohello--", requireSuccess(t, r.newShell(script, listed.URL, yes.URL, no.URL, denied.URL)), curl)
		assert.Equal(t, []string{yes.addr, no.addr}, a.takeRequests(), "each sandbox asks for itself")
	}
	assert.Zero(t, no.hits.Load()+denied.hits.Load())

	instance := r.openInstance()
	for range 2 {
		requireSuccess(t, instance.Command("curl", "-sf", "--noproxy", "", yes.URL))
	}
	requireFailure(t, r.withConfig(srtexec.Config{}).newCommand("curl", "-sf", "--noproxy", "", yes.URL))
	assert.Equal(t, []string{yes.addr}, a.takeRequests())

	network.StrictAllowlist = true
	requireFailure(t, r.withConfig(srtexec.Config{Settings: srtexec.Settings{Network: network}, Approve: a.approve}).newShell(`curl -sf --noproxy '' $1 || curl -sf $1`, yes.URL))
	assert.Empty(t, a.takeRequests())
}

func TestApproveIsAskedOnceAboutEachWrite(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	r.writeFile("hidden", "")
	r.writeFile("existing/file", "")
	a := new(approver)
	for _, name := range strings.Fields("yes dir existing frozen hidden .mcp.json") {
		a.shouldApprove = append(a.shouldApprove, r.dir+"/"+name)
	}
	r = r.withConfig(srtexec.Config{Approve: a.approve, Settings: srtexec.Settings{Filesystem: srtexec.Filesystem{
		AllowWrite: []string{"granted"}, DenyWrite: []string{"frozen"}, DenyRead: []string{"hidden"},
	}}})
	out := requireSuccess(t, r.newShell(`exec 2>/dev/null; mkdir dir; chmod 700 existing
		for f in granted/a yes yes no no dir/a dir/.bashrc existing/file frozen hidden .mcp.json .git/config ~/.token; do echo x >$f && echo $f; done; true`))
	if !testmode.IsGuarded() {
		assert.Equal(t, "granted/a\n", out)
		assert.Empty(t, a.takeRequests())
		return
	}
	assert.Equal(t, "granted/a\nyes\nyes\ndir/a\n", out)
	assert.Equal(t, "dir existing yes no existing/file", strings.ReplaceAll(strings.Join(a.takeRequests(), " "), r.dir+"/", ""))
	a.shouldApprove = nil
	requireFailure(t, r.newShell("echo x >yes"))
}

func TestApprovePanicOrCancellationDenies(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	server := newServer(t, "127.0.0.1:0", false)
	r := newFixtureDirs(t)
	const both = `touch file; curl -sf --noproxy '' "$0"`
	requireFailure(t, r.withConfig(srtexec.Config{Approve: func(context.Context, *exec.Cmd, srtexec.Violation) bool { panic("no") }}).newCommand("sh", "-c", both, server.URL))

	for _, script := range []string{both, both[len("touch file;"):]} {
		ctx, cancel := context.WithCancel(t.Context())
		var cmd *exec.Cmd
		cmd = r.withConfig(srtexec.Config{Approve: func(ctx context.Context, asking *exec.Cmd, _ srtexec.Violation) bool {
			assert.Same(t, cmd, asking)
			cancel()
			<-ctx.Done()
			return true
		}}).CommandContext(ctx, "sh", "-c", script, server.URL)
		cmd.Dir = r.dir
		cmd.Cancel = func() error { return nil } // so that the answer alone stops it
		require.Error(t, cmd.Run())
	}
	assert.Empty(t, listNames(t, r.dir))
	assert.Zero(t, server.hits.Load())
}

func TestOnlyTheCallThatAsksWaits(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	asked, answer := make(chan struct{}), make(chan bool)
	r := newFixtureDirs(t).withConfig(srtexec.Config{Settings: srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{"out"}}}, Approve: func(context.Context, *exec.Cmd, srtexec.Violation) bool {
		asked <- struct{}{}
		return <-answer
	}})
	instance := r.openInstance()
	waiting := instance.Command("touch", "file")
	require.NoError(t, waiting.Start())
	<-asked
	requireSuccess(t, instance.Command("touch", "out/meanwhile"))
	answer <- true
	require.NoError(t, waiting.Wait())

	require.NoError(t, instance.Command("touch", "never").Start())
	<-asked
	require.NoError(t, instance.Close(), "an answer that never comes")
	close(answer)
}

// `make stress` sets SRTKIT_OVERLAPS to 1,000.
func TestManyApprovalsAtOnce(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newFixtureDirs(t).withConfig(srtexec.Config{Approve: func(_ context.Context, cmd *exec.Cmd, v srtexec.Violation) bool {
		return strings.HasSuffix(v.Target, "/"+cmd.Args[1]) // each command may have its first file alone
	}})
	count := getTestSize(t, "SRTKIT_OVERLAPS", 40)
	var wg sync.WaitGroup
	for i, construct := range slices.Repeat([]constructor{r.CommandContext, r.openInstance().CommandContext}, 4) {
		wg.Go(func() {
			for n := i; n < count; n += 8 {
				cmd := construct(t.Context(), "touch", fmt.Sprint("yes", n), fmt.Sprint("no", n))
				cmd.Dir = r.dir
				assert.Error(t, cmd.Run())
			}
		})
	}
	wg.Wait()
	made := listNames(t, r.dir)
	assert.Len(t, made, count)
	assert.NotContains(t, strings.Join(made, " "), "no")
}

func TestOnViolationReportsEachDenialLive(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	server := newServer(t, "127.0.0.1:0", false)
	told := make(chan srtexec.Violation, 10)
	r := newFixtureDirs(t)
	r.writeFile("secret", "")
	token := testenv.WriteFile(t, r.home+"/.tool/token", "")
	socket := listenUnix(t, "unix")
	var shell *exec.Cmd
	r = r.withConfig(srtexec.Config{Settings: srtexec.Settings{Filesystem: srtexec.Filesystem{DenyRead: []string{"secret"}}}, OnViolation: func(cmd *exec.Cmd, v srtexec.Violation) {
		assert.Same(t, shell, cmd)
		told <- v
	}})
	shell = r.newCommand("sh")
	s := startSession(t, shell)
	for _, c := range []struct {
		line, target string
		kind         string
		fix          string
	}{
		{"cat missing ~/.missing; cat secret", r.dir + "/secret", "read", "denyRead"},
		{"cat secret", r.dir + "/secret", "read", "denyRead"},
		{"cat " + token, token, "read", "-allow-read"},
		{"mkdir out", r.dir + "/out", "write", "-preset workdir"},
		{"curl --noproxy '' " + server.URL, server.addr, "connect", "-allow-domain"},
		{"curl --unix-socket /no/such/socket localhost; curl --unix-socket " + socket.path + " localhost", socket.path, "connect", "allowUnixSockets"},
	} {
		fmt.Fprintln(s.in, c.line)
		v := <-told
		assert.Equal(t, c.kind+" "+c.target, fmt.Sprint(v.Kind, " ", v.Target))
		assert.Contains(t, v.Fix, c.fix)
	}
}

func TestASlowCallbackLosesNothing(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	release := make(chan struct{})
	defer close(release)
	r := newFixtureDirs(t).withConfig(srtexec.Config{OnViolation: func(*exec.Cmd, srtexec.Violation) { <-release }})
	cmd := r.newShell("touch $(seq 1500)")
	assert.Len(t, listDenials(t, cmd), 100)
	assert.Equal(t, 1400, srtexec.Inspect(cmd).Dropped)
}

func TestRecord(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	var servers []*countingServer
	var reached, urls []string
	for range 6 {
		server := newServer(t, "127.0.0.1:0", false)
		servers, urls = append(servers, server), append(urls, server.URL)
		reached = append(reached, server.addr)
	}
	r := newFixtureDirs(t).withConfig(srtexec.Config{Record: true, Settings: srtexec.Settings{
		Filesystem: srtexec.Filesystem{AllowWrite: []string{"out"}, DenyRead: []string{"secret"}}, Network: srtexec.Network{AllowedDomains: reached[:5]},
	}})
	for _, name := range []string{"in", "secret", "unread"} {
		r.writeFile(name, "")
	}
	tool := testenv.WriteScript(t, r.dir+"/tool", "#!/bin/sh\n")
	inProject := func(paths []string) string {
		paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !strings.HasPrefix(path, r.dir+"/") })
		return strings.ReplaceAll(strings.Join(paths, " "), r.dir+"/", "")
	}
	for _, construct := range []constructor{r.CommandContext, r.openInstance().CommandContext} {
		cmd := construct(t.Context(), "sh", append([]string{"-c", `cat in secret missing >out/a; mv out/a out/b; touch refused; ./tool; ./in; ./none
			curl -s $0; curl -s --noproxy '' $1 $2 $5; curl -sp --noproxy '' $3; curl -s --noproxy '' -x "$FTP_PROXY" $4 $5; true`}, urls...)...)
		cmd.Dir = r.dir
		requireSuccess(t, cmd)
		footprint := srtexec.Inspect(cmd).Footprint
		assert.Equal(t, "in tool", inProject(footprint.Read))
		assert.Equal(t, "out/a out/b", inProject(footprint.Written))
		assert.Equal(t, "tool", inProject(footprint.Ran))
		assert.Subset(t, footprint.Ran, []string{tool, "/usr/bin/cat"})
		assert.Equal(t, slices.Sorted(slices.Values(reached[:5])), footprint.Reached)
	}
	assert.Zero(t, servers[5].hits.Load())

	unrecorded := newFixture(t).newCommand("cat", "/etc/passwd")
	requireSuccess(t, unrecorded)
	assert.Zero(t, srtexec.Inspect(unrecorded).Footprint)
}
