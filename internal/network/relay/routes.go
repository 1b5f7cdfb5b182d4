// Package relay carries a sandbox's TCP connections to srt's proxy on the host,
// whether or not the client uses a proxy. It allows nothing itself: the proxy decides.
package relay

import (
	"net/netip"

	"github.com/srtkit/srtkit/internal/network/address"
)

// The ports at which srt tells commands to find its proxy.
const httpPort, socksPort = 3128, 1080

// A Route is an address inside the sandbox, and where its connections go.
type Route struct {
	Inside netip.AddrPort
	SOCKS  bool             // rather than HTTP
	Target address.HostPort // zero if the client speaks to the proxy itself
}

// IsTunnel reports whether the route leads to a fixed Target.
func (r Route) IsTunnel() bool { return r.Target != address.HostPort{} }

var loopbackAddresses = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// ListRoutes returns the routes to the proxy, then one for each loopback port in allowedDomains.
func ListRoutes(allowedDomains []string) []Route {
	var routes []Route
	taken := map[netip.AddrPort]bool{}
	add := func(ips []netip.Addr, port uint16, target address.HostPort) {
		for _, ip := range ips {
			if at := netip.AddrPortFrom(ip, port); !taken[at] {
				taken[at] = true
				routes = append(routes, Route{at, port == socksPort && target.Port == 0, target})
			}
		}
	}
	add(loopbackAddresses, httpPort, address.HostPort{})
	add(loopbackAddresses, socksPort, address.HostPort{})
	allowed := address.ParseList(allowedDomains)
	for _, entry := range allowed {
		if entry.Port != 0 && entry.IP().IsLoopback() {
			add([]netip.Addr{entry.IP()}, entry.Port, entry)
		}
	}
	for _, entry := range allowed {
		if entry.Port != 0 && entry.IsLocalhost() {
			add(loopbackAddresses, entry.Port, entry)
		}
	}
	return routes
}
