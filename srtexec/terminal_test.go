//go:build linux

package srtexec_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A screen is a person at a terminal.
type screen struct {
	t           *testing.T
	master, tty *os.File
	mu          sync.Mutex
	text        string
}

func newScreen(t *testing.T) *screen {
	t.Helper()
	master, tty, err := pty.Open()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = tty.Close(), master.Close() })
	require.NoError(t, pty.Setsize(master, &pty.Winsize{Rows: 24, Cols: 80}))
	s := &screen{t: t, master: master, tty: tty}
	go func() {
		for buf := make([]byte, 4096); ; {
			n, err := master.Read(buf)
			if err != nil {
				return
			}
			s.mu.Lock()
			s.text += string(buf[:n])
			s.mu.Unlock()
		}
	}()
	return s
}

// attach gives cmd the terminal, as pty.Start does.
func (s *screen) attach(cmd *exec.Cmd) *exec.Cmd {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = s.tty, s.tty, s.tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	return cmd
}

// typeAndExpect types keys, and waits for expected, which it then clears from the screen.
func (s *screen) typeAndExpect(keys, expected string) {
	s.t.Helper()
	fmt.Fprint(s.master, keys)
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if assert.Contains(c, s.text, expected) {
			_, s.text, _ = strings.Cut(s.text, expected)
		}
	}, testTimeout, 2*time.Millisecond)
}

func (s *screen) getModes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(s.master.Fd()), unix.TCGETS)
	require.NoError(s.t, err)
	return *modes
}

func TestInteractiveShell(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	bash := []string{"bash", "--norc", "-i"}
	for name, cmd := range map[string]*exec.Cmd{
		"a pty for the command":  r.newCommand(bash...),
		"in an instance":         r.openInstance().Command(bash[0], bash[1:]...),
		"the caller's own stdio": newCallerCommand(t, nil, append([]string{"run"}, bash...)...),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScreen(t)
			before := s.getModes()
			cmd.Env = append(cmd.Env, "TERM=dumb")
			require.NoError(t, s.attach(cmd).Start())
			defer cmd.Process.Kill() //nolint:errcheck // it has normally ended
			s.typeAndExpect("echo $((40+2)) >/dev/tty\n", "42\r\n")
			s.typeAndExpect("sh -c 'echo $((1+1))up; exec sleep 600'\n", "2up")
			s.typeAndExpect("\x1a", "Stopped")
			s.typeAndExpect("fg\n", "sleep 600")
			time.Sleep(200 * time.Millisecond) // bash prints the job before it hands over
			s.typeAndExpect("\x03", "^C")
			s.typeAndExpect("echo status $?\n", "status 130")

			s.typeAndExpect(`sh -c 'trap "stty size; exit" WINCH; stty size; while :; do sleep 0.01; done'`+"\n", "24 80")
			require.NoError(t, pty.Setsize(s.master, &pty.Winsize{Rows: 50, Cols: 132}))
			s.typeAndExpect("", "50 132")
			s.typeAndExpect("stty -echo raw; exit 3\n", "exit")
			require.Error(t, cmd.Wait())
			assert.Equal(t, before, s.getModes())
		})
	}
}

func TestModesAreRestoredAfterAKill(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	before := s.getModes()
	cmd := newFixture(t).newCommand("sleep", "600")
	cmd.Stdin, cmd.Stdout = s.tty, s.tty
	require.NoError(t, cmd.Start())
	require.NotEqual(t, before, s.getModes())
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())
	assert.Equal(t, before, s.getModes())
}

func TestTheCallersTerminalNeverEntersTheSandbox(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	var outer unix.Stat_t
	require.NoError(t, unix.Fstat(int(s.tty.Fd()), &outer))
	cmd := s.attach(newFixture(t).newShell(`[ -t 3 ] && stat -L -c "device %d" /dev/stdin /dev/fd/3 && "$@"`, getHelperCommand("push-input")...))
	cmd.ExtraFiles = []*os.File{s.tty}
	require.NoError(t, cmd.Run())
	s.mu.Lock()
	assert.NotContains(t, s.text, fmt.Sprintf("device %d\r", outer.Dev))
	s.mu.Unlock()
	s.typeAndExpect("", "tried")
	waiting, err := unix.IoctlGetInt(int(s.tty.Fd()), unix.TIOCINQ)
	require.NoError(t, err)
	assert.Zero(t, waiting, "input was pushed to the caller's terminal")

	control := s.attach(exec.Command("stat", "-L", "-c", "device %d", "/dev/stdin"))
	require.NoError(t, control.Run())
	s.typeAndExpect("", fmt.Sprintf("device %d\r", outer.Dev))
}

func TestPipedStdoutIsSeparateAndUnchanged(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	var stdout bytes.Buffer
	cmd := s.attach(newFixture(t).newShell(`[ -t 0 ] && [ ! -t 1 ] && [ -t 2 ] && printf 'a\nb\003\n' && echo note >&2`))
	cmd.Stdout = &stdout
	require.NoError(t, cmd.Run())
	assert.Equal(t, "a\nb\x03\n", stdout.String())
	s.typeAndExpect("", "note\r\n")
}

func TestAllOutputReachesTheTerminal(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	// The background child keeps the pty open after the command has ended.
	require.NoError(t, s.attach(newFixture(t).openInstance().Command("sh", "-c", "trap '' HUP; sleep 600 & seq 20000")).Run())
	s.typeAndExpect("", "19999\r\n20000\r\n")
}
