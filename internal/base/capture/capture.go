// Package capture keeps a bounded part of what a process prints, which may be endless.
package capture

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
	"sync"

	"github.com/srtkit/srtkit/internal/base/printable"
)

// A Buffer is a writer that keeps at most Limit bytes, and never fails. It is
// safe for concurrent use.
type Buffer struct {
	Limit   int
	KeepEnd bool // keep the last bytes rather than the first

	mu         sync.Mutex
	kept       bytes.Buffer
	overflowed bool
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	available := b.Limit - b.kept.Len()
	b.overflowed = b.overflowed || len(p) > available
	if b.KeepEnd {
		b.kept.Write(p)
		b.kept.Next(max(0, b.kept.Len()-b.Limit))
	} else {
		b.kept.Write(p[:min(len(p), available)])
	}
	return len(p), nil
}

// String returns what was kept.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.kept.String()
}

// Overflowed reports whether anything was dropped.
func (b *Buffer) Overflowed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.overflowed
}

// RunForOutput runs cmd, and returns what it printed, without the last newline. An
// error holds the start of stderr.
func RunForOutput(cmd *exec.Cmd) (string, error) {
	stdout, stderr := &Buffer{Limit: 256 << 20}, &Buffer{Limit: 2048}
	if cmd.Stdout == nil {
		cmd.Stdout = stdout
	}
	cmd.Stderr = stderr
	err := cmd.Run()
	if message := strings.Join(strings.Fields(stderr.String()), " "); err != nil && message != "" {
		err = fmt.Errorf("%s (%w)", printable.EscapeLine(message), err)
	} else if stdout.Overflowed() {
		err = errors.New("the command printed more than 256 MiB")
	}
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

// IsProgramError reports whether err, from Start, was caused by the program rather than by the sandbox.
func IsProgramError(err error) bool {
	var lookup *exec.Error
	var path *fs.PathError
	return errors.As(err, &lookup) || errors.As(err, &path) && path.Op == "fork/exec"
}
