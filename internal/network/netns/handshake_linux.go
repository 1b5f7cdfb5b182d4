package netns

import (
	"errors"
	"math"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// A Handshake holds a client's socket in SYN-SENT until the outcome of its connection is known. So
// timeouts, signals and nonblocking connects behave as they do with a slow remote host.
//
// Nothing listens at the destination, and a socket filter drops the RST that answers the client's
// SYN. Accept then connects a second socket from the destination to the client, which TCP treats
// as a simultaneous open (RFC 9293, 3.5). The client's getpeername returns the address that it asked for.
type Handshake struct {
	client, server int
	started        time.Time
}

// dropResets drops each TCP segment that has the RST flag, in byte 13 of its header.
var dropResets = []unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: 13},
	{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: 0x04, Jf: 1},
	{Code: unix.BPF_RET | unix.BPF_K, K: 0},
	{Code: unix.BPF_RET | unix.BPF_K, K: math.MaxUint32},
}

// BeginHandshake starts to connect the TCP socket client, which stays open, to destination. The caller must call Accept or Refuse.
func (n *Namespace) BeginHandshake(client int, destination netip.AddrPort) (*Handshake, error) {
	server, err := n.BindSocket(unix.SOCK_STREAM, destination)
	if errors.Is(err, unix.EADDRINUSE) {
		// A server in the sandbox has this port on every address, and would accept the client.
		server, err = n.BindSocket(unix.SOCK_STREAM, netip.AddrPortFrom(destination.Addr(), 0))
	}
	if err != nil {
		return nil, err
	}
	h := &Handshake{server: server, started: time.Now()}
	h.client, err = unix.FcntlInt(uintptr(client), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.SetsockoptSockFprog(client, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(dropResets)), Filter: &dropResets[0]})
	}
	if err == nil {
		err = startConnect(client, getLocalAddress(server))
	}
	if err != nil {
		h.Refuse()
		return nil, err
	}
	return h, nil
}

// IsNonblocking reports whether socket has O_NONBLOCK.
func IsNonblocking(socket int) bool {
	flags, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	return flags&unix.O_NONBLOCK != 0
}

// startConnect sends the SYN, and does not wait for the reply.
func startConnect(socket int, destination netip.AddrPort) error {
	if !IsNonblocking(socket) {
		_ = unix.SetNonblock(socket, true) // a bad descriptor fails below
		defer func() { _ = unix.SetNonblock(socket, false) }()
	}
	if family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); family == unix.AF_INET6 {
		destination = netip.AddrPortFrom(netip.AddrFrom16(destination.Addr().As16()), destination.Port())
	}
	if err := unix.Connect(socket, toSockaddr(destination)); err != unix.EINPROGRESS {
		return err
	}
	return nil
}

// Accept establishes the connection, and returns the server's end of it.
func (h *Handshake) Accept() (socket int, err error) {
	if err := startConnect(h.server, getLocalAddress(h.client)); err != nil {
		h.Refuse()
		return -1, err
	}
	h.releaseClient()
	return h.server, nil
}

// Refuse fails the connection with ECONNREFUSED, when the client next retransmits its SYN. If
// exponential backoff has made that interval long, it fails at once with ECONNRESET instead.
func (h *Handshake) Refuse() {
	const backoffThreshold = 4 * time.Second
	if time.Since(h.started) > backoffThreshold {
		_ = unix.Shutdown(h.client, unix.SHUT_RDWR) // it may have timed out
	}
	h.releaseClient()
	_ = unix.Close(h.server)
}

func (h *Handshake) releaseClient() {
	_ = unix.SetsockoptInt(h.client, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0) // it fails if none was attached
	_ = unix.Close(h.client)
}
