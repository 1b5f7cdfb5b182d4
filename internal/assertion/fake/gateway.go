package fake

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

// A Gateway is the parent HTTP proxy of srt's own proxy. It passes each connection
// to the Server of its host name, and never dials. srt does not resolve the names
// that it passes to a parent proxy, so none reaches DNS.
type Gateway struct {
	listener net.Listener
	routing  sync.WaitGroup

	mu        sync.Mutex
	hosts     map[string]*Server
	listeners map[string]*Listener // by host:port
	pending   map[net.Conn]bool    // accepted, and not yet handed to a Server
}

const tunnelEstablished = "HTTP/1.1 200 OK\r\n\r\n"

// NewGateway listens on loopback.
func NewGateway() (*Gateway, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	g := &Gateway{listener: l, hosts: map[string]*Server{}, listeners: map[string]*Listener{}, pending: map[net.Conn]bool{}}
	g.routing.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			g.mu.Lock()
			g.pending[conn] = true
			g.mu.Unlock()
			g.routing.Go(func() { g.routeConnection(conn) })
		}
	})
	return g, nil
}

// URL returns the proxy's address.
func (g *Gateway) URL() string { return "http://" + g.listener.Addr().String() }

// SetRoute has s serve every port of a host, named in lower case. A nil s undoes that, or SetListener.
func (g *Gateway) SetRoute(name string, s *Server) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hosts[name] = s
	delete(g.listeners, name)
}

// SetListener has l serve address, a host:port in lower case, in preference to the Server of that host.
func (g *Gateway) SetListener(address string, l *Listener) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.listeners[address] = l
}

func (g *Gateway) routeConnection(conn net.Conn) {
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.pending, conn)
	}()
	var head bytes.Buffer
	r, err := http.ReadRequest(bufio.NewReader(io.TeeReader(io.LimitReader(conn, http.DefaultMaxHeaderBytes), &head)))
	if err != nil {
		_ = conn.Close()
		return
	}
	name := strings.TrimSuffix(strings.ToLower(r.URL.Hostname()), ".")
	address := net.JoinHostPort(name, cmp.Or(r.URL.Port(), "80"))
	g.mu.Lock()
	s, listener := g.hosts[name], g.listeners[address]
	g.mu.Unlock()
	if listener != nil {
		reply := ""
		if r.Method == http.MethodConnect {
			reply = tunnelEstablished
			head.Reset()
		}
		if listener.forwardConnection(conn.(*net.TCPConn), address, reply, &head) == nil {
			return
		}
		s = nil
	}
	switch {
	case s == nil:
		_, _ = io.WriteString(conn, "HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\nsrttest: no fixture serves this host\n")
		_ = conn.Close()
	case r.Method == http.MethodConnect:
		serveTunnel(s, conn, name, address)
	default:
		// srt would otherwise keep the connection, and send another host's request on it.
		first, _ := head.ReadString('\n')
		again := io.MultiReader(strings.NewReader(first+"Connection: close\r\n"), &head, conn)
		s.serveConnection(s.countConnection(prefixedConn{conn, again}, address), "")
	}
}

// serveTunnel serves a CONNECT, in which the client may speak TLS or not, whatever the port.
func serveTunnel(s *Server, conn net.Conn, name, address string) {
	const tlsHandshake = 0x16
	reader := bufio.NewReader(conn)
	recorded := s.countConnection(prefixedConn{conn, reader}, address)
	_, _ = io.WriteString(conn, tunnelEstablished) // The server notices a broken connection.
	first, err := reader.Peek(1)
	if err != nil || first[0] != tlsHandshake {
		name = ""
	}
	s.serveConnection(recorded, name)
}

// A prefixedConn first returns the bytes that were read to route it.
type prefixedConn struct {
	net.Conn
	reader io.Reader
}

func (r prefixedConn) Read(p []byte) (int, error) { return r.reader.Read(p) }

// Close ends the gateway. Its servers keep the connections that they have.
func (g *Gateway) Close() {
	_ = g.listener.Close()
	g.mu.Lock()
	for conn := range g.pending {
		_ = conn.SetDeadline(time.Now())
	}
	g.mu.Unlock()
	g.routing.Wait()
}
