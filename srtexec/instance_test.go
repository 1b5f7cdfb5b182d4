//go:build linux

package srtexec_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/srtexec"
)

func TestInstanceCommandsShareASandbox(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	instance := r.openInstance()
	pid := requireSuccess(t, instance.Command("sh", "-c", `echo shared >"$TMPDIR/file"; sleep 600 >/dev/null 2>&1 & printf $!`))
	const look = `cat "$TMPDIR/file" && kill -0 $0`
	assert.Equal(t, "shared\n", requireSuccess(t, instance.Command("sh", "-c", look, pid)))
	requireFailure(t, r.openInstance().Command("sh", "-c", look, pid))
	assert.Equal(t, r.dir+"\n", requireSuccess(t, instance.Command("pwd")))
	requireFailure(t, instance.Command("touch", r.home+"/file"))

	var wg sync.WaitGroup
	for i := range 32 { // each ends only once all have begun
		wg.Go(func() {
			out, err := instance.Command("sh", "-c", `touch "$TMPDIR/n$0"; until [ $(ls "$TMPDIR" | wc -l) = 33 ]; do sleep 0.2; done; echo $0`, fmt.Sprint(i)).Output()
			assert.NoError(t, err)
			assert.Equal(t, fmt.Sprintln(i), string(out))
		})
	}
	wg.Wait()
}

func TestKillingOneCommandOfAnInstance(t *testing.T) {
	t.Parallel()
	instance := newFixture(t).openInstance()
	victim, other := startSession(t, instance.Command("sh", "-c", "sleep 600 & echo; wait")), startSession(t, instance.Command("sh", "-c", "echo; read _; echo alive"))
	victim.readLine()
	other.readLine()
	require.NoError(t, victim.Process.Kill())
	_, err := victim.closeAndWait() // the child would hold the pipe
	require.ErrorContains(t, err, "killed")
	out, err := other.closeAndWait()
	require.NoError(t, err)
	assert.Equal(t, "alive\n", out)
}

func TestAnInstanceThatEnds(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	for expected, end := range map[string]func(*srtexec.Instance){
		"the sandbox is closed": func(i *srtexec.Instance) { require.NoError(t, i.Close()) },
		"the sandbox died": func(i *srtexec.Instance) {
			require.Error(t, i.Command("sh", "-c", "kill -9 $PPID; sleep 600").Run())
		},
	} {
		instance := r.openInstance()
		s := startSession(t, instance.Command("sh", "-c", "sleep 600 & echo; wait"))
		s.readLine()
		end(instance)
		_, err := s.closeAndWait()
		require.Error(t, err)
		assert.Equal(t, "srtexec: "+expected+"\n", s.stderr.String())
		assert.ErrorContains(t, instance.Command("true").Run(), expected)
		_, err = instance.DialContext(t.Context(), "tcp", "127.0.0.1:1")
		assert.ErrorContains(t, err, expected)
		died := expected == "the sandbox died"
		assert.Equal(t, died, errors.Is(srtexec.Inspect(s.Cmd).Err, srtexec.ErrSandboxStopped))
		assert.Equal(t, died, errors.Is(err, srtexec.ErrSandboxStopped))
		assert.Equal(t, died, errors.Is(instance.Close(), srtexec.ErrSandboxStopped))
		assert.Empty(t, listNames(t, r.dir))
	}
}

func TestAStoppedAgentCannotHangACancel(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	for _, construct := range []constructor{r.CommandContext, r.openInstance().CommandContext} {
		ctx, cancel := context.WithCancel(t.Context())
		cmd := construct(ctx, "sh", "-c", "read _; kill -STOP $PPID; echo; sleep 600")
		cmd.Dir = r.dir
		s := startSession(t, cmd)
		fmt.Fprintln(s.in)
		s.readLine()
		cancel()
		_, err := s.closeAndWait()
		require.ErrorContains(t, err, "killed")
	}
}

func TestDialContextReachesAServerInside(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	instance := r.openInstance()
	line := getHelperCommand("serve", "127.0.0.1:0")
	addr := startSession(t, instance.Command(line[0], line[1:]...)).readLine()

	client := &http.Client{Timeout: testTimeout, Transport: &http.Transport{DialContext: instance.DialContext}}
	defer client.CloseIdleConnections()
	response, err := client.Get("http://" + addr)
	require.NoError(t, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	assert.Equal(t, "from inside", string(body))
	assert.Equal(t, "from inside", requireSuccess(t, instance.Command("curl", "-sSf", addr)))

	_, err = r.openInstance().DialContext(t.Context(), "tcp", addr)
	require.ErrorIs(t, err, syscall.ECONNREFUSED, "another instance has another loopback")
	_, err = instance.DialContext(t.Context(), "udp", addr)
	require.ErrorContains(t, err, "unknown network")
	expired, cancel := context.WithTimeout(t.Context(), -time.Second)
	defer cancel()
	_, err = instance.DialContext(expired, "tcp", addr)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = r.Open(t.Context(), r.dir+"/missing")
	assert.ErrorIs(t, err, syscall.ENOENT)
}

func TestInstanceOutlivesTheContextOfOpen(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	for range 20 { // only the first waits for its agent on the goroutine that calls Open
		ctx, cancel := context.WithCancel(t.Context())
		instance, err := r.Open(ctx, r.dir)
		cancel()
		require.NoError(t, err)
		requireSuccess(t, instance.Command("true"))
		require.NoError(t, instance.Close())
	}
}
