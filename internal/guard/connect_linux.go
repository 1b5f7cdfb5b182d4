package guard

import (
	"cmp"
	"net/netip"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/network/netns"
	"github.com/srtkit/srtkit/internal/network/relay"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// A ConnectRequest is a command's connect to an IP address.
type ConnectRequest struct {
	Destination netip.AddrPort
	IsStream    bool
	// Socket is the command's, if it is a stream to a remote address, and otherwise wire.NoFD. The receiver does not close it.
	Socket int
}

// IsLocal reports whether the destination is the sandbox's own loopback.
func (r ConnectRequest) IsLocal() bool {
	return r.Destination.Addr().IsLoopback() || r.Destination.Addr().IsUnspecified()
}

// A ConnectResult is the caller's reply to a ConnectRequest.
type ConnectResult struct {
	Errno     unix.Errno // the result of the call; with 0, the kernel makes the connection
	NewTunnel bool       // the destination's port is a tunnel from now on

	// HostListener, if it is valid, is the host's loopback address to which the destination is spliced.
	// While it has a listener, the caller would let every connection succeed, and so is not asked.
	HostListener netip.AddrPort
}

// handleConnect makes the connection in the guard if Unix sockets can exist. A call
// that continued could find another socket, and another address, than the guard checked.
func (c *call) handleConnect() {
	to, err := c.readSockaddr()
	request := ConnectRequest{Destination: to.getAddrPort(), Socket: wire.NoFD}
	isReported := c.isReportedConnection(request)
	if !c.Helper && !isReported {
		return
	}
	socket, family, socketErr := c.copySocket()
	if !c.setResult(cmp.Or(socketErr, err)) {
		return
	}
	if family == unix.AF_UNIX {
		to, err = c.authorizeSocketPath(to)
		if !c.setResult(err) {
			return
		}
	}
	if isReported {
		// A client may call connect again to poll a connection that has begun.
		socketType, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
		info, err := unix.GetsockoptTCPInfo(socket, unix.SOL_TCP, unix.TCP_INFO)
		request.IsStream = socketType == unix.SOCK_STREAM
		isReported = family == to.getFamily() && (!request.IsStream || err == nil && info.State == unix.BPF_TCP_CLOSE)
		if request.IsStream && !request.IsLocal() {
			request.Socket = socket
		}
		// A call that a signal restarted would reach the server twice.
		c.ignoreSignalsUntil = time.Now().Add(2 * relay.MaxConnectWait)
	}
	flags, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	if flags&unix.O_NONBLOCK != 0 && !isReported {
		c.setResult(to.invokeSyscall(unix.SYS_CONNECT, socket))
		return
	}
	pinned := c.descriptors
	c.descriptors = nil
	c.replyInBackground(pinned, func(commandID CommandID) reply {
		if isReported {
			if errno := c.reportConnection(commandID, request); errno != 0 {
				return newReply(errno)
			}
		}
		switch {
		case !c.Helper:
			return continueReply
		case !c.listener.isPending(c.id): // a signal has restarted it
			return newReply(unix.EINTR)
		}
		c.blocksNatively.Store(flags&unix.O_NONBLOCK == 0)
		return newReply(to.invokeSyscall(unix.SYS_CONNECT, socket))
	})
}

// isReportedConnection reports whether the caller must see request: its destination
// is a tunnel or is remote, or it is watched and no socket in the sandbox is bound to it.
func (c *call) isReportedConnection(request ConnectRequest) bool {
	port := request.Destination.Port()
	isTunnel, isRelayed := c.Relayed[port]
	switch {
	case c.Connecting == nil || port == 0:
		return false
	case !request.IsLocal():
		return true
	case isRelayed:
		hostListener, isSpliced := c.splicedTunnels[request.Destination]
		return isTunnel && (!isSpliced || !netns.HasListener(hostListener))
	}
	return c.Watch && !relay.IsBound(strconv.Itoa(int(c.tid)), port)
}

func (g *Guard) reportConnection(commandID CommandID, request ConnectRequest) unix.Errno {
	result := g.Connecting(commandID, request)
	if result.NewTunnel {
		g.runOnThread(func() { g.Relayed[request.Destination.Port()] = true })
	}
	if result.HostListener.IsValid() {
		g.runOnThread(func() { g.splicedTunnels[request.Destination] = result.HostListener })
	}
	return result.Errno
}
