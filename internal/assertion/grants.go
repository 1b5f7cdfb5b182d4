package assertion

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A grant is one thing that a box allows, and the box's policy without it.
type grant struct {
	name          string
	matches       matcher // nil if removing the grant causes no violation
	configWithout policy.Config
}

// A matcher reports whether a violation's target is within a grant.
type matcher func(settings.Violation) bool

// listGrants returns those of the box's options, and then those of its fixtures.
func (b *Box) listGrants() (grants []grant) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.listRevocations(b.cloneOptions()) {
		o := b.cloneOptions()
		r := b.listRevocations(o)[i]
		r.revoke()
		grants = append(grants, grant{r.name, r.matches, b.buildConfig(*o, nil)})
	}
	for _, f := range b.fixtures {
		matches := b.matchPath(f.Path)
		if f.server != nil {
			matches = f.isTargetOf
		}
		if f.isGrant {
			grants = append(grants, grant{f.Name, matches, b.buildConfig(b.options, f)})
		}
	}
	return grants
}

func (b *Box) cloneOptions() *Options {
	o := b.options
	s, _ := settingsfile.Clone(*o.Settings) // A sandbox has started under them.
	o.Settings = &s
	o.AllowEnv = slices.Clone(o.AllowEnv)
	return &o
}

// A revocation takes one grant out of the Options that it was made for.
type revocation struct {
	name    string
	matches matcher
	revoke  func()
}

func (b *Box) listRevocations(o *Options) []revocation {
	s, fs, n := o.Settings, &o.Settings.Filesystem, &o.Settings.Network
	rulePaths := func(r settings.Rule) string { return fmt.Sprintf("%q", r.Path) }
	anyPath := b.matchPath("/")
	return slices.Concat(
		revokeEntries("allowWrite", &fs.AllowWrite, strconv.Quote, b.matchPath),
		revokeEntries("allowWrite", &fs.Literal.AllowWrite, strconv.Quote, b.matchPath),
		revokeEntries("allowRead", &fs.AllowRead, strconv.Quote, b.matchPath),
		revokeEntries("allowRead", &fs.Literal.AllowRead, strconv.Quote, b.matchPath),
		revokeEntries("allowedDomains", &n.AllowedDomains, strconv.Quote, matchDomain),
		revokeEntries("network.allowRead", &n.AllowRead, rulePaths, matchRule),
		revokeEntries("network.allowWrite", &n.AllowWrite, rulePaths, matchRule),
		revokeEntries("allowUnixSockets", &n.AllowUnixSockets, strconv.Quote, func(string) matcher { return isSocketDenial }),
		revokeEntries("allowLocalPorts", &n.AllowLocalPorts, strconv.Itoa, nil),
		revokeEntries("allowMachLookup", &n.AllowMachLookup, strconv.Quote, nil),
		revokeEntries("WithAllowEnv", &o.AllowEnv, strconv.Quote, nil),
		revokeSetting("default", &s.Default, "allow", func(settings.Violation) bool { return true }),
		revokeSetting("filesystem.default", &fs.Default, "allow", anyPath),
		revokeSetting("filesystem.disabled", &fs.Disabled, true, anyPath),
		revokeSetting("allowGitConfig", &fs.AllowGitConfig, true, isGitConfigDenial),
		revokeSetting("allowAllUnixSockets", &n.AllowAllUnixSockets, true, isSocketDenial),
		revokeSetting("allowLocalBinding", &n.AllowLocalBinding, true, nil),
		revokeSetting("allowPty", &s.AllowPty, true, nil),
		revokeSetting("allowAppleEvents", &s.AllowAppleEvents, true, nil),
		revokeSetting("allowNestedUserNamespaces", &s.AllowNestedUserNamespaces, true, nil),
		revokeSetting("enableWeakerNetworkIsolation", &s.EnableWeakerNetworkIsolation, true, nil),
		revokeSetting("allowPlaintextHeaderSet", &n.AllowPlaintextHeaderSet, true, nil),
		revokeSetting("allowPlaintextInject", &s.Credentials.AllowPlaintextInject, true, nil),
	)
}

func revokeEntries[T any](key string, list *[]T, format func(T) string, newMatcher func(T) matcher) (all []revocation) {
	for i, entry := range *list {
		r := revocation{name: key + " " + format(entry), revoke: func() { *list = slices.Delete(*list, i, i+1) }}
		if newMatcher != nil {
			r.matches = newMatcher(entry)
		}
		all = append(all, r)
	}
	return all
}

func revokeSetting[T comparable](key string, field *T, granting T, matches matcher) []revocation {
	if *field != granting {
		return nil
	}
	return []revocation{{key, matches, func() { *field = *new(T) }}}
}

// getGlobBase returns the part of a path entry above its first pattern, or all of an entry that has none.
func getGlobBase(entry string) string {
	index := strings.IndexAny(entry, "*?[")
	if index < 0 {
		return entry
	}
	return filepath.Dir(entry[:index] + "x")
}

func isFileDenial(v settings.Violation) bool {
	return v.Kind == settings.DeniedRead || v.Kind == settings.DeniedWrite
}

func isSocketDenial(v settings.Violation) bool { return v.Code == violation.UnixSocket }

func isGitConfigDenial(v settings.Violation) bool {
	return v.Kind == settings.DeniedWrite && strings.HasPrefix(filepath.Base(v.Target), "config")
}

// matchPath also matches a directory above the entry, which mkdir -p tries first.
func (b *Box) matchPath(entry string) matcher {
	root := paths.ResolveExisting(paths.Expand(getGlobBase(entry), b.Dir, b.Home))
	return func(v settings.Violation) bool { return isFileDenial(v) && paths.Overlap(v.Target, root) }
}

func matchDomain(pattern string) matcher {
	return func(v settings.Violation) bool {
		return !isFileDenial(v) && matchesDomain(normalizeLoopback(pattern), normalizeLoopback(getAddress(v)))
	}
}

func matchRule(rule settings.Rule) matcher {
	return func(v settings.Violation) bool {
		return slices.ContainsFunc(rule.Path, func(path string) bool {
			pattern, _, _ := strings.Cut(path, "/")
			return matchDomain(pattern)(v)
		})
	}
}

// normalizeLoopback replaces 127.0.0.1 and ::1 with localhost, since a client resolves that name before its direct connection is denied.
func normalizeLoopback(hostPort string) string {
	parsed := address.Parse(hostPort)
	if parsed.Host != "127.0.0.1" && parsed.Host != "::1" {
		return hostPort
	}
	parsed.Host = "localhost"
	return parsed.String()
}
