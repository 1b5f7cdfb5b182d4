package relay

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/internal/network/netns"
	"github.com/srtkit/srtkit/internal/network/resolver"
)

// DNSPort is where a Direct serves DNS.
const DNSPort = 53

// Connect waits this long for the proxy before it leaves a connection pending. A failure within
// the wait is returned immediately, and a later one only when the client retransmits its SYN.
const (
	MaxConnectWait         = time.Second
	nonblockingConnectWait = 25 * time.Millisecond // for a connection that may be slow, so that an event loop is not blocked
)

// ErrNotRelayed is the result of Connect for a socket or an address that cannot reach the proxy.
var ErrNotRelayed = errors.New("the connection cannot be relayed")

// A DirectConfig describes the sandbox to StartDirect.
type DirectConfig struct {
	NewSocket netns.SocketFactory
	// ReadFile returns a file's content as the sandbox sees it, or "".
	ReadFile func(path string) string
	// CanAsk means that the proxy may wait for a user's decision.
	CanAsk bool
}

// A Direct serves the clients that resolve names and connect by themselves, rather than through HTTP_PROXY.
type Direct struct {
	relay       *Relay
	canAsk      bool
	allowed     address.List // a hint for naming and waiting; only the proxy grants access
	namespace   *netns.Namespace
	resolver    *resolver.Resolver
	nameservers []netip.AddrPort
	getHosts    func() map[netip.Addr][]string
}

// StartDirect routes the synthetic addresses, and serves DNS in the sandbox until r is closed.
func (r *Relay) StartDirect(config DirectConfig) (*Direct, error) {
	namespace, err := netns.Open(config.NewSocket)
	if err != nil {
		return nil, err
	}
	r.closeWithRelay(namespace.Close)
	if err := namespace.AddLocalRoute(resolver.SyntheticRange); err != nil {
		return nil, err
	}
	hostname, _ := os.Hostname() // without it, that name gets a synthetic address
	resolverConfig := resolver.ParseConfig(config.ReadFile("/etc/resolv.conf"))
	d := &Direct{
		relay: r, canAsk: config.CanAsk, allowed: r.listAllowedHosts(), namespace: namespace,
		getHosts: sync.OnceValue(func() map[netip.Addr][]string { return resolver.ParseHosts(config.ReadFile("/etc/hosts")) }),
	}
	d.resolver = resolver.New(resolverConfig, hostname, d.allowed)
	var errs []error
	for _, nameserver := range resolverConfig.Nameservers {
		if err := d.serveDNS(netip.AddrPortFrom(nameserver, DNSPort)); err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) == len(resolverConfig.Nameservers) { // otherwise clients fail over, as from an IPv6 one when IPv6 is disabled
		return nil, fmt.Errorf("serve DNS: %w", errors.Join(errs...))
	}
	return d, nil
}

// listAllowedHosts returns the host patterns of allowedDomains and of the request rules that allow.
func (r *Relay) listAllowedHosts() address.List {
	n := r.config.Settings.Network
	allowed := address.ParseList(n.AllowedDomains)
	for _, rule := range slices.Concat(n.AllowRead, n.AllowWrite) {
		for _, path := range rule.Path {
			pattern, _, _ := strings.Cut(path, "/")
			allowed = append(allowed, address.Parse(pattern))
		}
	}
	return allowed
}

func (d *Direct) serveDNS(local netip.AddrPort) error {
	socket, err := d.namespace.BindSocket(unix.SOCK_DGRAM, local)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(socket), "sandbox DNS")
	defer file.Close()
	packets, err := net.FilePacketConn(file)
	if err != nil {
		return err
	}
	var serving sync.WaitGroup
	serving.Go(func() { d.resolver.ServePackets(packets) })
	d.relay.closeWithRelay(func() {
		_ = packets.Close()
		serving.Wait()
	})
	// This fails if allowedDomains has a tunnel at local. No response is too large for UDP.
	if socket, err := d.namespace.BindSocket(unix.SOCK_STREAM, local); err == nil {
		d.relay.listen(socket, func(client *net.TCPConn) { d.resolver.ServeStream(client) })
		d.nameservers = append(d.nameservers, local)
	}
	return nil
}

// IsNameserver reports whether the sandbox's own resolver is at destination.
func (d *Direct) IsNameserver(destination netip.AddrPort) bool {
	return slices.Contains(d.nameservers, destination)
}

// GetTarget returns the host:port that a client means by destination: the name of a synthetic address, or else
// the first that is allowed of the address's names in /etc/hosts and the address itself, or the first of those.
func (d *Direct) GetTarget(destination netip.AddrPort) address.HostPort {
	if name := d.resolver.LookupName(destination.Addr()); name != "" {
		return address.HostPort{Host: name, Port: destination.Port()}
	}
	var candidates []address.HostPort
	for _, name := range d.getHosts()[destination.Addr()] {
		candidates = append(candidates, address.HostPort{Host: name, Port: destination.Port()})
	}
	candidates = append(candidates, address.FromAddrPort(destination))
	return candidates[max(0, slices.IndexFunc(candidates, d.allowed.Overlaps))]
}

// Connect starts to connect the client's TCP socket, which stays open, to destination through the proxy. It returns the
// errno for the client's connect, or nil if the socket blocks and the kernel's own connect is to wait for the outcome.
func (d *Direct) Connect(proxyURL string, socket int, destination netip.AddrPort) error {
	ip, target := destination.Addr(), d.GetTarget(destination)
	isListed := d.allowed.Overlaps(target)
	isUnassigned := resolver.SyntheticRange.Contains(target.IP()) && !isListed // such as an address from another sandbox
	isUnicast := ip.IsGlobalUnicast() || ip.Is4() && ip.IsLinkLocalUnicast()
	if isUnassigned || !isUnicast || !d.namespace.Contains(socket) {
		return ErrNotRelayed
	}
	failed, opened, handshakes := make(chan struct{}), make(chan struct{}), make(chan *netns.Handshake, 1)
	defer close(handshakes)
	isStarted := d.relay.startConnection(func() {
		u, err := d.relay.openUpstream(d.relay.running, proxyURL, target)
		if err != nil {
			close(failed)
		} else {
			close(opened)
		}
		d.finishHandshake(<-handshakes, u)
	})
	if !isStarted {
		return unix.ENOBUFS
	}
	isNonblocking, wait := netns.IsNonblocking(socket), MaxConnectWait
	if isNonblocking && (isListed || d.canAsk || d.relay.config.Settings.Network.HTTPProxyPort != 0) {
		wait = nonblockingConnectWait
	}
	select {
	case <-failed:
		return unix.ECONNREFUSED
	case <-opened:
	case <-time.After(wait):
	}
	handshake, err := d.namespace.BeginHandshake(socket, destination)
	if err != nil {
		return err
	}
	handshakes <- handshake
	if isNonblocking {
		return unix.EINPROGRESS
	}
	return nil
}

// finishHandshake gives the client its outcome, and carries the connection. Either argument is nil if that side has failed.
func (d *Direct) finishHandshake(handshake *netns.Handshake, u *upstream) {
	defer u.close()
	switch {
	case handshake == nil:
	case u == nil:
		handshake.Refuse()
	default:
		if socket, err := handshake.Accept(); err == nil {
			d.relay.handleSocket(socket, u.serveClient)
		}
	}
}
