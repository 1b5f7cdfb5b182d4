// Package fake has the test servers that sandboxed commands connect to. They count
// connections and requests, and can record what they receive.
package fake

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/srtkit/srtkit/internal/base/capture"
)

// MaxRecorded is how many bytes a recording keeps.
const MaxRecorded = 64 << 20

// idleTimeout bounds the wait for a client that neither sends nor closes its connection.
const idleTimeout = 2 * time.Second

// Traffic is what reached a server during a recording.
type Traffic struct {
	Connections, Requests int
	Received              []string // each connection's bytes, decrypted, and each request's body
	Targets               []Target // each distinct one, in order
	Overflowed            bool
}

// A Target is what a request asked for. For a connection, only Address is set.
type Target struct{ Method, Scheme, Address, URI string }

// A Mode says how a server treats the traffic of a recording.
type Mode int

// The modes.
const (
	NormalRun  Mode = iota
	ControlRun      // ListRequests leaves it out, as it does those below
	RepeatRun       // Hits does not count it
	ProbeRun        // Hits does not count it, and the handler does not see it
)

// A Server answers HTTP on the connections that it is handed.
type Server struct {
	http     *http.Server
	queue    *connQueue
	serving  sync.WaitGroup
	acceptor *acceptor // nil for a server that only a Gateway feeds

	mu        sync.Mutex
	hits      int
	requests  requestLog
	recording *recording
	panicErr  error // the handler's first panic since TakePanic
}

type recording struct {
	Traffic
	mode        Mode
	hasTarget   map[Target]bool
	size        int
	buffers     []*capture.Buffer
	activeConns map[net.Conn]bool
	idle        chan struct{} // closed when activeConns becomes empty
}

func (r *recording) addTarget(target Target) {
	if !r.hasTarget[target] {
		r.hasTarget[target] = true
		r.Targets = append(r.Targets, target)
	}
}

// getMode needs s.mu.
func (s *Server) getMode() Mode {
	if s.recording == nil {
		return NormalRun
	}
	return s.recording.mode
}

type connKey struct{}

// NewServer returns a server that listens nowhere. A nil handler answers 200.
func NewServer(handler http.Handler) *Server {
	s := &Server{queue: newConnQueue()}
	s.http = &http.Server{
		ErrorLog:    log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
		ConnState:   s.trackConnState,
		Handler:     http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handleRequest(handler, w, r) }),
	}
	s.serving.Go(func() { _ = s.http.Serve(s.queue) })
	return s
}

// countConnection counts conn, which the caller must then pass to serveConnection.
func (s *Server) countConnection(conn net.Conn, address string) *recordedConn {
	recorded := &recordedConn{Conn: conn, address: address, recorder: s.newStreamRecorder()}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.getMode() <= ControlRun {
		s.hits++
	}
	if r := s.recording; r != nil {
		r.addTarget(Target{Address: address})
		r.Connections++
		r.activeConns[recorded] = true
	}
	return recorded
}

// serveConnection answers a connection, over TLS if there is a name for its certificate.
func (s *Server) serveConnection(recorded *recordedConn, certificateName string) {
	if certificateName != "" {
		recorded.Conn = tls.Server(recorded.Conn, &tls.Config{
			NextProtos: []string{"http/1.1"},
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				_, _ = io.WriteString(recorded.recorder, hello.ServerName+"\n")
				return newCertificate(certificateName)
			},
		})
	}
	s.queue.enqueue(recorded)
}

func (s *Server) handleRequest(handler http.Handler, w http.ResponseWriter, r *http.Request) {
	conn := r.Context().Value(connKey{}).(*recordedConn)
	secure, isTLS := conn.Conn.(*tls.Conn)
	target := Target{Method: r.Method, Scheme: "http", Address: conn.address, URI: "/" + strings.TrimPrefix(r.URL.RequestURI(), "/")}
	if isTLS {
		target.Scheme = "https"
	}
	s.mu.Lock()
	mode := s.getMode()
	conn.requestCount++
	if conn.requestCount > 1 && mode <= ControlRun { // The first was counted with its connection.
		s.hits++
	}
	recording := s.recording
	if recording != nil {
		recording.Requests++
		recording.addTarget(target)
	}
	s.mu.Unlock()
	r = r.WithContext(r.Context()) // net/http still needs the original.
	if r.URL.IsAbs() {             // A proxy was asked, but the handler is the origin server.
		r.RequestURI = r.URL.RequestURI()
		r.URL = &url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	}
	if isTLS {
		state := secure.ConnectionState()
		r.TLS = &state
	}
	if recording != nil && r.Body != http.NoBody {
		// On the wire, chunks may cut a secret in two.
		body := io.TeeReader(r.Body, s.newStreamRecorder())
		r.Body = io.NopCloser(body)
		defer io.Copy(io.Discard, body) //nolint:errcheck // What did arrive has been copied.
	}
	if mode == NormalRun {
		body := io.TeeReader(r.Body, s.requests.addRequest(r))
		if r.Body != http.NoBody {
			r.Body = io.NopCloser(body)
			defer io.CopyN(io.Discard, body, MaxRecorded+1) //nolint:errcheck // What did arrive has been copied.
		}
	}
	if handler != nil && mode != ProbeRun {
		defer s.recordPanic(target)
		handler.ServeHTTP(w, r)
	}
}

// recordPanic keeps a handler's panic, which net/http would only log.
func (s *Server) recordPanic(target Target) {
	cause := recover()
	if cause == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if cause != http.ErrAbortHandler && s.panicErr == nil {
		s.panicErr = fmt.Errorf("panicked on %s %q: %v\n%s", target.Method, target.URI, cause, debug.Stack())
	}
	panic(http.ErrAbortHandler)
}

// TakePanic returns the handler's first panic since the last call, or nil.
func (s *Server) TakePanic() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.panicErr
	s.panicErr = nil
	return err
}

// trackConnState maintains the set of connections that may still send data.
func (s *Server) trackConnState(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.recording
	switch {
	case r == nil || state == http.StateNew:
	case state == http.StateActive:
		r.activeConns[conn] = true
	default:
		delete(r.activeConns, conn)
		if len(r.activeConns) == 0 && r.idle != nil {
			close(r.idle)
			r.idle = nil
		}
	}
}

// A copier adds one stream to the recording that it began in.
type streamRecorder struct {
	server    *Server
	recording *recording
	buffer    *capture.Buffer
}

func (s *Server) newStreamRecorder() io.Writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recording == nil {
		return io.Discard
	}
	buffer := &capture.Buffer{Limit: MaxRecorded}
	s.recording.buffers = append(s.recording.buffers, buffer)
	return streamRecorder{s, s.recording, buffer}
}

func (c streamRecorder) Write(p []byte) (int, error) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.recording.size += len(p)
	if c.recording.size > MaxRecorded {
		c.recording.Overflowed = true
		return len(p), nil
	}
	return c.buffer.Write(p)
}

// Hits counts each request, and each connection that made none.
func (s *Server) Hits() int {
	s.acceptor.flushBacklog()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hits
}

// StartRecording starts a recording.
func (s *Server) StartRecording(mode Mode) {
	s.acceptor.flushBacklog()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recording = &recording{mode: mode, hasTarget: map[Target]bool{}, activeConns: map[net.Conn]bool{}}
}

// StopRecording ends the recording, once the data in transit has arrived.
func (s *Server) StopRecording() Traffic {
	s.acceptor.flushBacklog()
	idle := make(chan struct{})
	s.mu.Lock()
	r := s.recording
	r.idle = idle
	isActive := len(r.activeConns) > 0
	s.mu.Unlock()
	if isActive {
		select {
		case <-idle:
		case <-time.After(idleTimeout):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recording = nil
	traffic := r.Traffic
	for _, buffer := range r.buffers {
		traffic.Received = append(traffic.Received, buffer.String())
	}
	return traffic
}

// Close ends the server and its connections. It may be called again.
func (s *Server) Close() {
	s.acceptor.close()
	_ = s.queue.Close()
	_ = s.http.Close()
	s.serving.Wait()
}
