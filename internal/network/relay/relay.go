//go:build linux || darwin

package relay

import (
	"context"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/srtexec/settings"
)

const (
	// maxConnections keeps a sandbox from exhausting its caller's descriptors.
	maxConnections = 512
	// lingerTimeout bounds the delivery of what a command sent just before it exited.
	lingerTimeout = 2 * time.Second
	// preparedTimeout bounds the wait for a client whose upstream was opened by Prepare.
	preparedTimeout = 5 * time.Second
)

// A Config describes one sandbox's proxy.
type Config struct {
	Settings *settings.Settings

	// ProxyURL is the sandbox's HTTP_PROXY. Its credential is used for connections whose command is unknown.
	ProxyURL string

	// GetProxyPort returns the proxy's port on the host's loopback. It may have to start the proxy.
	GetProxyPort func(ctx context.Context, socks bool) (port int, err error)

	// Evaluate has the proxy decide on a host:port without connecting to it. hasRequestRules means that the
	// proxy must read each request to it. Evaluate is nil if this version of srt does not support it.
	Evaluate func(ctx context.Context, authorization, target string) (isAllowed, hasRequestRules bool, err error)

	// OnConnect, if not nil, is called with each host:port that was reached, and the proxy user that asked for it.
	OnConnect func(user, target string)
}

// A Relay carries the connections of one sandbox.
type Relay struct {
	config Config

	wasUsed    atomic.Bool
	goroutines sync.WaitGroup
	running    context.Context // canceled when the sandbox has ended
	lingering  context.Context // canceled up to lingerTimeout later
	stop       context.CancelFunc
	abort      context.CancelFunc

	mu              sync.Mutex
	isClosed        bool
	connectionCount int
	preparedCount   int
	closers         []func()
	tunnels         map[netip.AddrPort]*tunnel
	bypassed        map[address.HostPort]bool // loopback targets that the proxy has allowed
}

// A tunnel is the state of a Route that has a Target.
type tunnel struct {
	target address.HostPort
	// prepared holds the upstreams from Prepare, oldest first. Any of them serves any client.
	prepared []*upstream
}

// New returns a relay, which the caller must Close.
func New(config Config) *Relay {
	r := &Relay{config: config, tunnels: map[netip.AddrPort]*tunnel{}, bypassed: map[address.HostPort]bool{}}
	r.running, r.stop = context.WithCancel(context.Background())
	r.lingering, r.abort = context.WithCancel(context.Background())
	return r
}

// WasUsed reports whether the proxy has been contacted.
func (r *Relay) WasUsed() bool { return r.wasUsed.Load() }

// Serve takes over a socket that was created in the sandbox, and listens on it at route.Inside.
func (r *Relay) Serve(socket int, route Route) {
	if _, local := ToWireAddress(route.Inside).Sockaddr(); syscall.Bind(socket, local) != nil {
		_ = syscall.Close(socket) // IPv6 is disabled, and clients fall back as they would on the host
		return
	}
	if !route.IsTunnel() {
		r.listen(socket, func(client *net.TCPConn) { r.forwardToProxy(client, route.SOCKS) })
		return
	}
	t := &tunnel{target: route.Target}
	r.mu.Lock()
	r.tunnels[route.Inside] = t
	r.mu.Unlock()
	r.listen(socket, func(client *net.TCPConn) {
		u := r.takePrepared(t, nil)
		if u == nil { // no guard reported the connect
			var err error
			if u, err = r.openUpstream(r.lingering, r.config.ProxyURL, t.target); err != nil {
				resetConnection(client)
				return
			}
		}
		u.serveClient(client)
	})
}

// listen takes over the bound socket, and calls handle on a new goroutine for each connection.
func (r *Relay) listen(socket int, handle func(*net.TCPConn)) {
	const backlog = 4096
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running.Err() != nil || syscall.Listen(socket, backlog) != nil {
		_ = syscall.Close(socket)
		return
	}
	r.closers = append(r.closers, wire.Serve(socket, func(fd int) {
		if !r.startConnection(func() { r.handleSocket(fd, handle) }) {
			_ = syscall.SetsockoptLinger(fd, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1}) // RST rather than EOF
			_ = syscall.Close(fd)
		}
	}).Close)
}

// startConnection runs serve on a goroutine that Close waits for. It returns false at maxConnections, or after Close.
func (r *Relay) startConnection(serve func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isClosed || r.connectionCount == maxConnections {
		return false
	}
	r.connectionCount++
	r.goroutines.Go(func() {
		serve()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.connectionCount--
	})
	return true
}

// handleSocket calls handle with the connected socket fd, and then closes it.
func (r *Relay) handleSocket(fd int, handle func(*net.TCPConn)) {
	conn, err := NewConn(fd)
	if err != nil {
		return
	}
	defer conn.Close()
	defer closeOnCancel(r.lingering, conn)()
	if client, isTCP := conn.(*net.TCPConn); isTCP {
		handle(client)
	}
}

// closeOnCancel closes conn when ctx is canceled, unless stop is called first.
func closeOnCancel(ctx context.Context, conn io.Closer) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = conn.Close() })
}

// forwardToProxy serves a client that speaks the proxy's protocol itself.
func (r *Relay) forwardToProxy(client *net.TCPConn, socks bool) {
	proxy, err := r.dialProxy(r.lingering, socks)
	if err != nil {
		resetConnection(client)
		return
	}
	observeClient, observeProxy := r.newObservers()
	r.joinConnections(client, proxy, func() int64 { return copyStream(proxy, client, observeClient) }, observeProxy)
}

// Prepare opens the upstream of the tunnel at inside before a client connects to it, so that the
// client's connect can fail with the returned errno. It does nothing if there is no such tunnel.
//
// If hostListener is valid, later clients need no Prepare as long as the host has a listener at that address.
func (r *Relay) Prepare(proxyURL string, inside netip.AddrPort) (hostListener netip.AddrPort, err error) {
	if ip := inside.Addr(); ip.IsUnspecified() { // the kernel connects these to the loopback address
		inside = netip.AddrPortFrom(loopbackAddresses[ip.BitLen()/128], inside.Port())
	}
	r.mu.Lock()
	t := r.tunnels[inside]
	r.mu.Unlock()
	if t == nil {
		return hostListener, nil
	}
	return r.prepareTunnel(proxyURL, Route{Inside: inside, Target: t.target}, func() error { return nil })
}

// AddTunnel is Prepare for a route that is not served yet. It calls newSocket only if the upstream opens.
func (r *Relay) AddTunnel(proxyURL string, route Route, newSocket func() (int, error)) (hostListener netip.AddrPort, err error) {
	return r.prepareTunnel(proxyURL, route, func() error {
		socket, err := newSocket()
		if err == nil {
			r.Serve(socket, route)
		}
		return err
	})
}

func (r *Relay) prepareTunnel(proxyURL string, route Route, onOpen func() error) (hostListener netip.AddrPort, err error) {
	u, err := r.openUpstream(r.running, proxyURL, route.Target)
	if err != nil {
		return hostListener, syscall.ECONNREFUSED
	}
	err = onOpen()
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tunnels[route.Inside]
	switch {
	case err != nil || t == nil || r.isClosed:
		u.close()
		return hostListener, syscall.ECONNREFUSED
	case r.connectionCount+r.preparedCount >= maxConnections:
		u.close()
		return hostListener, syscall.ENOBUFS
	}
	t.prepared = append(t.prepared, u)
	r.preparedCount++
	u.expiry = time.AfterFunc(preparedTimeout, func() { r.takePrepared(t, u).close() })
	if u.inspectsHTTP || r.config.OnConnect != nil { // these need the command's own credential
		return hostListener, nil
	}
	return u.hostListener, nil
}

// takePrepared removes and returns the oldest prepared upstream of t, or the upstream only if that is not nil.
func (r *Relay) takePrepared(t *tunnel, only *upstream) *upstream {
	r.mu.Lock()
	defer r.mu.Unlock()
	index := slices.IndexFunc(t.prepared, func(u *upstream) bool { return only == nil || u == only })
	if index < 0 {
		return nil
	}
	u := t.prepared[index]
	t.prepared = slices.Delete(t.prepared, index, index+1)
	r.preparedCount--
	u.expiry.Stop()
	return u
}

// closeWithRelay has Close call release, or calls it now if Close has begun.
func (r *Relay) closeWithRelay(release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running.Err() != nil {
		release()
	} else {
		r.closers = append(r.closers, release)
	}
}

// Close stops the relay once the sandbox has ended. It first delivers what commands have already sent.
func (r *Relay) Close() {
	r.mu.Lock()
	r.stop()
	closers := r.closers
	r.mu.Unlock()
	for _, release := range closers {
		release()
	}
	r.mu.Lock()
	r.isClosed = true
	tunnels := slices.Collect(maps.Values(r.tunnels))
	r.mu.Unlock()
	timer := time.AfterFunc(lingerTimeout, r.abort)
	r.goroutines.Wait()
	timer.Stop()
	r.abort()
	for _, t := range tunnels {
		for u := r.takePrepared(t, nil); u != nil; u = r.takePrepared(t, nil) {
			u.close()
		}
	}
}

// ToWireAddress converts addr for a message to the agent.
func ToWireAddress(addr netip.AddrPort) wire.Address {
	return wire.Address{IP: string(addr.Addr().Unmap().AsSlice()), Port: int(addr.Port())}
}

// NewConn takes over the connected socket fd.
func NewConn(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "sandbox connection")
	defer file.Close()
	return net.FileConn(file)
}
