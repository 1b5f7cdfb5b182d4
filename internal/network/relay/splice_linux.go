package relay

import (
	"cmp"
	"io"
	"net"

	"golang.org/x/sys/unix"
)

// spliceStream copies source to destination in the kernel, until either fails or readErr is io.EOF. Both errors
// are nil if no pipe is available. io.Copy would merge the two errors, and keep its pipes until a garbage collection.
func spliceStream(destination, source *net.TCPConn) (readErr, writeErr error) {
	const pipeSize = 1 << 20
	var pipe [2]int
	if unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil, nil
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	_, _ = unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, pipeSize) // the default size is only slower
	reader, _ := source.SyscallConn()
	writer, _ := destination.SyscallConn()
	var count, buffered int
	var spliceErr error
	trySplice := func(from, to, size int) (isDone bool) {
		for spliceErr = unix.EINTR; spliceErr == unix.EINTR; {
			n, err := unix.Splice(from, nil, to, nil, size, unix.SPLICE_F_NONBLOCK)
			count, spliceErr = int(n), err
		}
		return spliceErr != unix.EAGAIN
	}
	fillPipe := func(fd uintptr) bool { return trySplice(int(fd), pipe[1], pipeSize) }
	drainPipe := func(fd uintptr) bool { return trySplice(pipe[0], int(fd), buffered) }
	for {
		if err := reader.Read(fillPipe); err != nil || spliceErr != nil || count == 0 {
			return cmp.Or(err, spliceErr, io.EOF), nil
		}
		for buffered = count; buffered > 0; buffered -= count {
			if err := writer.Write(drainPipe); err != nil || spliceErr != nil {
				return nil, cmp.Or(err, spliceErr)
			}
		}
	}
}
