//go:build linux || darwin

package sandbox

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/srtexec/settings"
)

func TestSplitWorkerSettings(t *testing.T) {
	for name, c := range map[string]struct {
		network      settings.Network
		isPerCommand bool
	}{
		"names":               {settings.Network{AllowedDomains: []string{"a.test", "b.test:1"}}, true},
		"loopback":            {settings.Network{AllowedDomains: []string{"127.0.0.1:1", "localhost:2"}}, true},
		"names and addresses": {settings.Network{AllowedDomains: []string{"a.test", "[::1]:1"}}, false},
		"an external proxy":   {settings.Network{AllowedDomains: []string{"a.test"}, HTTPProxyPort: 1}, false},
	} {
		fixed, perCommand := splitWorkerSettings(settings.Settings{Network: c.network, Filesystem: settings.Filesystem{AllowWrite: []string{"."}}}, "/home")
		assert.Equal(t, c.network.AllowedDomains, append(fixed.Network.AllowedDomains, perCommand...), name)
		assert.Equal(t, c.isPerCommand, perCommand != nil, name)
		assert.Empty(t, fixed.Filesystem.AllowWrite, name)
	}
}

func TestHasOnlyPlainPaths(t *testing.T) {
	for entry, expected := range map[string]bool{"out": true, "*.pem": false, "": false} {
		assert.Equal(t, expected, hasOnlyPlainPaths(settings.Settings{Filesystem: settings.Filesystem{DenyWrite: []string{entry}}}), entry)
	}
	assert.False(t, hasOnlyPlainPaths(settings.Settings{Network: settings.Network{AllowedDomains: []string{"a.test"}}}))
}
