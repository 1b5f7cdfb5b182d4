// Package resolver answers the DNS queries of one sandbox. It sends no query of
// its own: each name gets a synthetic address, which is mapped back to the name
// when a client connects to it.
package resolver

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/network/address"
)

// SyntheticRange is reserved for benchmarks by RFC 2544, so no public host is in it.
var SyntheticRange = netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, 0, 0}), 15)

// MaxNames bounds a Resolver's table. An address is never reassigned, since a
// client may have cached it, so a query for a further name gets SERVFAIL.
const MaxNames = 1 << 16

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A Resolver holds the synthetic addresses of one sandbox. It is safe for concurrent use.
type Resolver struct {
	config   Config
	hostname string
	allowed  address.List
	reserved map[netip.Addr]bool // literal entries of allowed, which keep their real meaning

	mu        sync.Mutex
	last      netip.Addr
	addresses map[string]netip.Addr
	names     map[netip.Addr]string
}

// New returns an empty Resolver for a machine called hostname. allowed grants
// nothing here: it only decides which name a search list resolves to.
func New(config Config, hostname string, allowed address.List) *Resolver {
	r := &Resolver{
		config: config, hostname: normalizeName(hostname), allowed: allowed, last: SyntheticRange.Addr(),
		reserved: map[netip.Addr]bool{}, addresses: map[string]netip.Addr{}, names: map[netip.Addr]string{},
	}
	for _, entry := range allowed {
		r.reserved[entry.IP()] = true
	}
	return r
}

// LookupName returns the name that ip was assigned to, or "".
func (r *Resolver) LookupName(ip netip.Addr) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.names[ip]
}

// assignAddress returns the address of name, which is invalid if the table is full.
func (r *Resolver) assignAddress(name string) netip.Addr {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ip, found := r.addresses[name]; found || len(r.addresses) == MaxNames {
		return ip
	}
	r.last = r.last.Next()
	for r.reserved[r.last] {
		r.last = r.last.Next()
	}
	if !SyntheticRange.Contains(r.last) {
		return netip.Addr{}
	}
	r.addresses[name], r.names[r.last] = r.last, name
	return r.last
}

// Answer returns the response to the DNS message query, or nil if it is not a query.
func (r *Resolver) Answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	response := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, RecursionDesired: header.RecursionDesired,
		Response: true, Authoritative: true, RecursionAvailable: true, RCode: dnsmessage.RCodeFormatError,
	}}
	if question, err := parser.Question(); err == nil {
		response.Questions = []dnsmessage.Question{question}
		response.RCode = dnsmessage.RCodeNotImplemented
		if header.OpCode == 0 && question.Class == dnsmessage.ClassINET {
			var record dnsmessage.ResourceBody
			record, response.RCode = r.resolveQuestion(normalizeName(question.Name.String()), question.Type)
			if record != nil {
				const ttlSeconds = 3600
				response.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: ttlSeconds}, Body: record,
				}}
			}
		}
	}
	packed, _ := response.Pack() // nil on error
	return packed
}

// resolveQuestion returns the record of one type for name, or nil. Only A records exist.
func (r *Resolver) resolveQuestion(name string, recordType dnsmessage.Type) (dnsmessage.ResourceBody, dnsmessage.RCode) {
	// RFC 6761 reserves .localhost and .invalid.
	isLocal := strings.HasSuffix("."+name, ".localhost") || name == r.hostname && !r.isAllowed(name)
	switch {
	case !isValidName(name) || recordType == dnsmessage.TypePTR || r.isSearchExpansion(name),
		strings.HasSuffix("."+name, ".invalid") && !r.isAllowed(name):
		return nil, dnsmessage.RCodeNameError
	case recordType != dnsmessage.TypeA:
		return nil, dnsmessage.RCodeSuccess
	case isLocal:
		return &dnsmessage.AResource{A: loopback.As4()}, dnsmessage.RCodeSuccess
	}
	ip := r.assignAddress(name)
	if !ip.IsValid() {
		return nil, dnsmessage.RCodeServerFailure
	}
	return &dnsmessage.AResource{A: ip.As4()}, dnsmessage.RCodeSuccess
}

// isSearchExpansion reports whether a client probably made name by appending a search domain to another
// name, and should try its next candidate. Otherwise the first candidate would always win: with ndots:5,
// as in Kubernetes, "api.example.com" would resolve as "api.example.com.svc.cluster.local".
func (r *Resolver) isSearchExpansion(name string) bool {
	return slices.ContainsFunc(r.config.Search, func(domain string) bool {
		original, found := strings.CutSuffix(name, "."+domain)
		dotCount := strings.Count(original, ".")
		if !found || dotCount >= r.config.Ndots {
			return false
		}
		hasAllowedCandidate := slices.ContainsFunc(r.config.Search, func(other string) bool { return r.isAllowed(original + "." + other) })
		return r.isAllowed(original) || !r.isAllowed(name) && (dotCount > 0 || hasAllowedCandidate || original == r.hostname)
	})
}

func (r *Resolver) isAllowed(name string) bool {
	return r.allowed.Overlaps(address.HostPort{Host: name})
}

func normalizeName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

var namePattern = lazy.Regexp(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// isValidName reports whether name is safe in a request to the proxy. A DNS label may hold any byte.
func isValidName(name string) bool { return len(name) <= 253 && namePattern().MatchString(name) }
