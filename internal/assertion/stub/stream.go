//go:build linux && (amd64 || arm64)

package stub

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/privatefd"
)

// pipeBufferSize is PIPE_BUF. A write of that size does not block once poll has reported POLLOUT.
const pipeBufferSize = 4096

// A stream is a standard descriptor of a stub's process. It duplicates the descriptor only for the
// length of one operation, so that the other end of a pipe sees EOF as soon as the process exits.
type stream struct {
	session  *session
	number   int
	recorder io.Writer // receives what is read; may be nil

	statOnce sync.Once
	stat     unix.Stat_t
}

// A borrowed descriptor is a duplicate of a stream's, with a pidfd of its process.
type borrowed struct{ fd, pidfd int }

// getType returns the S_IFMT bits of the descriptor, or 0 if it is closed.
func (s *stream) getType() uint32 {
	s.statOnce.Do(func() { _ = unix.Stat(s.session.getProcPath("fd/"+strconv.Itoa(s.number)), &s.stat) })
	return s.stat.Mode & unix.S_IFMT
}

// borrowDescriptor calls use with a duplicate of the descriptor.
func (s *stream) borrowDescriptor(use func(borrowed) error) error {
	if !s.session.isRunning() {
		return os.ErrClosed
	}
	borrow := func() error {
		pidfd, err := unix.PidfdOpen(s.session.pid, 0)
		if err != nil {
			return err
		}
		defer unix.Close(pidfd)
		fd, err := unix.PidfdGetfd(pidfd, s.number, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		// The process ID may have been reused. And procfs checks the writer's credentials, not the opener's.
		var stat unix.Stat_t
		var fs unix.Statfs_t
		if unix.Fstat(fd, &stat) != nil || stat.Dev != s.stat.Dev || stat.Ino != s.stat.Ino || unix.Fstatfs(fd, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC {
			return unix.EBADF
		}
		return use(borrowed{fd, pidfd})
	}
	if s.getType() == unix.S_IFREG { // Closing a duplicate would drop the test's POSIX locks on the file.
		return privatefd.Run(borrow)
	}
	return borrow()
}

// waitForEvent returns nil once fd has one of events, or os.ErrClosed if cancelFD is readable first.
func waitForEvent(fd int, events int16, cancelFD int) error {
	polled := []unix.PollFd{{Fd: int32(fd), Events: events}, {Fd: int32(cancelFD), Events: unix.POLLIN}}
	for {
		_, err := unix.Poll(polled, -1)
		switch {
		case err == unix.EINTR:
		case polled[1].Revents != 0:
			return os.ErrClosed
		default:
			return err
		}
	}
}

// transferWhenReady calls transfer once the descriptor has events, until it gives neither EAGAIN nor EINTR.
func (b borrowed) transferWhenReady(events int16, transfer func(int, []byte) (int, error), data []byte) (int, error) {
	for {
		err := waitForEvent(b.fd, events, b.pidfd)
		if err != nil {
			return 0, err
		}
		n, err := transfer(b.fd, data)
		if err != unix.EAGAIN && err != unix.EINTR {
			return max(0, n), err
		}
	}
}

func (s *stream) Read(data []byte) (n int, err error) {
	if len(data) == 0 {
		return 0, nil
	}
	err = s.borrowDescriptor(func(b borrowed) (err error) {
		n, err = b.transferWhenReady(unix.POLLIN, unix.Read, data)
		return err
	})
	if err == nil && n == 0 {
		return 0, io.EOF
	}
	s.recordInput(data[:n])
	return n, s.wrapError("read", err)
}

func (s *stream) Write(data []byte) (written int, err error) {
	chunkSize := pipeBufferSize
	if s.getType() == unix.S_IFREG {
		chunkSize = len(data)
	}
	err = s.borrowDescriptor(func(b borrowed) (err error) {
		for written < len(data) && err == nil {
			var n int
			n, err = b.transferWhenReady(unix.POLLOUT, unix.Write, data[written:min(len(data), written+chunkSize)])
			written += n
		}
		return err
	})
	return written, s.wrapError("write", err)
}

func (s *stream) recordInput(data []byte) {
	if s.recorder != nil {
		_, _ = s.recorder.Write(data)
	}
}

func (s *stream) wrapError(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s descriptor %d of the stubbed command: %w", operation, s.number, err)
}

// trackFileOffset returns a function that records what another process has read from the regular file since this call.
func (s *stream) trackFileOffset() (record func()) {
	var start int64
	_ = s.borrowDescriptor(func(b borrowed) (err error) { // Without the descriptor, nothing can be read.
		start, err = unix.Seek(b.fd, 0, io.SeekCurrent)
		return err
	})
	return func() {
		_ = s.borrowDescriptor(func(b borrowed) error {
			end, err := unix.Seek(b.fd, 0, io.SeekCurrent)
			buffer := make([]byte, 64<<10)
			for n := 1; err == nil && n > 0 && start < end; start += int64(n) {
				n, err = unix.Pread(b.fd, buffer[:min(int64(len(buffer)), end-start)], start)
				s.recordInput(buffer[:max(0, n)])
			}
			return err
		})
	}
}

// feedPipe copies this stream, a pipe, to the pipe target until EOF or until stopFD is readable.
// It consumes only what target's reader has read, so the rest stays for the stream's next reader.
func (s *stream) feedPipe(target, stopFD int) error {
	// With one buffer, POLLOUT means that the pipe is empty.
	_, err := unix.FcntlInt(uintptr(target), unix.F_SETPIPE_SZ, 1)
	if err != nil {
		return err
	}
	err = s.borrowDescriptor(func(source borrowed) error {
		for {
			err := waitForEvent(source.fd, unix.POLLIN, stopFD)
			if err != nil {
				return err
			}
			copied, err := unix.Tee(source.fd, target, 1<<20, unix.SPLICE_F_NONBLOCK)
			if err == unix.EAGAIN || err == unix.EINTR {
				continue
			} else if copied <= 0 {
				return err
			}
			waitErr := waitForEvent(target, unix.POLLOUT, stopFD)
			unread, err := unix.IoctlGetInt(target, unix.TIOCINQ)
			if err == nil {
				_, err = io.CopyN(io.Discard, s, copied-int64(unread))
			}
			if err != nil || waitErr != nil {
				return err
			}
		}
	})
	if errors.Is(err, os.ErrClosed) || err == unix.EPIPE { // The reader has exited.
		return nil
	}
	return err
}
