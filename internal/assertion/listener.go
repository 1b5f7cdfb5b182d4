package assertion

import (
	"fmt"
	"net"

	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/internal/network/address"
)

// NewListener allows target, a host:port, and forwards its connections to the returned listener, which the caller must close.
func (b *Box) NewListener(target string) (*Fixture, net.Listener, error) {
	parsed := address.Parse(target)
	ip := parsed.IP()
	if parsed.Port == 0 || parsed.IsLoopback() || !ip.IsGlobalUnicast() && !hostNamePattern().MatchString(parsed.Host) {
		return nil, nil, fmt.Errorf("%q is not a remote host and port such as db.example.test:5432; give no scheme, wildcard or loopback address", target)
	}
	if err := checkParentProxyApplies(b.options.Settings.Network); err != nil {
		return nil, nil, err
	}
	var listener *fake.Listener
	f, err := b.addFixture(func(f *Fixture, _ string) (err error) {
		f.host, f.Addr = parsed.String(), parsed.String()
		if err := b.reserveRoute(f.host); err != nil {
			return err
		}
		if listener, err = fake.NewListener(); err != nil {
			return err
		}
		f.Name = "the listener " + f.Addr
		f.server = listener.Server
		f.setDomainRule(f.Addr, true)
		b.gateway.SetListener(f.host, listener)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return f, listener, nil
}
