package assertion

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// hostNamePattern requires a letter at the start of the last label, which excludes IP addresses.
var hostNamePattern = lazy.Regexp(`^([a-z0-9_][a-z0-9_-]*\.)+[a-z][a-z0-9-]*$`)

// NewHost serves a host name, over HTTP and HTTPS, to the clients of srt's proxy.
func (b *Box) NewHost(name string, handler http.Handler, allowed bool) (*Fixture, error) {
	name = strings.ToLower(name)
	if !hostNamePattern().MatchString(name) {
		return nil, fmt.Errorf("%q is not a host name such as api.example.test; give no scheme, port, wildcard or address", name)
	}
	err := checkParentProxyApplies(b.options.Settings.Network)
	if err != nil {
		return nil, err
	}
	return b.addFixture(func(f *Fixture, dir string) error {
		if err := b.reserveRoute(name); err != nil {
			return err
		}
		if err := f.installCA(dir); err != nil {
			return err
		}
		f.host = name
		f.Name = "the host " + name
		f.URL = "https://" + name
		f.Addr = name + ":443"
		f.server = fake.NewServer(handler)
		f.setDomainRule(name, allowed)
		b.gateway.SetRoute(name, f.server)
		return nil
	})
}

// reserveRoute starts the box's gateway, and returns an error if a fixture has route, a host or a host:port. It needs b.mu.
func (b *Box) reserveRoute(route string) (err error) {
	if slices.ContainsFunc(b.fixtures, func(other *Fixture) bool { return other.host == route }) {
		return fmt.Errorf("the box already serves %s", route)
	}
	if b.gateway == nil {
		b.gateway, err = acquireGateway()
	}
	return err
}

// checkParentProxyApplies rejects the settings under which srt ignores a parent
// proxy, and so would resolve a name and connect to its real server.
func checkParentProxyApplies(n settings.Network) error {
	switch {
	case n.TLSTerminate != nil:
		return errors.New("a named host cannot be served under network.tlsTerminate, with which srt dials the real one")
	case n.HTTPProxyPort != 0 || n.SOCKSProxyPort != 0 || n.MITMProxy.SocketPath != "":
		return errors.New("a named host cannot be served under a policy that has a proxy of its own; leave out httpProxyPort, socksProxyPort and mitmProxy")
	}
	return nil
}

// gatewayPool holds the gateways of closed boxes. A worker is tied to its gateway's
// port, so a box that reuses a gateway needs no new worker.
var gatewayPool struct {
	sync.Mutex
	list []*fake.Gateway
}

func acquireGateway() (*fake.Gateway, error) {
	gatewayPool.Lock()
	defer gatewayPool.Unlock()
	last := len(gatewayPool.list) - 1
	if last < 0 {
		return fake.NewGateway()
	}
	g := gatewayPool.list[last]
	gatewayPool.list = gatewayPool.list[:last]
	return g, nil
}

func releaseGateway(g *fake.Gateway) {
	gatewayPool.Lock()
	defer gatewayPool.Unlock()
	if g != nil {
		gatewayPool.list = append(gatewayPool.list, g)
	}
}

func closePooledGateways() {
	gatewayPool.Lock()
	defer gatewayPool.Unlock()
	for _, g := range gatewayPool.list {
		g.Close()
	}
	gatewayPool.list = nil
}
