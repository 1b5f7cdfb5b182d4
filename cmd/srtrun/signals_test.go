//go:build linux || darwin

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

// printSignals prints each signal's number, up to a TERM.
func printSignals() {
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, syscall.SIGHUP, syscall.SIGINT, syscall.SIGUSR1, syscall.SIGTERM)
	fmt.Println("ready")
	for sig := range caught {
		fmt.Printf("%d\n", sig)
		if sig == syscall.SIGTERM {
			return
		}
	}
}

// waitForDelivery gives a second copy of a signal the time to show, and a launcher the time to listen.
func waitForDelivery() { time.Sleep(200 * time.Millisecond) }

func getExecutable(t *testing.T) string {
	t.Helper()
	path, err := os.Executable()
	require.NoError(t, err)
	return path
}

func expectEachSignalOnce(t *testing.T, pid int, line func() string) {
	t.Helper()
	for _, c := range []struct {
		to  int
		sig syscall.Signal
	}{{pid, syscall.SIGINT}, {-pid, syscall.SIGUSR1}, {-pid, syscall.SIGINT}, {pid, syscall.SIGHUP}, {-pid, syscall.SIGTERM}} {
		waitForDelivery()
		require.NoError(t, syscall.Kill(c.to, c.sig))
		require.Equal(t, fmt.Sprintf("%d", c.sig), line())
	}
}

func TestEachSignalArrivesOnce(t *testing.T) {
	r := newUser(t).startSrtrun(getExecutable(t), "print-signals")
	expectEachSignalOnce(t, r.Process.Pid, r.readLine)
	assert.Zero(t, r.waitForExit())
}

func TestEachSignalArrivesOnceOnATerminal(t *testing.T) {
	cmd := newUser(t).newCommand("srtrun", getExecutable(t), "print-signals")
	terminal, err := pty.Start(cmd)
	require.NoError(t, err)
	defer terminal.Close()
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	screen := bufio.NewReader(terminal)
	line := func() string {
		text, _ := screen.ReadString('\n')
		return strings.TrimPrefix(strings.TrimSpace(text), "^C")
	}
	require.Equal(t, "ready", line())
	_, err = terminal.WriteString("\x03")
	require.NoError(t, err)
	require.Equal(t, "2", line())
	expectEachSignalOnce(t, cmd.Process.Pid, line)
	assert.NoError(t, cmd.Wait())
}

func TestAGroupSignalReachesChildrenAndEndsSrtrun(t *testing.T) {
	r := newUser(t).startSrtrun("-c", "echo ready; sleep 600; echo survived") // bash waits for sleep to die of it too
	waitForDelivery()
	require.NoError(t, syscall.Kill(-r.Process.Pid, syscall.SIGINT))
	rest, err := io.ReadAll(r.stdout)
	require.NoError(t, err)
	assert.Empty(t, rest)
	assert.Equal(t, syscall.SIGINT, r.waitForExit().Signal())
}

func TestStopAndContinue(t *testing.T) {
	r := newUser(t).startSrtrun(getExecutable(t), "print-signals")
	waitForDelivery()
	require.NoError(t, syscall.Kill(-r.Process.Pid, syscall.SIGTSTP))
	require.Eventually(t, func() bool { return isStopped(r.Process.Pid) }, 30*time.Second, 10*time.Millisecond)
	require.NoError(t, syscall.Kill(-r.Process.Pid, syscall.SIGCONT))
	expectEachSignalOnce(t, r.Process.Pid, r.readLine)
	assert.Zero(t, r.waitForExit())
}

func TestIgnoredSIGHUPIsInherited(t *testing.T) {
	u := newUser(t)
	const job = "kill -HUP $$; echo alive"
	assert.Equal(t, "alive\n", u.runCommand(u.newCommand("nohup", "srtrun", "-c", job)).stdout)
	assert.Equal(t, result{code: -1}, u.runSrtrun("-c", job))
}

func TestStdoutEndsWhenTheCommandClosesIt(t *testing.T) {
	r := newUser(t).startSrtrun("-c", "echo ready; exec sleep 600 >&-")
	_, err := io.ReadAll(r.stdout)
	assert.NoError(t, err)
}

func TestSignalPreservesCheckout(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		u := newUser(t)
		r := u.startSrtrun("-merge", "-branch", "work", "-c", "git commit -qm saved --allow-empty; echo draft > file; echo ready; sleep 600")
		waitForDelivery()
		require.NoError(t, syscall.Kill(-r.Process.Pid, sig))
		assert.Equal(t, sig, r.waitForExit().Signal())
		assert.Equal(t, "draft\n", testenv.ReadFile(t, parseKeptPath(t, u, r.stderr.String())+"/file"))
		assert.Equal(t, "Start", u.Git(t, "log", "--format=%s"))

		assert.Contains(t, u.requireStatus(0, "-merge", "-branch", "work", "-c", "git add -A && git commit -qm finished"), "going on")
		assert.Equal(t, "finished\nsaved\nStart", u.Git(t, "log", "--format=%s"))
	}
}
