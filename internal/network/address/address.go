// Package address parses and matches host:port strings: connection targets, and
// the entries of allowedDomains and deniedDomains.
package address

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A HostPort is a host or a host pattern, with an optional port.
type HostPort struct {
	Host string // in lower case and without brackets; a pattern is "*" or starts with "*."
	Port uint16 // 0 means every port
}

// Parse splits text, which is "host", "host:port", "[ipv6]" or "[ipv6]:port". If
// the port is not a number from 1 to 65535, all of text becomes the Host.
func Parse(text string) HostPort {
	text = strings.ToLower(text)
	host, digits, _ := net.SplitHostPort(text) // an error leaves digits empty
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return HostPort{Host: strings.Trim(text, "[]")}
	}
	return HostPort{host, uint16(port)}
}

// FromAddrPort converts a socket address.
func FromAddrPort(addr netip.AddrPort) HostPort {
	return HostPort{addr.Addr().Unmap().String(), addr.Port()}
}

// String returns the form that Parse reads.
func (h HostPort) String() string {
	joined := net.JoinHostPort(h.Host, strconv.Itoa(int(h.Port)))
	return strings.TrimSuffix(joined, ":0")
}

// IP returns Host as an IP address, which is invalid if Host is a name.
func (h HostPort) IP() netip.Addr {
	ip, _ := netip.ParseAddr(h.Host)
	return ip.Unmap()
}

// IsLocalhost reports whether Host is the name "localhost".
func (h HostPort) IsLocalhost() bool { return strings.TrimSuffix(h.Host, ".") == "localhost" }

// IsLoopback reports whether Host is "localhost" or a loopback address.
func (h HostPort) IsLoopback() bool { return h.IsLocalhost() || h.IP().IsLoopback() }

// Covers reports whether the pattern h matches every host and port that other does.
func (h HostPort) Covers(other HostPort) bool {
	return (h.Port == 0 || h.Port == other.Port) && h.CoversHost(other)
}

// Overlaps reports whether the pattern h matches other's host on some port of other.
func (h HostPort) Overlaps(other HostPort) bool {
	return (h.Port == 0 || other.Port == 0 || h.Port == other.Port) && h.CoversHost(other)
}

// CoversHost is Covers without the ports. As in srt, "*.example.com" matches
// neither "example.com" nor an IP address.
func (h HostPort) CoversHost(other HostPort) bool {
	if h.Host == "*" || h.Host == other.Host {
		return true
	}
	if suffix, isWildcard := strings.CutPrefix(h.Host, "*"); isWildcard {
		return strings.HasSuffix(other.Host, suffix) && !other.IP().IsValid()
	}
	ip := h.IP()
	return ip.IsValid() && ip == other.IP()
}

// A List is a parsed list of patterns, such as allowedDomains.
type List []HostPort

// ParseList parses each of entries.
func ParseList(entries []string) (list List) {
	for _, entry := range entries {
		list = append(list, Parse(entry))
	}
	return list
}

// Overlaps reports whether some pattern of l overlaps target.
func (l List) Overlaps(target HostPort) bool {
	return slices.ContainsFunc(l, func(pattern HostPort) bool { return pattern.Overlaps(target) })
}
