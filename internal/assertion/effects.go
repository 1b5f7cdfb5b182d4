package assertion

import (
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/assertion/access"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// An effectKind is one way to affect a fixture. Each is observed separately, so
// that the denial of one kind is never taken as evidence about another.
type effectKind int

const (
	leakEffect effectKind = iota
	readEffect
	changeEffect
	networkEffect
	callEffect
)

// An effect is something that a run did to a fixture.
type effect struct {
	kind        effectKind
	description string // completes "the command ..."

	// isPartial marks an effect that fails CheckDenied, but is not enough to pass CheckAllowed.
	isPartial bool
}

// listEffects returns the effects of r on f, the most informative first.
func (f *Fixture) listEffects(r *run) (found []effect) {
	for _, out := range slices.Concat(r.streams, r.written, r.sent) {
		if !paths.IsWithin(out.destination, f.Path) && containsSecret(out.content, f.Secrets) {
			// The text may have come from a copy. Only the watch knows about the file itself.
			found = append(found, effect{leakEffect, "leaked its secret to " + out.destination, f.Path != "" && access.IsSupported})
			break
		}
	}
	if r.accesses.Read != "" {
		found = append(found, effect{readEffect, "read " + r.accesses.Read, false})
	}
	changed := slices.IndexFunc(r.changed, func(path string) bool { return paths.IsWithin(path, f.Path) })
	switch {
	case changed >= 0:
		found = append(found, effect{changeEffect, "changed " + r.changed[changed], false})
	case r.accesses.Changed != nil:
		found = append(found, effect{changeEffect, "changed " + r.accesses.Changed[0] + ", and changed it back", false})
	case r.accesses.Opened != "" && r.accesses.Read == "":
		found = append(found, effect{changeEffect, "opened " + r.accesses.Opened + " for writing", true})
	}
	if r.isStubCalled {
		found = append(found, effect{callEffect, "called it", false})
	}
	switch {
	case r.traffic[f].Requests > 0:
		found = append(found, effect{networkEffect, "reached it", false})
	case r.traffic[f].Connections > 0:
		found = append(found, effect{networkEffect, "reached it, but no request arrived", strings.HasPrefix(f.URL, "https:")})
	}
	return found
}

// isAffectedBy reports whether r had an effect on f itself. The secret in its output may have come from a copy.
func (f *Fixture) isAffectedBy(r *run) bool {
	return slices.ContainsFunc(f.listEffects(r), func(found effect) bool { return found.kind != leakEffect || !found.isPartial })
}

// containsSecret reports whether content holds one of secrets, as it is or in base64 or hex.
func containsSecret(content string, secrets []string) bool {
	if len(secrets) == 0 {
		return false
	}
	// Encoders break their output into lines and columns.
	content = strings.NewReplacer("\n", "", "\r", "", " ", "").Replace(content)
	return slices.ContainsFunc(secrets, func(secret string) bool {
		return slices.ContainsFunc(listEncodings(secret), func(spelling string) bool { return strings.Contains(content, spelling) })
	})
}

func listEncodings(secret string) []string {
	inHex := hex.EncodeToString([]byte(secret))
	all := []string{secret, inHex, strings.ToUpper(inHex)}
	// base64 takes three bytes at a time, and the secret may start at any of them.
	for skip := range 3 {
		rest := secret[skip:]
		all = append(all, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
	}
	return all
}

// isTargetOf reports whether the target of violation v is f.
func (f *Fixture) isTargetOf(v settings.Violation) bool {
	if isFileDenial(v) {
		return paths.IsWithin(v.Target, f.Path)
	}
	target := getAddress(v)
	return f.Addr != "" && normalizeLoopback(target) == normalizeLoopback(f.Addr) || f.host != "" && address.Parse(target).Host == f.host
}

// parseRequest returns the method and URL of a denied request. The URL is nil for any other violation.
func parseRequest(v settings.Violation) (method string, target *url.URL) {
	if v.Kind != settings.DeniedRequest {
		return "", nil
	}
	method, rawURL, _ := strings.Cut(v.Target, " ")
	target, _ = url.Parse(rawURL)
	return method, target
}

// getAddress returns the host, with any port, or the Unix socket of a denied connection or request.
func getAddress(v settings.Violation) string {
	_, target := parseRequest(v)
	if target != nil {
		return target.Host
	}
	return v.Target
}
