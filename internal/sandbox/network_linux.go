package sandbox

import (
	"errors"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/guard"
	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/internal/network/relay"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// directNetwork is the lazily started service for clients that do not use the proxy.
type directNetwork struct {
	directOnce sync.Once
	direct     *relay.Direct // nil if it is disabled, or failed to start
}

// relaysDirectConnections reports whether the guard passes connections to remote addresses to the proxy.
func (s *Sandbox) relaysDirectConnections() bool {
	return s.needsNetwork() && s.spec.Mode == policy.ModeGuard
}

// prepareNetwork starts the resolver before a command does, if a host can be reached: musl sends
// its queries without connect. Other sandboxes pay for the resolver only at their first connect.
func (s *Sandbox) prepareNetwork() {
	if s.spec.HasAllowedHosts || s.spec.AsksAboutHosts {
		s.getDirect()
	}
}

// getDirect returns nil if direct connections are not relayed. They then fail, and are reported.
func (s *Sandbox) getDirect() *relay.Direct {
	s.directOnce.Do(func() {
		if !s.filterOptions.Network {
			return
		}
		var err error
		s.direct, err = s.relay.StartDirect(relay.DirectConfig{NewSocket: s.newSocket, ReadFile: s.readVisibleFile, CanAsk: s.spec.AsksAboutHosts})
		if err != nil {
			s.debugf("relay direct connections: %v", err)
		}
	})
	return s.direct
}

// newSocket is socket(2) in the sandbox's network namespace.
func (s *Sandbox) newSocket(domain, socketType, protocol int) (int, error) {
	made, err := callAgentWithTimeout[*wire.Dialed](s, &wire.MakeSocket{ID: s.newID(), Domain: domain, Type: socketType, Protocol: protocol})
	if err != nil {
		return wire.NoFD, err
	}
	return made.Socket, nil
}

// readVisibleFile returns the content of the host's file at path, or "" if commands cannot read it.
func (s *Sandbox) readVisibleFile(path string) string {
	const maxSize = 16 << 20
	if s.CheckVisible(path) != nil {
		return ""
	}
	content, _ := privatefd.ReadRegular(path, maxSize) // a missing file is empty
	return string(content)
}

// handleConnect handles a command's connection to a tunnel, or to an address that nothing in the sandbox serves.
func (s *Sandbox) handleConnect(commandID guard.CommandID, request guard.ConnectRequest) (result guard.ConnectResult) {
	p, destination := s.findProcess(uint64(commandID)), request.Destination
	target, err := address.FromAddrPort(destination), relay.ErrNotRelayed
	isDNS := destination.Port() == relay.DNSPort
	if isDNS || !request.IsLocal() {
		if direct := s.getDirect(); direct != nil && !direct.IsNameserver(destination) {
			target = direct.GetTarget(destination)
			if request.Socket != wire.NoFD {
				err = direct.Connect(s.getProxyURL(p), request.Socket, destination)
			}
		}
	}
	if request.IsLocal() && request.IsStream {
		result, err = s.connectToLoopback(p, destination)
	}
	switch {
	case err == relay.ErrNotRelayed:
		if s.spec.Monitor && !isDNS { // every resolver tries that port
			p.recordDenial(violation.Denial{Violation: violation.New(settings.DeniedConnect, target.String(), violation.DirectConnection)})
		}
	case err != nil && !errors.As(err, &result.Errno):
		result.Errno = unix.ECONNREFUSED
	}
	return result
}

// connectToLoopback opens the upstream of the tunnel at destination. If there is none, and the
// host's loopback has a listener there, srt's proxy calls Approve, and the port may become a tunnel.
func (s *Sandbox) connectToLoopback(p *Process, destination netip.AddrPort) (result guard.ConnectResult, err error) {
	s.mu.Lock()
	isTunnel := s.ports[destination.Port()]
	s.mu.Unlock()
	if isTunnel {
		result.HostListener, err = s.relay.Prepare(s.getProxyURL(p), destination)
		return result, err
	}
	if !s.spec.AsksAboutHosts || !destination.Addr().IsLoopback() || !relay.IsBound("self", destination.Port()) {
		return result, relay.ErrNotRelayed
	}
	route := relay.Route{Inside: destination, Target: address.FromAddrPort(destination)}
	result.HostListener, err = s.relay.AddTunnel(s.getProxyURL(p), route, func() (int, error) {
		family, _ := relay.ToWireAddress(destination).Sockaddr()
		return s.newSocket(family, unix.SOCK_STREAM, 0)
	})
	if err == nil {
		s.registerRoute(route)
		result.NewTunnel = true
	}
	return result, err
}
