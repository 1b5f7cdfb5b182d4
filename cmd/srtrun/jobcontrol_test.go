//go:build linux

package main

import (
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// editor reads keys raw, and stops its own group at the first, as vim does at Ctrl-Z.
const editor = `stty raw; echo "re"ady; head -c 1 >/dev/null; stty sane; kill -TSTP 0; echo "re"sumed; read -r line; echo "got $line"`

func TestCtrlZ(t *testing.T) {
	u := newUser(t).withEnv("PS1=prompt>", "EDITOR_JOB="+editor, `PLAIN_JOB=echo "re"ady; read -r line; echo "got $line"`)
	for _, line := range []string{`srtrun -c "$EDITOR_JOB"`, `srtrun -c "$PLAIN_JOB"`, `srtrun -ask -c "$EDITOR_JOB"`, `srtrun -c "$PLAIN_JOB" | cat`} {
		s := u.startOnTerminal(t, "bash", "--norc", "-i")
		s.waitForPattern("prompt>")
		s.sendKeys(line + "\r")
		s.waitForPattern("ready")
		waitForDelivery()
		s.sendKeys("\x1a")
		assert.NotContains(t, s.waitForPattern("Stopped"), "resumed", line)
		s.waitForPattern("prompt>")
		s.sendKeys("fg\r")
		s.waitForPattern("srtrun.*\n")
		waitForDelivery()
		s.sendKeys("hello\r")
		s.waitForPattern("got hello")
		s.waitForPattern("prompt>")
		s.sendKeys("exit\r")
	}
}

func TestCtrlZWithoutAShellDoesNothing(t *testing.T) {
	s := newUser(t).startOnTerminal(t, "srtrun", "-c", editor)
	s.waitForPattern("ready")
	s.sendKeys("\x1a")
	s.waitForPattern("resumed")
	s.sendKeys("hello\r")
	s.waitForPattern("got hello")
}

func TestAPassedPipeEndsWhenTheCommandClosesIt(t *testing.T) {
	read, write, err := os.Pipe()
	require.NoError(t, err)
	defer read.Close()
	require.NoError(t, read.SetReadDeadline(time.Now().Add(time.Minute)))
	cmd := newUser(t).newCommand("srtrun", "-c", "echo sent >&3; exec sleep 600 3>&-")
	cmd.ExtraFiles = []*os.File{write}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	require.NoError(t, write.Close())
	sent, err := io.ReadAll(read)
	require.NoError(t, err)
	assert.Equal(t, "sent\n", string(sent))
}
