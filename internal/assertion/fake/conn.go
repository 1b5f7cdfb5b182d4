package fake

import (
	"io"
	"net"
	"sync"
)

// A recordedConn copies what is read from a connection to recorder.
type recordedConn struct {
	net.Conn
	address      string // the host:port that the client connected to
	recorder     io.Writer
	requestCount int
}

func (t *recordedConn) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	_, _ = t.recorder.Write(p[:n])
	return n, err
}

// A queue is a listener for connections that were accepted elsewhere.
type connQueue struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newConnQueue() *connQueue {
	return &connQueue{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *connQueue) enqueue(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		_ = conn.Close()
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *connQueue) Addr() net.Addr { return &net.TCPAddr{} }
