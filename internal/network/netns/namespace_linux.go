package netns

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxRoutes bounds the kernel memory that a sandbox can consume by connecting to distinct addresses.
const maxRoutes = 1 << 16

// loopbackIndex is the index of lo in every network namespace.
const loopbackIndex = 1

// A SocketFactory is socket(2) in the sandbox's network namespace.
type SocketFactory func(domain, socketType, protocol int) (fd int, err error)

// A Namespace is a sandbox's network namespace. It is safe for concurrent use.
type Namespace struct {
	newSocket SocketFactory
	cookie    uint64

	mu      sync.Mutex
	netlink int // -1 after Close
	routes  map[netip.Prefix]bool
}

// Open returns the namespace of the sockets from newSocket. It refuses the caller's own.
func Open(newSocket SocketFactory) (*Namespace, error) {
	own, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	defer unix.Close(own)
	netlink, err := newSocket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("create a netlink socket in the sandbox: %w", err)
	}
	n := &Namespace{newSocket: newSocket, cookie: getCookie(netlink), netlink: netlink, routes: map[netip.Prefix]bool{}}
	if n.cookie == 0 || n.Contains(own) {
		n.Close()
		return nil, errors.New("open the sandbox's network namespace: SO_NETNS_COOKIE does not distinguish it from the caller's")
	}
	// With only 127.0.0.1 and ::1, glibc's getaddrinfo fails for a given family under AI_ADDRCONFIG.
	// Neither address is reachable from outside. The second fails if IPv6 is disabled.
	_ = n.addAddress(netip.MustParsePrefix("127.0.0.2/8"), unix.RT_SCOPE_HOST)
	_ = n.addAddress(netip.MustParsePrefix("fe80::1/128"), unix.RT_SCOPE_LINK)
	return n, nil
}

// getCookie returns the ID of socket's network namespace, or 0.
func getCookie(socket int) uint64 {
	cookie, _ := unix.GetsockoptUint64(socket, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return cookie
}

// Contains reports whether socket belongs to the namespace, and not to the host's or a nested one.
func (n *Namespace) Contains(socket int) bool { return getCookie(socket) == n.cookie }

// Close releases the netlink socket.
func (n *Namespace) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	_ = unix.Close(n.netlink)
	n.netlink = -1
}

// AddLocalRoute makes the addresses of prefix local, so that sockets in the namespace can bind and reach them.
func (n *Namespace) AddLocalRoute(prefix netip.Prefix) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.routes[prefix] {
		return nil
	}
	if len(n.routes) == maxRoutes {
		return fmt.Errorf("add a route to %s: the limit is %d routes: %w", prefix, maxRoutes, unix.ENOBUFS)
	}
	body, _ := binary.Append(nil, binary.NativeEndian, unix.RtMsg{
		Family: getFamily(prefix.Addr()), Dst_len: uint8(prefix.Bits()),
		Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_STATIC, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL,
	})
	body = appendAttribute(body, unix.RTA_DST, prefix.Addr().AsSlice())
	body = appendAttribute(body, unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, loopbackIndex))
	source := netip.IPv6Loopback() // the default is the destination itself, or a link-local address
	if prefix.Addr().Is4() {
		source = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	body = appendAttribute(body, unix.RTA_PREFSRC, source.AsSlice())
	if err := n.sendRequest(unix.RTM_NEWROUTE, body); err != nil {
		return fmt.Errorf("add a route to %s: %w", prefix, err)
	}
	n.routes[prefix] = true
	return nil
}

func (n *Namespace) addAddress(prefix netip.Prefix, scope uint8) error {
	body, _ := binary.Append(nil, binary.NativeEndian, unix.IfAddrmsg{
		Family: getFamily(prefix.Addr()), Prefixlen: uint8(prefix.Bits()), Scope: scope, Index: loopbackIndex,
	})
	return n.sendRequest(unix.RTM_NEWADDR, appendAttribute(body, unix.IFA_LOCAL, prefix.Addr().AsSlice()))
}

// appendAttribute appends a struct rtattr. The length of value must be a multiple of 4.
func appendAttribute(message []byte, attributeType uint16, value []byte) []byte {
	message, _ = binary.Append(message, binary.NativeEndian, unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: attributeType})
	return append(message, value...)
}

// sendRequest sends one rtnetlink(7) request, and returns the error in its acknowledgement.
func (n *Namespace) sendRequest(requestType uint16, body []byte) error {
	message, _ := binary.Append(nil, binary.NativeEndian, unix.NlMsghdr{
		Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: requestType,
		Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE | unix.NLM_F_REPLACE,
	})
	// With an explicit destination, the kernel checks only the sender's capabilities, and not those of the socket's creator.
	if err := unix.Sendto(n.netlink, append(message, body...), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	reply := make([]byte, unix.SizeofNlMsghdr+4) // up to the errno of struct nlmsgerr
	if _, _, err := unix.Recvfrom(n.netlink, reply, unix.MSG_DONTWAIT); err != nil {
		return err
	}
	if negated := int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])); negated != 0 {
		return unix.Errno(-negated)
	}
	return nil
}

// BindSocket returns a new nonblocking socket that is bound to local, whose address it makes local first.
func (n *Namespace) BindSocket(socketType int, local netip.AddrPort) (int, error) {
	ip := local.Addr()
	if !ip.IsLoopback() && !n.hasRoute(ip) {
		if err := n.AddLocalRoute(netip.PrefixFrom(ip, ip.BitLen())); err != nil {
			return -1, err
		}
	}
	socket, err := n.newSocket(int(getFamily(ip)), socketType, 0)
	if err != nil {
		return -1, err
	}
	err = cmp.Or(
		unix.SetNonblock(socket, true),
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(socket, unix.SOL_IP, unix.IP_FREEBIND, 1), // for IPv6, a local route is not enough
		unix.Bind(socket, toSockaddr(local)),
	)
	if err != nil {
		_ = unix.Close(socket)
		return -1, fmt.Errorf("bind %s in the sandbox: %w", local, err)
	}
	return socket, nil
}

// hasRoute reports whether a route for a range, rather than for one address, contains ip.
func (n *Namespace) hasRoute(ip netip.Addr) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for bits := range ip.BitLen() {
		if prefix, _ := ip.Prefix(bits); n.routes[prefix] {
			return true
		}
	}
	return false
}

func getFamily(ip netip.Addr) uint8 {
	if ip.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func toSockaddr(addr netip.AddrPort) unix.Sockaddr {
	if addr.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}
	}
	return &unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())}
}

func getLocalAddress(socket int) (local netip.AddrPort) {
	name, _ := unix.Getsockname(socket) // the zero value fails in connect
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		local = netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		local = netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port))
	}
	return local
}
