//go:build linux || darwin

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/srtkit/srtkit/internal/reexec/tty"
)

// A console proxies the user's terminal, so that srtrun can use it exclusively during a prompt. The command's launcher gets a
// pty instead of the terminal. The methods for a command accept a nil receiver.
type console struct {
	terminal *os.File
	fd       int // terminal's
	original syscall.Termios

	// outputMu guards writes to the terminal. inputMu guards reads and mode changes.
	screen, inputMu sync.Mutex
	isForwarding    bool // input is forwarded to the command, so the terminal is in raw mode
	master          *os.File
}

func openConsole() (*console, error) {
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil, fmt.Errorf("-ask needs a terminal to ask on; without one, use -explain: %w", err)
	}
	c := &console{terminal: terminal, fd: int(terminal.Fd())}
	modes := tty.GetModes(c.fd)
	if modes == nil {
		return nil, errors.New("-ask needs a terminal to ask on, and this one has hung up")
	}
	c.original = *modes
	return c, nil
}

// A lockedWriter blocks while a prompt is open.
type lockedWriter struct {
	console *console
	to      io.Writer
}

func (w lockedWriter) Write(p []byte) (int, error) {
	w.console.screen.Lock()
	defer w.console.screen.Unlock()
	return w.to.Write(p)
}

// attach routes the streams of cmd through the console. Call detach once cmd has ended.
func (c *console) attach(cmd *exec.Cmd) (detach func(), err error) {
	if c == nil {
		return func() {}, nil
	}
	master, slave, err := c.openPty()
	if err != nil {
		return nil, err
	}
	shown := c.terminal
	for _, stream := range []*io.Writer{&cmd.Stderr, &cmd.Stdout} {
		file := (*stream).(*os.File)
		info, err := file.Stat()
		switch {
		case tty.IsTerminal(int(file.Fd())):
			*stream, shown = slave, file
		case err == nil && !info.Mode().IsRegular(): // a pipe may well end on the screen
			*stream = lockedWriter{c, file}
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	c.master = master
	if tty.IsTerminal(0) {
		cmd.Stdin = slave
		c.setForwarding(true)
		go c.forwardInput(ctx)
	}
	go c.forwardResizes(ctx)
	printed := make(chan struct{})
	go func() {
		defer close(printed)
		_, _ = io.Copy(lockedWriter{c, shown}, struct{ io.Reader }{master}) // it ends with EIO
	}()
	return func() {
		stop()
		_ = slave.Close()
		<-printed
		c.setForwarding(false)
		_ = master.Close()
	}, nil
}

func (c *console) openPty() (master, slave *os.File, err error) {
	masterFD, slaveFD, err := tty.Open()
	if err != nil {
		return nil, nil, fmt.Errorf("-ask needs a pty: %w", err)
	}
	modes := c.original
	if !c.commandEndsLines() {
		modes.Oflag &^= syscall.OPOST
	}
	_ = tty.SetModes(slaveFD, &modes) // the defaults would do
	tty.CopySize(slaveFD, c.fd)
	return os.NewFile(uintptr(masterFD), "pty"), os.NewFile(uintptr(slaveFD), "pty"), nil
}

// commandEndsLines reports whether it is the command's own pty that turns \n
// into \r\n. Otherwise the terminal does, since a pipeline may print there too.
func (*console) commandEndsLines() bool { return tty.IsTerminal(0) && tty.IsTerminal(1) }

func (c *console) setForwarding(on bool) {
	c.inputMu.Lock()
	defer c.inputMu.Unlock()
	c.isForwarding = on
	c.applyModes()
}

// applyModes requires inputMu to be held.
func (c *console) applyModes() {
	if !c.isForwarding {
		_ = tty.SetModes(c.fd, &c.original) // this fails only after a hang-up
		return
	}
	_, _ = term.MakeRaw(c.fd)
	if modes := tty.GetModes(c.fd); modes != nil && !c.commandEndsLines() {
		modes.Oflag = c.original.Oflag
		_ = tty.SetModes(c.fd, modes)
	}
}

// runWithOriginalModes restores the terminal's original modes while stop runs.
func (c *console) runWithOriginalModes(stop func()) {
	if c == nil {
		stop()
		return
	}
	during := tty.GetModes(c.fd)
	_ = tty.SetModes(c.fd, &c.original)
	stop()
	if during != nil {
		_ = tty.SetModes(c.fd, during) // in the background, this stops srtrun until it is brought back
	}
}

// readInput returns the input that arrives before the timeout within, which may be empty. It requires inputMu to be held.
func (c *console) readInput(ctx context.Context, within time.Duration) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	var readable unix.FdSet // macOS cannot poll /dev/tty
	readable.Set(c.fd)
	timeout := unix.NsecToTimeval(int64(within))
	n, err := unix.Select(c.fd+1, &readable, nil, nil, &timeout)
	switch {
	case err == unix.EINTR:
		return c.readInput(ctx, within)
	case n == 0 || err != nil:
		return nil, err
	}
	typed := make([]byte, 4096)
	n, err = c.terminal.Read(typed)
	return typed[:n], err
}

// readTimeout bounds how long one read holds inputMu.
const readTimeout = 50 * time.Millisecond

func (c *console) forwardInput(ctx context.Context) {
	for {
		c.inputMu.Lock()
		typed, err := c.readInput(ctx, readTimeout)
		c.inputMu.Unlock()
		if err != nil {
			return
		}
		_, _ = c.master.Write(typed) // the command may have ended
	}
}

// forwardResizes tells the launcher again of a new size, since it may have looked before the pty had it.
func (c *console) forwardResizes(ctx context.Context) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	raw, _ := c.master.SyscallConn()
	for {
		select {
		case <-ctx.Done():
			return
		case <-resized:
		}
		changed := false
		_ = raw.Control(func(master uintptr) { changed = tty.CopySize(int(master), c.fd) })
		if changed {
			_ = syscall.Kill(os.Getpid(), syscall.SIGWINCH) // the supervisor passes it on
		}
	}
}

// runWithOutputLock calls action while no prompt is open.
func (c *console) runWithOutputLock(action func()) {
	if c != nil {
		c.screen.Lock()
		defer c.screen.Unlock()
	}
	action()
}

const (
	// resetSequence ends any sequence that the command has left open, and undoes the
	// modes with which it could hide or displace text.
	resetSequence = "\x18\x1b\\\x0f\x1b[!p\x1b[?7h\x1b[?2026l\r\n\x1b[J"

	// promptColors are given by value, since the command can redefine the palette.
	promptColors = "\x1b[38;2;255;255;255;48;2;0;60;140m"
	resetColors  = "\x1b[m"
)

// runExclusively calls action while the command's input and output are suspended.
func (c *console) runExclusively(action func()) {
	c.screen.Lock()
	defer c.screen.Unlock()
	c.inputMu.Lock()
	defer c.inputMu.Unlock()
	defer c.applyModes()
	action()
}

// readPromptLine prints lines, and returns the line that the user enters. Call it only within runExclusively.
func (c *console) readPromptLine(ctx context.Context, lines []string) (string, error) {
	// Keys that were meant for the command must not answer, and nor must what the
	// terminal sends when the command has asked it for a report.
	const quiet = 250 * time.Millisecond
	_, _ = term.MakeRaw(c.fd)
	for {
		typed, err := c.readInput(ctx, quiet)
		if err != nil {
			return "", err
		}
		if len(typed) == 0 {
			break
		}
	}
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	modes := c.original
	modes.Iflag |= syscall.ICRNL
	modes.Oflag |= syscall.OPOST | syscall.ONLCR
	modes.Lflag |= syscall.ICANON | syscall.ECHO | syscall.ISIG
	_ = tty.SetModes(c.fd, &modes)
	_, err := io.WriteString(c.terminal, resetSequence+promptColors+strings.Join(lines, resetColors+"\n"+promptColors)+resetColors+" ")
	var line []byte
	for err == nil && len(line) == 0 {
		if len(continued) > 0 { // the shell has used the terminal since Ctrl-Z
			return c.readPromptLine(ctx, lines)
		}
		line, err = c.readInput(ctx, readTimeout)
	}
	if err != nil {
		_, _ = io.WriteString(c.terminal, "\n")
	}
	return string(line), err
}

// getLineEnding returns what ends a line on stderr, which may be a terminal that is raw for now.
func getLineEnding() string {
	if modes := tty.GetModes(2); modes != nil && modes.Oflag&syscall.OPOST == 0 {
		return "\r\n"
	}
	return "\n"
}

// printLine prints text to the terminal. Call it before the command starts.
func (c *console) printLine(text string) { _, _ = fmt.Fprintln(c.terminal, text) }
