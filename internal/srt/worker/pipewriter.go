//go:build linux || darwin

package worker

import (
	"os"
	"sync"
	"syscall"
)

// A pipeWriter writes lines to a pipe in order, and buffers them rather than block the sender.
type pipeWriter struct {
	pipe *os.File

	mu       sync.Mutex
	backlog  []byte
	flushing bool
}

// enqueueLine drops line if the pipe is broken or closed.
func (o *pipeWriter) enqueueLine(line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.flushing {
		line = line[o.writeNonblocking(line):]
	}
	o.backlog = append(o.backlog, line...)
	if len(o.backlog) > 0 && !o.flushing {
		o.flushing = true
		go o.flushBacklog()
	}
}

// writeNonblocking writes as much as the pipe has room for.
func (o *pipeWriter) writeNonblocking(line []byte) (n int) {
	raw, _ := o.pipe.SyscallConn()
	_ = raw.Control(func(fd uintptr) { n, _ = syscall.Write(int(fd), line) })
	return max(n, 0)
}

func (o *pipeWriter) flushBacklog() {
	for {
		o.mu.Lock()
		next := o.backlog
		o.backlog, o.flushing = nil, len(next) > 0
		o.mu.Unlock()
		if len(next) == 0 {
			return
		}
		_, _ = o.pipe.Write(next)
	}
}
