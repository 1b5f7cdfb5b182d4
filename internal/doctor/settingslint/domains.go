package settingslint

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// IsHostAllowed reports whether an entry of allowedDomains covers host, which has no
// port if it is a web server's usual one.
func IsHostAllowed(n settings.Network, host string) bool {
	requested := address.Parse(host)
	requested.Port = cmp.Or(requested.Port, 443)
	return n.Default == "allow" || slices.ContainsFunc(n.AllowedDomains, func(entry string) bool { return address.Parse(entry).Covers(requested) })
}

func (c *checker) checkDomains() {
	// malformed reports as it goes.
	allowed := slices.DeleteFunc(makeEntries("/network/allowedDomains", c.Network.AllowedDomains), c.reportIfMalformed)
	denied := slices.DeleteFunc(makeEntries("/network/deniedDomains", c.Network.DeniedDomains), c.reportIfMalformed)
	for _, e := range allowed {
		c.checkLocalAddress(e)
	}
	c.checkShadowed(allowed, denied)
}

// reportIfMalformed reports common syntax errors in e, with a correction, and returns whether it found one. It
// does not need srt.
func (c *checker) reportIfMalformed(e entry) bool {
	d := address.Parse(e.text)
	name := strings.TrimPrefix(d.Host, "*.")
	switch u, err := url.Parse(e.text); {
	case err == nil && u.Scheme != "" && u.Host != "":
		c.reportEntry(lint.Value, e, "is a URL, which srt rejects; write %q", u.Host)
	case e.text != strings.TrimSpace(e.text):
		c.reportEntry(lint.Value, e, "has space around it, so it matches no host; write %q", strings.TrimSpace(e.text))
	case strings.ContainsAny(e.text, ", "):
		c.reportEntry(lint.Value, e, "matches no host; give each domain a string of its own")
	case d.Host == "*" && isDenyList(e.list) || d.Host == "localhost" || d.IP().IsValid():
		return false
	case d.Host == "*" || name != d.Host && !strings.Contains(name, "."):
		c.reportEntry(lint.Value, e, `is too broad, and srt rejects it; list the domains, as in "example.com" and "*.example.com"`)
	case strings.ContainsAny(e.text, "/") || strings.Contains(name, "*") || !strings.Contains(name, ".") || strings.Trim(name, ".") != name:
		c.reportEntry(lint.Value, e, `is not a domain, and srt rejects it; write one such as "example.com", "*.example.com" or "example.com:443"`)
	default:
		return false
	}
	return true
}

// checkLocalAddress reports an address that clients dial directly, because NO_PROXY has it.
func (c *checker) checkLocalAddress(e entry) {
	d := address.Parse(e.text)
	loopback := d.IsLoopback()
	private := d.IP().Is4() && (d.IP().IsPrivate() || d.IP().IsLinkLocalUnicast())
	relayed := loopback && d.Port != 0
	const skipped = "is in srt's NO_PROXY, so clients go past the proxy and cannot reach it"
	switch {
	case private && c.Runner != Srtkit, loopback && c.Runner == Claude && c.OS != "darwin":
		c.reportEntry(lint.Loopback, e, "%s; clear NO_PROXY and no_proxy in the command%s", skipped, c.getSrtrunAdvice(", or run under srtrun"))
	case !loopback || relayed && c.Runner == Srtkit:
	case c.OS == "darwin":
		if !c.Network.AllowLocalBinding && len(c.Network.AllowLocalPorts) == 0 {
			c.reportEntry(lint.Loopback, e, "%s; list the port in network.allowLocalPorts", skipped)
		}
	case relayed:
		c.reportEntry(lint.Loopback, e, "%s; run under srtrun, which relays this port", skipped)
	default:
		c.reportEntry(lint.Loopback, e, `%s; write "localhost:PORT", which srtrun and srtexec relay`, skipped)
	}
}

func (c *checker) checkShadowed(allowed, denied []entry) {
	var dead, causes []entry
	patterns := make(address.List, len(denied))
	for i, e := range denied {
		patterns[i] = address.Parse(e.text)
	}
	for _, e := range allowed {
		d := address.Parse(e.text)
		if i := slices.IndexFunc(patterns, func(p address.HostPort) bool { return p.Covers(d) }); i >= 0 {
			dead, causes = append(dead, e), append(causes, denied[i])
		}
	}
	if len(dead) == len(allowed) && len(slices.Compact(slices.Clone(causes))) == 1 {
		c.reportEntry(lint.Shadowed, causes[0], "wins over every entry of allowedDomains, so none is reachable; remove it, since what is not allowed is denied anyway")
		return
	}
	for i, e := range dead {
		c.reportEntry(lint.Shadowed, e, "is never reachable, because %q in deniedDomains wins; remove one of the two", causes[i].text)
	}
}
