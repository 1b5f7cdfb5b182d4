package fake

import (
	"net"
	"net/http"
	"os"
	"sync"
)

// An acceptor accepts a server's connections from a real socket.
type acceptor struct {
	net.Listener
	done chan struct{}

	flushMu sync.Mutex // allows one marker at a time
	mu      sync.Mutex // held from dialling a marker until its address is known
	marker  string
}

// Listen returns a server for the connections of l, which it closes in the end.
// With useTLS, its certificate is for 127.0.0.1.
func Listen(l net.Listener, handler http.Handler, useTLS bool) *Server {
	s := NewServer(handler)
	s.acceptor = &acceptor{Listener: l, done: make(chan struct{})}
	certificateName := ""
	if useTLS {
		certificateName = "127.0.0.1"
	}
	go func() {
		defer close(s.acceptor.done)
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			if s.acceptor.isMarker(conn) {
				_ = conn.Close()
			} else {
				s.serveConnection(s.countConnection(conn, l.Addr().String()), certificateName)
			}
		}
	}()
	return s
}

func (f *acceptor) isMarker(conn net.Conn) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.marker == "" || conn.RemoteAddr().String() != f.marker {
		return false
	}
	f.marker = ""
	return true
}

// flushBacklog returns once every earlier connection is counted. It queues a marker
// connection behind them, and waits for the server to close that.
func (f *acceptor) flushBacklog() {
	if f == nil {
		return
	}
	f.flushMu.Lock()
	defer f.flushMu.Unlock()
	select {
	case <-f.done:
		return // The count is final, and the port may be another's by now.
	default:
	}
	var dialer net.Dialer
	if addr, ok := f.Addr().(*net.UnixAddr); ok {
		dialer.LocalAddr = &net.UnixAddr{Net: "unix", Name: addr.Name + "~"}
		defer os.Remove(addr.Name + "~")
	}
	f.mu.Lock()
	conn, err := dialer.Dial(f.Addr().Network(), f.Addr().String())
	if err == nil {
		f.marker = conn.LocalAddr().String()
	}
	f.mu.Unlock()
	if err == nil {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.Close()
	}
}

func (f *acceptor) close() {
	if f != nil {
		_ = f.Close()
		<-f.done
	}
}
