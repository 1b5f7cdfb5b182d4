//go:build linux || darwin

package wire

import (
	"os"
	"syscall"
	"time"
)

// A Listener accepts connections as bare descriptors.
type Listener struct {
	file *os.File
	done chan struct{}
}

// Serve takes over the listening socket fd, and calls handle, one call at a
// time, with each connection.
func Serve(fd int, handle func(fd int)) *Listener {
	_ = syscall.SetNonblock(fd, true) // a bad fd shows at first use
	l := &Listener{os.NewFile(uintptr(fd), "srtkit listener"), make(chan struct{})}
	drain := func(fd uintptr) bool {
		for {
			switch conn, err := acceptConnection(int(fd)); err {
			case nil:
				handle(conn)
			case syscall.EINTR, syscall.ECONNABORTED:
			default:
				return err != syscall.EAGAIN
			}
		}
	}
	go func() {
		defer close(l.done)
		defer l.file.Close()
		raw, _ := l.file.SyscallConn()
		for raw.Read(drain) == nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, for now
		}
		_ = raw.Control(func(fd uintptr) { drain(fd) })
	}()
	return l
}

// Close handles the connections that are already queued, and closes the socket.
func (l *Listener) Close() {
	if l.file.SetReadDeadline(time.Unix(1, 0)) != nil {
		_ = l.file.Close()
	}
	<-l.done
}
