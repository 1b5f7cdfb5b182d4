package mcplint

import (
	"net"
	"regexp"
	"strings"

	"github.com/srtkit/srtkit/internal/policy/preset"
)

// unknownValue replaces a reference whose value the config does not hold.
const unknownValue = "unknown-value"

var (
	embeddedURL = regexp.MustCompile(`(?:^|[=,]|@ ?)(?:git\+|jdbc:)?([a-z]+)(?:\+\w+)?(://[^\s,]+)`)
	// listenPrefix matches the PREFIX of a PREFIX_HOST that is likely to be the server's own address.
	listenPrefix = regexp.MustCompile(`^$|MCP|LISTEN|BIND|^(SERVER|APP|HTTP|SSE)_$`)
)

// applyDefaults replaces each reference in text with its default, or with unknownValue.
func applyDefaults(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		_, inner := parseReference(match)
		if _, fallback, found := strings.Cut(inner, ":-"); found {
			return fallback
		}
		return unknownValue
	})
}

// findURLHosts returns the entries of allowedDomains that the URLs in text need.
func findURLHosts(text string) (hosts []string) {
	for _, match := range embeddedURL.FindAllStringSubmatch(applyDefaults(text), -1) {
		if host := preset.GetDomainEntry(match[1] + match[2]); host != "" && !strings.Contains(host, unknownValue) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// allowHostPortPairs grants the address in each pair of variables such as DB_HOST and DB_PORT.
func (n *requirements) allowHostPortPairs() {
	for _, v := range n.listVariables() {
		prefix, isHost := strings.CutSuffix(v.name, "HOST")
		port := n.findVariable(prefix+"PORT", n.assigned)
		if !isHost || port == nil || listenPrefix.MatchString(prefix) || v.value.text == "0.0.0.0" {
			continue
		}
		for _, host := range findURLHosts("http://" + net.JoinHostPort(applyDefaults(v.value.text), applyDefaults(port.text))) {
			n.allowHost(host)
		}
	}
}
