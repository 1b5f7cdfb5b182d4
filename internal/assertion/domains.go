package assertion

import (
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// allowDomain changes n to allow target, a host or host:port. Other hosts that a
// removed deny rule matched stay denied, as far as srt's lists can express that.
func allowDomain(n *settings.Network, target string) {
	for _, denied := range n.DeniedDomains {
		if matchesDomain(denied, target) {
			n.AllowedDomains = slices.DeleteFunc(n.AllowedDomains, func(allowed string) bool { return matchesDomain(denied, allowed) })
		}
	}
	n.DeniedDomains = slices.DeleteFunc(n.DeniedDomains, func(denied string) bool { return matchesDomain(denied, target) })
	n.AllowedDomains = append(n.AllowedDomains, target)
	for _, rules := range []*[]settings.Rule{&n.DenyRead, &n.DenyWrite, &n.AskRead, &n.AskWrite} {
		*rules = slices.DeleteFunc(*rules, func(rule settings.Rule) bool {
			return len(rule.Path) == 0 || slices.ContainsFunc(rule.Path, func(path string) bool {
				pattern, _, _ := strings.Cut(path, "/")
				return matchesDomain(pattern, target)
			})
		})
	}
}

// matchesDomain reports whether one of srt's domain patterns matches target on some port.
func matchesDomain(pattern, target string) bool {
	return address.Parse(pattern).Overlaps(address.Parse(target))
}
