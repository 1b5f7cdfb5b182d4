//go:build linux || darwin

package launcher

import (
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/reexec/tty"
)

// A terminal copies between the caller's terminal and the command's own pty.
// The caller's never enters the sandbox. The methods accept a nil receiver.
type terminal struct {
	master  *os.File
	outFD   int
	out     *os.File
	drained chan struct{}

	mu      sync.Mutex
	saved   *syscall.Termios // the input's modes, while it is raw
	reading bool
}

// drainTimeout bounds the wait for output once the command has ended. It is only
// reached in an Instance, where background processes may keep the pty open.
const drainTimeout = 100 * time.Millisecond

func relayTerminal(master int) *terminal {
	_ = syscall.SetNonblock(master, true) // so that it takes a deadline
	t := &terminal{master: os.NewFile(uintptr(master), "pty"), drained: make(chan struct{})}
	for _, fd := range []int{2, 1} {
		if tty.IsTerminal(fd) {
			t.outFD = fd
		}
	}
	t.out = []*os.File{os.Stdin, os.Stdout, os.Stderr}[t.outFD]
	t.enterRawMode()
	go func() {
		defer close(t.drained)
		_, _ = io.Copy(writerOnly{t.out}, readerOnly{t.master}) // ends with EIO
	}()
	return t
}

// readerOnly and writerOnly hide the splice shortcuts, which ttys mishandle.
type (
	readerOnly struct{ io.Reader }
	writerOnly struct{ io.Writer }
)

// enterRawMode makes the caller's terminal raw, so that the pty alone edits lines
// and turns keys into signals.
func (t *terminal) enterRawMode() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	modes := tty.GetModes(0)
	if t.saved != nil || modes == nil || tty.IsInBackground(0) {
		return
	}
	raw := *modes
	raw.Iflag &^= syscall.IGNBRK | syscall.BRKINT | syscall.PARMRK | syscall.ISTRIP | syscall.INLCR | syscall.IGNCR | syscall.ICRNL | syscall.IXON
	raw.Lflag &^= syscall.ECHO | syscall.ECHONL | syscall.ICANON | syscall.ISIG | syscall.IEXTEN
	raw.Cc[syscall.VMIN], raw.Cc[syscall.VTIME] = 1, 0
	if tty.IsTerminal(1) { // otherwise the rest of a pipeline still prints here
		raw.Oflag &^= syscall.OPOST
	}
	if tty.SetModes(0, &raw) != nil {
		return
	}
	t.saved = modes
	if !t.reading {
		t.reading = true
		go func() {
			_, _ = io.Copy(writerOnly{t.master}, readerOnly{os.Stdin})
			if !tty.IsTerminal(0) { // hung up
				_ = t.master.Close()
			}
		}()
	}
}

// isRaw reports whether the caller's terminal is in raw mode, so that input goes to the command.
func (t *terminal) isRaw() bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.saved != nil
}

func (t *terminal) restoreModes() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.saved != nil {
		_ = tty.SetModes(0, t.saved) // fails only after a hang-up
		t.saved = nil
	}
}

// syncSize gives the pty the caller's size, and reports whether that changed it.
func (t *terminal) syncSize() (changed bool) {
	if t == nil {
		return false
	}
	raw, _ := t.master.SyscallConn()
	_ = raw.Control(func(master uintptr) { changed = tty.CopySize(int(master), t.outFD) })
	return changed
}

func (t *terminal) close() {
	if t == nil {
		return
	}
	select {
	case <-t.drained:
	case <-time.After(drainTimeout):
		// A slow terminal must still get all that the command wrote.
		raw, _ := t.master.SyscallConn()
		_ = t.master.SetReadDeadline(time.Unix(1, 0))
		<-t.drained
		_ = raw.Control(func(master uintptr) { t.copyPending(int(master)) })
	}
	t.restoreModes()
}

// copyPending copies at most one pty buffer of output from master, without blocking.
func (t *terminal) copyPending(master int) {
	buf := make([]byte, 4096)
	for range 64 {
		n, _ := syscall.Read(master, buf)
		if n <= 0 {
			return
		}
		_, _ = t.out.Write(buf[:n])
	}
}
