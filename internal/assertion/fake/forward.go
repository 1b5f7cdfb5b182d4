package fake

import (
	"io"
	"net"
	"net/http"
	"sync"
)

// A Listener is a loopback listener for a test's own protocol, to which a Gateway forwards connections.
type Listener struct {
	net.Listener
	Server *Server // counts and records the connections

	mu       sync.RWMutex // keeps Close from releasing the port during a dial
	isClosed bool
}

// NewListener listens on loopback. The caller must close both the Listener and its Server.
func NewListener() (*Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return &Listener{Listener: listener, Server: NewServer(nil)}, nil
}

// Close makes further connections fail. Those that were accepted stay open.
func (l *Listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isClosed = true
	return l.Listener.Close()
}

func (l *Listener) dialListener() (*net.TCPConn, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.isClosed {
		return nil, net.ErrClosed
	}
	return net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
}

// forwardConnection joins client to the listener until either ends, or the Server is closed. It first sends
// reply to client, and prefix to the listener. It returns an error, and does neither, if the listener is closed.
func (l *Listener) forwardConnection(client *net.TCPConn, address, reply string, prefix io.Reader) error {
	s := l.Server
	s.mu.Lock()
	isProbe := s.getMode() == ProbeRun
	s.mu.Unlock()
	if isProbe { // the test does not see a probe
		s.trackConnState(s.countConnection(client, address), http.StateClosed)
		_, _ = io.WriteString(client, reply)
		_ = client.Close()
		return nil
	}
	server, err := l.dialListener()
	if err != nil {
		return err
	}
	recorded := s.countConnection(prefixedConn{client, io.MultiReader(prefix, client)}, address)
	_, _ = io.WriteString(client, reply) // a broken connection ends the copies
	done := make(chan struct{})
	go func() {
		select {
		case <-done:
		case <-s.queue.closed:
		}
		_, _ = client.Close(), server.Close()
	}()
	go func() {
		defer close(done)
		var download sync.WaitGroup
		download.Go(func() {
			_, _ = io.Copy(client, server)
			_ = client.CloseWrite()
		})
		_, _ = io.Copy(server, recorded)
		_ = server.CloseWrite()
		_, _ = io.Copy(io.Discard, recorded) // what the test does not read still counts as sent
		s.trackConnState(recorded, http.StateClosed)
		download.Wait()
	}()
	return nil
}
