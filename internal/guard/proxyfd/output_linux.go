package proxyfd

import (
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// atomicWriteSize is PIPE_BUF. A pipe that has any room takes this much without blocking.
const atomicWriteSize = 4096

// An outputCopier copies the command's output to a file, pipe or device.
type outputCopier struct {
	copier
	isRegular, isPipe bool
	buffer            []byte

	flushing atomic.Bool
	flushed  chan struct{}
}

// startOutputCopier takes over from.
func startOutputCopier(g passedFile, from int) (*outputCopier, error) {
	d := &outputCopier{isRegular: g.hasType(unix.S_IFREG), isPipe: g.hasType(unix.S_IFIFO), flushed: make(chan struct{}, 1)}
	if d.isPipe && getEvents(g.fd, 0)&unix.POLLERR != 0 { // the command's very first write must fail
		return nil, unix.Close(from)
	}
	return d, d.start(g, from, d.run)
}

func (d *outputCopier) run() error {
	for {
		timeout := noTimeout
		if d.flushing.Load() || d.stopped.Load() {
			timeout = 0
		}
		innerEvents, hostEvents := d.poll(timeout, d.inner, unix.POLLIN, d.host)
		if hostEvents&(unix.POLLERR|unix.POLLHUP) != 0 {
			return nil // its reader has gone, and from now on the command's writes fail too
		}
		// A background child may write for ever, so only what is here now is waited for.
		flushing, stopped := d.flushing.Load(), d.stopped.Load()
		count := countUnread(d.inner)
		if err := d.copyBytes(count); err != nil || stopped || count == 0 && innerEvents&unix.POLLHUP != 0 {
			return err
		}
		if flushing {
			d.flushing.Store(false)
			d.flushed <- struct{}{}
		}
	}
}

// copyBytes moves up to count bytes. It never waits for more, since a command could have read them back itself.
func (d *outputCopier) copyBytes(count int) error {
	// A splice copies nothing, but takes a whole slot of the pipe however little it moves.
	for d.isPipe && count > atomicWriteSize {
		if err := d.waitForRoom(); err != nil {
			return err
		}
		n, err := unix.Splice(d.inner, nil, d.host, nil, count, unix.SPLICE_F_NONBLOCK)
		if err != nil && err != unix.EAGAIN && err != unix.EINTR {
			return os.NewSyscallError("splice", err)
		}
		count = min(count-max(0, int(n)), countUnread(d.inner))
	}
	if count > len(d.buffer) {
		d.buffer = make([]byte, count)
	}
	n, _ := unix.Read(d.inner, d.buffer[:count])
	if d.isRegular {
		return writeAll(d.host, d.buffer[:max(0, n)], n, func() error { return nil })
	}
	return writeAll(d.host, d.buffer[:max(0, n)], atomicWriteSize, d.waitForRoom)
}

func (d *outputCopier) waitForRoom() error {
	for hasGrown := false; getEvents(d.host, unix.POLLOUT) == 0; {
		switch {
		case d.isPipe && !hasGrown && (d.flushing.Load() || d.stopped.Load()):
			// The command's writes have succeeded, so its end must not wait for a reader.
			size, _ := unix.FcntlInt(uintptr(d.host), unix.F_GETPIPE_SZ, 0)
			_, _ = unix.FcntlInt(uintptr(d.host), unix.F_SETPIPE_SZ, 2*size) // past the user's limit, it has to
			hasGrown = true
		case d.stopped.Load():
			return errStopped
		default:
			d.poll(noTimeout, d.host, unix.POLLOUT, -1)
		}
	}
	return nil
}

// flush returns once all that was written so far has reached the file.
func (d *outputCopier) flush(giveUp <-chan struct{}) error {
	if d == nil {
		return nil
	}
	d.flushing.Store(true)
	d.interrupt()
	select {
	case <-d.flushed:
		return nil
	case <-d.done:
		return d.err
	case <-giveUp:
		return d.stop()
	}
}

// stop stores what is waiting, if there is room for it, and stops the copier.
func (d *outputCopier) stop() error {
	d.stopped.Store(true)
	d.interrupt()
	var timeout <-chan time.Time
	if !d.isRegular { // another writer may have taken the room that it was about to use
		timeout = time.After(time.Second)
	}
	select {
	case <-d.done:
		return d.err
	case <-timeout:
		return nil
	}
}

func (d *outputCopier) wait(cancel <-chan struct{}) {
	if d == nil {
		return
	}
	select {
	case <-d.done:
	case <-cancel:
		_ = d.stop() // the command has had its status
	}
}
