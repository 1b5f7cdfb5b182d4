//go:build linux

package srtexec_test

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/srtexec"
)

const mebibyte = 1 << 20

// Each runaway here ends by itself, and stays small.
func TestPassingALimitEndsTheSandbox(t *testing.T) {
	t.Parallel()
	const hold = `python3 -c 'import time; held = b"x" * (40 << 20); time.sleep(20)'`
	const spin = `python3 -c 'import time
while time.process_time() < 0.2: pass'`
	for _, c := range []struct {
		name, says, within, beyond string
		limits                     srtexec.Limits
	}{
		{"memory of several processes", "memory", "true", hold + "&" + hold + "&" + hold + "& wait", srtexec.Limits{Memory: 100 * mebibyte}},
		{"memory in /dev/shm", "memory", "head -c 1M /dev/zero >/dev/shm/a", "head -c 120M /dev/zero >/dev/shm/a; sleep 20", srtexec.Limits{Memory: 100 * mebibyte}},
		{"memory in a memory file", "memory", "true", `python3 -c 'import os, time
fd = os.memfd_create("a")
for _ in range(120): os.write(fd, bytes(1 << 20))
time.sleep(20)'`, srtexec.Limits{Memory: 100 * mebibyte}},
		{"time of processes that have ended", "CPU", spin, "for i in 1 2 3 4 5 6 7 8; do " + spin + "; done; sleep 20", srtexec.Limits{CPU: time.Second}},
		{"processes", "procs", "sleep 0.1 & sleep 0.1 & wait", "for i in $(seq 20); do setsid sleep 20 & done; wait", srtexec.Limits{Procs: 8}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newFixtureDirs(t).withConfig(srtexec.Config{Limits: c.limits, Env: []string{"PATH=/usr/bin:/bin"}})
			requireSuccess(t, r.newShell(c.within))
			instance := r.openInstance()
			for _, cmd := range []*exec.Cmd{r.newShell(c.beyond), instance.Command("sh", "-c", c.beyond)} {
				require.Error(t, cmd.Run())
				report := srtexec.Inspect(cmd)
				require.ErrorIs(t, report.Err, srtexec.ErrLimit)
				assert.ErrorContains(t, report.Err, c.says)
				assert.Positive(t, report.Usage.PeakMemory)
			}
			assert.ErrorIs(t, instance.Close(), srtexec.ErrLimit)
		})
	}
}

func TestNodeAndGoStartUnderModestLimits(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withConfig(srtexec.Config{Limits: srtexec.Limits{Memory: 128 * mebibyte, Procs: 1, CPU: 10 * time.Second}})
	requireSuccess(t, r.newCommand("node", "-e", "setTimeout(() => {}, 50)"))
	requireSuccess(t, r.newCommand(getHelperCommand("fds", "3")...))
}

func TestALimitThatCannotBeEnforcedIsAnError(t *testing.T) {
	t.Parallel()
	_, err := srtexec.New(srtexec.Config{Limits: srtexec.Limits{Procs: -1}})
	require.ErrorContains(t, err, "negative")
	_, err = srtexec.New(srtexec.Config{Limits: srtexec.Limits{Procs: 1}, Settings: srtexec.Settings{EnableWeakerNestedSandbox: true}})
	require.ErrorContains(t, err, "cannot be enforced")
}

func TestUsageIsTheCommands(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	const work = `import sys, time
held = b"x" * (150 << 20)
while time.process_time() < 0.2: pass
print(flush=True)
sys.stdin.read()`
	for _, killed := range []bool{false, true} {
		for _, cmd := range []*exec.Cmd{r.newCommand("/usr/bin/python3", "-c", work), r.openInstance().Command("/usr/bin/python3", "-c", work)} {
			s := startSession(t, cmd)
			s.readLine()
			if killed {
				require.NoError(t, cmd.Process.Kill())
				_ = cmd.Wait()
			} else {
				_, _ = s.closeAndWait()
			}
			used := srtexec.Inspect(cmd).Usage
			assert.InDelta(t, 165*mebibyte, used.PeakMemory, 15*mebibyte)
			assert.GreaterOrEqual(t, used.CPU, 150*time.Millisecond)
		}
	}
}

func TestCancellingEndsAllThatACommandStarted(t *testing.T) {
	t.Parallel()
	instance := newFixture(t).openInstance()
	bystander := startSession(t, instance.Command("sh", "-c", "setsid sleep 600 >/dev/null 2>&1 & echo $!"))
	spared := bystander.readLine()
	for _, sig := range []os.Signal{os.Kill, syscall.SIGTERM} {
		ctx, cancel := context.WithCancel(t.Context())
		cmd := instance.CommandContext(ctx, "bash", "-c", `ulimit -x 5; (setsid env -i sleep 600 &); set -m; sleep 600 & echo; wait`)
		cmd.Cancel = func() error { return cmd.Process.Signal(sig) }
		s := startSession(t, cmd)
		s.readLine()
		cancel()
		_, err := s.closeAndWait() // any of them would hold the pipe
		require.Error(t, err)
	}
	requireSuccess(t, instance.Command("sh", "-c", "kill -0 "+spared))
}
