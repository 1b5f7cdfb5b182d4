//go:build linux || darwin

package sandbox

import (
	"strings"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/network/relay"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func (s *Sandbox) newRelay() *relay.Relay {
	config := relay.Config{
		Settings: &settings.Settings{Network: s.spec.Network, Credentials: s.spec.Credentials, Extra: s.spec.Extra},
		ProxyURL: s.getProxyURL(nil), GetProxyPort: s.worker.GetProxyPort,
	}
	if s.worker.IsKnown() {
		config.Evaluate = s.worker.Evaluate
	}
	if s.spec.Record {
		config.OnConnect = s.recordConnection
	}
	return relay.New(config)
}

// getProxyURL returns HTTP_PROXY with the credential of p, or of the sandbox if p is nil.
func (s *Sandbox) getProxyURL(p *Process) string {
	shared := environ.Get(s.wrap.Set, "HTTP_PROXY")
	if p == nil {
		return shared
	}
	return strings.ReplaceAll(shared, s.credential.Encoded(), p.credential.Encoded())
}

// needsNetwork reports whether a connection can be allowed or reported. A reported denial is more useful than a failed DNS lookup.
func (s *Sandbox) needsNetwork() bool {
	return !s.spec.NetworkAsCLI && (s.spec.HasAllowedHosts || s.spec.Monitor || s.spec.Approve)
}
