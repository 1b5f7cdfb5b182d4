//go:build linux || darwin

package relay

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/srtkit/srtkit/internal/network/address"
)

var errDenied = errors.New("the proxy denied the connection")

// An upstream is the host's side of a connection from a client that does not use the proxy itself.
type upstream struct {
	relay  *Relay
	login  login
	target address.HostPort
	expiry *time.Timer // while it waits in tunnel.prepared

	// conn is an opaque stream to target. It is nil if the proxy permits only requests that it can read.
	conn *net.TCPConn
	// hostListener is the loopback address that conn reaches without the proxy, if it does.
	hostListener netip.AddrPort

	// The protocols that the proxy must see as a proxy-aware client would send them.
	inspectsTLS, inspectsHTTP bool
}

// openUpstream has the proxy decide on target, and connects to it if an opaque stream is permitted.
func (r *Relay) openUpstream(ctx context.Context, proxyURL string, target address.HostPort) (u *upstream, err error) {
	u = &upstream{relay: r, login: parseLogin(proxyURL), target: target}
	s := r.config.Settings
	n := &s.Network
	isKnownProxy := r.config.Evaluate != nil && n.HTTPProxyPort == 0 && n.SOCKSProxyPort == 0
	u.inspectsTLS = isKnownProxy && n.TLSTerminate != nil && !address.ParseList(n.TLSTerminate.ExcludeDomains).Overlaps(target)
	u.inspectsHTTP = isKnownProxy && (s.Credentials.AllowPlaintextInject || len(n.StripResponseHeaders) > 0 || n.RequireHostMatch || n.RefuseOpaqueTunnels)
	ruleCount := len(n.AllowRead) + len(n.AllowWrite) + len(n.AskRead) + len(n.AskWrite) + len(n.DenyRead) + len(n.DenyWrite)
	hasRequestRules := false
	if isKnownProxy && (ruleCount > 0 || n.RefuseOpaqueTunnels) {
		if hasRequestRules, err = u.evaluateTarget(ctx); err != nil {
			return nil, err
		}
	}
	switch {
	case isKnownProxy && (hasRequestRules || n.RefuseOpaqueTunnels):
		u.inspectsHTTP = true
		return u, nil
	case isKnownProxy && !u.inspectsTLS && r.canBypassProxy(target):
		err = u.dialWithoutProxy(ctx)
	default:
		// Under tlsTerminate, CONNECT succeeds before the proxy dials, and then waits for the client. SOCKS dials first.
		u.conn, err = r.dialTunnel(ctx, u.login, target, u.inspectsTLS)
	}
	if err != nil {
		return nil, err
	}
	u.reportConnection()
	return u, nil
}

// evaluateTarget returns an error unless the proxy allows u.target. The proxy reports a denial as a violation.
func (u *upstream) evaluateTarget(ctx context.Context) (hasRequestRules bool, err error) {
	u.relay.wasUsed.Store(true)
	isAllowed, hasRequestRules, err := u.relay.config.Evaluate(ctx, u.login.formatAuthorization(), u.target.String())
	if err == nil && !isAllowed {
		err = errDenied
	}
	return hasRequestRules, err
}

// canBypassProxy reports whether the proxy, having allowed target, would only copy bytes to that loopback port.
func (r *Relay) canBypassProxy(target address.HostPort) bool {
	s := r.config.Settings
	// The proxy checks each address of a name against these lists.
	checksAddresses := target.IsLocalhost() && len(s.Network.DeniedDomains)+len(s.Network.DeniedResolvedAddresses) > 0
	return target.IsLoopback() && !checksAddresses && len(s.Network.MITMProxy.Domains)+len(s.Extra) == 0
}

// dialWithoutProxy connects to the host's loopback. The proxy evaluates each target once per sandbox, since its decision cannot change.
func (u *upstream) dialWithoutProxy(ctx context.Context) (err error) {
	r := u.relay
	r.mu.Lock()
	isAllowed := r.bypassed[u.target]
	r.mu.Unlock()
	if !isAllowed {
		if _, err := u.evaluateTarget(ctx); err != nil {
			return err
		}
	}
	candidates := []netip.Addr{u.target.IP()}
	if u.target.IsLocalhost() {
		candidates = loopbackAddresses
	}
	for _, ip := range candidates {
		if u.conn, err = dialLoopback(ctx, netip.AddrPortFrom(ip, u.target.Port)); err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.bypassed[u.target], u.hostListener = true, netip.AddrPortFrom(ip, u.target.Port)
			break
		}
	}
	return err
}

func (u *upstream) reportConnection() {
	if onConnect := u.relay.config.OnConnect; onConnect != nil {
		onConnect(u.login.user, u.target.String())
	}
}

// close accepts nil.
func (u *upstream) close() {
	if u != nil && u.conn != nil {
		_ = u.conn.Close()
		u.conn = nil
	}
}

// serveClient carries client's connection until it ends, and closes u.
func (u *upstream) serveClient(client *net.TCPConn) {
	defer u.close()
	var prefix []byte
	detected := opaqueProtocol
	if u.inspectsTLS || u.inspectsHTTP {
		prefix, detected = readPrefix(client, u.conn)
	}
	if detected == httpProtocol && u.inspectsHTTP {
		u.close()
		u.forwardRequests(client, prefix)
		return
	}
	if detected == tlsProtocol && u.inspectsTLS {
		u.close() // the proxy terminates TLS only in a CONNECT tunnel
	}
	var err error
	if u.conn == nil {
		// The proxy waits for this many bytes before it decides on a CONNECT tunnel. It decides on SOCKS at once.
		const sniffSize = 3
		u.conn, err = u.relay.dialTunnel(u.relay.lingering, u.login, u.target, detected != tlsProtocol && len(prefix) < sniffSize)
		if err == nil {
			u.reportConnection()
		}
	}
	if err == nil && len(prefix) > 0 {
		_, err = u.conn.Write(prefix)
	}
	if err != nil {
		resetConnection(client)
		return
	}
	u.relay.joinConnections(client, u.conn, func() int64 { return copyStream(u.conn, client, nil) }, nil)
}
