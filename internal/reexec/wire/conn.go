//go:build linux || darwin

package wire

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Limits on what a peer may send.
const (
	MaxCommand = 16 << 20 // above any ARG_MAX
	MaxReport  = 64 << 10

	maxFDs      = 4096
	maxSockets  = 1 << 18         // more than every port of both loopback addresses
	fdsPerWrite = 250             // Linux passes at most 253 at a time
	headerSize  = 2 * integerSize // the body's size, and the number of descriptors
)

// A Conn is one end of a Unix stream socket. Send is safe for concurrent use.
type Conn struct {
	file  *os.File
	raw   syscall.RawConn
	limit int
	mu    sync.Mutex
	oob   []byte
}

// NewConn takes over fd, and accepts messages of up to limit bytes from it.
func NewConn(fd, limit int) *Conn {
	_ = syscall.SetNonblock(fd, true) // a bad fd shows at first use
	file := os.NewFile(uintptr(fd), "srtkit control")
	raw, _ := file.SyscallConn()
	return &Conn{file: file, raw: raw, limit: limit, oob: make([]byte, syscall.CmsgSpace(4*256))}
}

// Close closes the socket, and interrupts Send and Receive.
func (c *Conn) Close() { _ = c.file.Close() }

// Send writes m. The descriptors in it stay open.
func (c *Conn) Send(m Message) error { return c.SendWithDeadline(time.Time{}, m) }

// SendWithDeadline is Send with a deadline, after which the Conn is of no more use.
func (c *Conn) SendWithDeadline(deadline time.Time, m Message) error {
	body, fds := encodeMessage(m)
	header := &codec{}
	codeLength(header, len(body), 1)
	codeLength(header, len(fds), 1)
	frame := append(header.data, body...)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.file.SetWriteDeadline(deadline); err != nil {
		return err
	}
	for len(fds) > 0 {
		// Each batch of descriptors needs at least one byte of data.
		batch, size := fds[:min(len(fds), fdsPerWrite)], 1
		fds = fds[len(batch):]
		if len(fds) == 0 {
			size = len(frame)
		}
		var n int
		var sendErr error
		err := c.raw.Write(func(fd uintptr) bool {
			n, sendErr = syscall.SendmsgN(int(fd), frame[:size], syscall.UnixRights(batch...), nil, 0)
			return sendErr != syscall.EAGAIN
		})
		if err := errors.Join(err, sendErr); err != nil {
			return err
		}
		frame = frame[n:]
	}
	if len(frame) == 0 {
		return nil
	}
	_, err := c.file.Write(frame)
	return err
}

// Receive reads the next message. Its descriptors are close-on-exec, and the
// receiver must close them, if only by Discard.
//
// If the descriptor table is full, the error is EMFILE, and the message is returned with NoFD for each
// descriptor.
func (c *Conn) Receive() (Message, error) { return c.receiveMessage(c.limit, maxFDs) }

// SetReceiveDeadline sets a deadline for every Receive, even one that is under way.
func (c *Conn) SetReceiveDeadline(deadline time.Time) { _ = c.file.SetReadDeadline(deadline) }

// ReceiveTrusted is Receive for a first message of any size, such as Ready.
func (c *Conn) ReceiveTrusted() (Message, error) { return c.receiveMessage(MaxCommand, maxSockets) }

func (c *Conn) receiveMessage(maxSize, maxCount int) (m Message, err error) {
	var fds []int
	defer func() {
		if err != nil {
			CloseAll(fds)
		}
	}()
	header := make([]byte, headerSize)
	if err := c.readFull(header, &fds, maxCount); err != nil {
		return m, err
	}
	var size, count int
	fields := &codec{reading: true, data: header}
	codeInteger(fields, &size)
	codeInteger(fields, &count)
	if size < 0 || size > maxSize || count > maxCount {
		return m, ErrMalformed
	}
	body := make([]byte, size)
	if err := c.readFull(body, &fds, maxCount); err != nil {
		return m, err
	}
	if len(fds) < count {
		m, _ = decodeMessage(body, slices.Repeat([]int{NoFD}, count))
		return m, os.NewSyscallError("receiving descriptors", syscall.EMFILE)
	}
	return decodeMessage(body, fds)
}

func (c *Conn) readFull(b []byte, fds *[]int, maxCount int) error {
	for len(b) > 0 {
		var n int
		var readErr error
		err := c.raw.Read(func(fd uintptr) bool {
			n, readErr = receiveWithRights(int(fd), b, c.oob, fds)
			return readErr != syscall.EAGAIN
		})
		switch {
		case err != nil || readErr != nil:
			return errors.Join(err, readErr)
		case n == 0:
			return io.EOF
		case len(*fds) > maxCount:
			return ErrMalformed
		}
		b = b[n:]
	}
	return nil
}

func parseRights(oob []byte) (fds []int) {
	controls, _ := syscall.ParseSocketControlMessage(oob)
	for i := range controls {
		rights, _ := syscall.ParseUnixRights(&controls[i]) // other kinds carry no descriptor
		fds = append(fds, rights...)
	}
	return fds
}
