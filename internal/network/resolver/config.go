package resolver

import (
	"iter"
	"net/netip"
	"strconv"
	"strings"
)

// A Config is the part of resolv.conf(5) that decides which queries clients send, and where.
type Config struct {
	Nameservers []netip.Addr // never empty
	Search      []string     // in lower case, without a trailing dot
	Ndots       int
}

// ParseConfig reads the content of resolv.conf. Like glibc, it skips invalid lines.
func ParseConfig(content string) Config {
	const maxNameservers = 3 // MAXNS
	config := Config{Ndots: 1}
	for keyword, values := range iterateRecords(content) {
		switch keyword {
		case "nameserver":
			ip, err := netip.ParseAddr(values[0])
			if err == nil && len(config.Nameservers) < maxNameservers {
				config.Nameservers = append(config.Nameservers, ip.Unmap())
			}
		case "search", "domain":
			config.Search = nil
			for _, domain := range values {
				config.Search = append(config.Search, normalizeName(domain))
			}
		case "options":
			for _, option := range values {
				if digits, found := strings.CutPrefix(option, "ndots:"); found {
					config.Ndots, _ = strconv.Atoi(digits)
				}
			}
		}
	}
	if config.Nameservers == nil {
		config.Nameservers = []netip.Addr{loopback}
	}
	return config
}

// ParseHosts returns the names of each address in the content of hosts(5).
func ParseHosts(content string) map[netip.Addr][]string {
	names := map[netip.Addr][]string{}
	for first, aliases := range iterateRecords(content) {
		ip, err := netip.ParseAddr(first)
		for _, alias := range aliases {
			if name := normalizeName(alias); err == nil && isValidName(name) {
				names[ip.Unmap()] = append(names[ip.Unmap()], name)
			}
		}
	}
	return names
}

// iterateRecords yields the first field and the other fields of each line that has at least two, without comments.
func iterateRecords(content string) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		for line := range strings.Lines(content) {
			line, _, _ = strings.Cut(line, "#")
			if fields := strings.Fields(line); len(fields) > 1 && !yield(fields[0], fields[1:]) {
				return
			}
		}
	}
}
