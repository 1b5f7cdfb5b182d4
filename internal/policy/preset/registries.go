package preset

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// PublicRegistries lists the hosts that each toolchain installs from, unless the user has chosen others.
var PublicRegistries = map[settings.Preset][]string{
	settings.PresetGo:     {"proxy.golang.org", "sum.golang.org"},
	settings.PresetNode:   {"registry.npmjs.org"},
	settings.PresetPython: {"pypi.org", "files.pythonhosted.org"},
	settings.PresetRust:   {"index.crates.io", "static.crates.io"},
	settings.PresetJava:   {"repo.maven.apache.org"},
}

var (
	webURL          = lazy.Regexp(`https?://[^\s"'<>,|]+`)
	registrySetting = lazy.Regexp(`(?i)registry|index|GOPROXY|^\s*(<?url\b|http)`)
)

// ListRegistries returns, as entries of allowedDomains, the hosts that the toolchain of name installs from under config.
func ListRegistries(config policy.Config, name settings.Preset) (hosts []string) {
	config.Presets = []settings.Preset{name}
	grants, err := project{Config: config, asks: true}.listGrants() // an offline project would name no registry
	if err != nil {
		return nil
	}
	g := grants[0]
	for line := range strings.Lines(strings.Join(g.listTexts(), "\n")) {
		for _, address := range webURL().FindAllString(line, -1) {
			if registrySetting().MatchString(line) {
				hosts = append(hosts, GetDomainEntry(address))
			}
		}
	}
	public := PublicRegistries[g.Preset]
	if hosts == nil || public != nil && slices.Contains(hosts, public[0]) {
		hosts = append(hosts, public...)
	}
	slices.Sort(hosts)
	return slices.DeleteFunc(slices.Compact(hosts), func(host string) bool { return host == "" })
}

var defaultPorts = map[string]string{
	"http": "80", "ws": "80", "https": "443", "wss": "443",
	"postgres": "5432", "postgresql": "5432", "mysql": "3306", "redis": "6379", "mongodb": "27017",
}

// GetDomainEntry returns the entry of allowedDomains that a URL needs, or "" if text is no such URL.
func GetDomainEntry(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || defaultPorts[u.Scheme] == "" {
		return ""
	}
	host := address.HostPort{Host: strings.ToLower(u.Hostname())}
	isWeb := defaultPorts[u.Scheme] == "80" || defaultPorts[u.Scheme] == "443"
	// Only an entry with a port opens the host's loopback.
	if u.Port() != "" || !isWeb || host.IsLoopback() || strings.Contains(host.Host, ":") {
		return net.JoinHostPort(host.Host, cmp.Or(u.Port(), defaultPorts[u.Scheme]))
	}
	return host.Host
}
