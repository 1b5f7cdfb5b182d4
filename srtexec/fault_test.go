//go:build linux

package srtexec_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

// victimScript leaves $1 if it is not sandboxed, and says "done" only at its end.
const victimScript = `touch "$1" 2>/dev/null; sleep 600 >/dev/null 2>&1 & sleep 0.15; echo done`

const commandArgs = `^sh -c touch|^sleep `

// `make stress` sets SRTKIT_FAULTS to 500.
func TestKillsAtRandomMoments(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	random := rand.New(rand.NewPCG(1, 2))
	escaped := filepath.Join(testenv.MakeTempDir(t), "escaped")
	kills := getTestSize(t, "SRTKIT_FAULTS", 40)
	descriptors := len(listNames(t, "/proc/self/fd"))

	r := newIsolatedFixture(t, srtexec.Settings{Filesystem: writableWorkDir})
	outcomes := map[string]int{}
	for _, victim := range []struct{ name, args string }{
		{"launcher", `^/proc/\S+/exe `}, {"agent", agentArgs}, {"bwrap", bwrapArgs}, {"worker", workerArgs},
	} {
		for landed := 0; landed < kills/5; {
			// Short waits are likelier, since that is where the races are.
			wait := time.Duration(random.Float64() * random.Float64() * float64(150*time.Millisecond))
			if hit, outcome := killOnce(t, r, victim.args, wait, escaped); hit {
				landed++
				outcomes[victim.name+": "+outcome]++
			}
			assert.Equal(t, "next\n", requireSuccess(t, r.newCommand("echo", "next")))
		}
	}
	require.NoError(t, r.Close())
	requireNothingLeft(t, r.dir)
	assert.Len(t, listNames(t, "/proc/self/fd"), descriptors)

	env := []string{"SRTKIT_SETTINGS=" + writeSettingsFile(t, testenv.MakeTempDir(t), srtexec.Settings{Filesystem: writableWorkDir})}
	for range kills / 5 {
		cmd := newCallerCommand(t, env, "run", "sh", "-c", victimScript+"; wait", "sh", escaped)
		require.NoError(t, cmd.Start())
		// Half of these come while the worker starts, and half around the sandbox's start.
		for deadline := time.Now().Add(testTimeout); outcomes["caller"]%2 == 0 && !isSandboxStarting(); time.Sleep(100 * time.Microsecond) {
			require.True(t, time.Now().Before(deadline))
		}
		time.Sleep(time.Duration(random.Int64N(int64([]time.Duration{25, 200}[outcomes["caller"]%2] * time.Millisecond))))
		require.NoError(t, cmd.Process.Kill())
		require.Error(t, cmd.Wait())
		requireNothingLeft(t, cmd.Dir)
		outcomes["caller"]++
	}
	assert.NoFileExists(t, escaped)
	t.Log(outcomes)
}

func isSandboxStarting() bool {
	found, _ := filepath.Glob(os.Getenv("SRTKIT_RUNTIME_DIR") + "/*/*/*/tmp")
	return found != nil
}

func killOnce(t *testing.T, r *fixture, victim string, wait time.Duration, escaped string) (hit bool, outcome string) {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := r.CommandContext(ctx, "sh", "-c", victimScript, "sh", escaped)
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, &stdout, &stderr
	ended, killed := make(chan struct{}), make(chan bool)
	go func() {
		for time.Sleep(wait); ; {
			select {
			case <-ended:
				killed <- false
				return
			default:
			}
			if found := findDescendants(victim); found != nil {
				killed <- syscall.Kill(found[0].pid, syscall.SIGKILL) == nil
				return
			}
		}
	}()
	err := cmd.Run()
	require.NoError(t, ctx.Err(), "Wait hung")
	require.Empty(t, findDescendants(commandArgs), "the command outlived its sandbox")
	require.Empty(t, listNames(t, r.dir))
	close(ended)
	hit = <-killed

	switch report := srtexec.Inspect(cmd); {
	case err == nil:
		require.Equal(t, "done\n", stdout.String(), "a false success")
		return hit, "finished"
	case cmd.ProcessState == nil:
		require.NotErrorIs(t, err, srtexec.ErrEnvironmentBlocked)
		return hit, "Start failed"
	case cmd.ProcessState.Exited():
		require.Equal(t, srtexec.FailureStatus, cmd.ProcessState.ExitCode())
		require.Error(t, report.Err)
		require.Regexp(t, `^srtexec: [^\n]+\n$`, stderr.String())
		return hit, "125"
	}
	return hit, "killed"
}

func TestNoZombieIsLeftForInit(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	r := newIsolatedFixture(t, srtexec.Settings{Filesystem: writableWorkDir})
	for range 5 {
		requireSuccess(t, r.newShell("sleep 600 >/dev/null 2>&1 &"))
		cmd := r.newCommand("sleep", "600")
		require.NoError(t, cmd.Start())
		require.NoError(t, cmd.Process.Signal(os.Kill))
		require.Error(t, cmd.Wait())
	}
	require.NoError(t, r.Close())
	assert.Empty(t, listDescendants(), "this process adopts orphans, and has not reaped any")
}
