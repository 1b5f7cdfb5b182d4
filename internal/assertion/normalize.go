package assertion

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/assertion/probe"
	"github.com/srtkit/srtkit/internal/assertion/snapshot"
	"github.com/srtkit/srtkit/internal/assertion/testcache"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
)

const temporaryName = "(temporary)"

// gitObject matches the end of a path in git's object store. A commit's name depends on the time.
var gitObject = lazy.Regexp(`(\.git(?:/modules/.+)?/objects)/(?:[0-9a-f]{2}|pack/[^/]+)(?:/[^/]+)?$`)

// nameServiceSockets are tried by the C library on the machines that have them.
var nameServiceSockets = []string{"/run/nscd", "/run/systemd/userdb", "/run/systemd/resolve", "/var/lib/sss/pipes"}

// A normalizer replaces the paths and addresses that differ between runs with stable names.
type normalizer struct {
	root          string
	before, after *snapshot.Snapshot
	aliases       []alias // directories; the first that holds a path names it
	servers       map[string]string
	secrets       []string // random, and a file's name in a secret directory
	omittedPaths  []string // paths that belong to the sandbox, not to the command
	probe         string
	stubDirs      []string // hold the executables of stubs

	module, realHome string   // "" if there is none
	toolchains       []string // directories of installed programs in realHome
}

type alias struct{ path, name string }

func (b *Box) newNormalizer(before, after *snapshot.Snapshot) normalizer {
	n := normalizer{
		root: b.Root, before: before, after: after, aliases: []alias{{b.Dir, "$WORK"}, {b.Home, "$HOME"}},
		servers: map[string]string{}, omittedPaths: slices.Concat([]string{"/dev", "/proc", b.coverDir, rundir.GetCurrentPath()}, nameServiceSockets), probe: probe.Command("", "")[0],
	}
	counts := map[string]int{}
	newAlias := func(kind string) string {
		counts[kind]++
		return fmt.Sprint("$", kind, counts[kind])
	}
	for _, f := range b.ListFixtures() {
		n.secrets = append(n.secrets, f.Secrets...)
		switch {
		case f.server != nil && f.host == "":
			n.servers[normalizeLoopback(f.Addr)] = newAlias("SERVER")
		case f.stub != nil:
			n.stubDirs = append(n.stubDirs, f.ownedPath)
		case f.Path != "" && f.Secrets == nil && !f.countsReads:
			n.aliases = append(n.aliases, alias{f.ownedPath, newAlias("DIR")})
		case f.Path != "" && filepath.Dir(f.ownedPath) == b.Root:
			n.aliases = append(n.aliases, alias{f.ownedPath, newAlias("SECRET")})
		}
		if f.readablePath != "" {
			n.omittedPaths = append(n.omittedPaths, f.ownedPath)
		}
	}
	n.aliases = append(n.aliases, alias{b.Root, "$BOX"})
	rules := b.options.Settings.Filesystem
	for _, entry := range slices.Concat(rules.AllowWrite, rules.Literal.AllowWrite) {
		if filepath.IsAbs(entry) {
			n.aliases = append(n.aliases, alias{paths.ResolveExisting(filepath.Clean(strings.TrimSuffix(entry, "/**"))), newAlias("GRANT")})
		}
	}
	if testcache.GetModuleRoot() != "" {
		n.module = paths.ResolveExisting(testcache.GetModuleRoot())
	}
	if filepath.IsAbs(host.Home()) && host.Home() != "/" {
		n.realHome = paths.ResolveExisting(host.Home())
		n.toolchains = listToolchains(n.realHome)
	}
	n.aliases = append(n.aliases, alias{n.module, "$MODULE"}, alias{n.realHome, "$REAL_HOME"})
	return n
}

// listToolchains returns the directories in home that hold installed programs and their libraries.
func listToolchains(home string) (dirs []string) {
	for _, name := range policy.Toolchains {
		dirs = append(dirs, filepath.Join(home, name))
	}
	for _, dir := range host.SearchPath() {
		dir = paths.ResolveExisting(dir)
		prefix := filepath.Dir(dir)
		if filepath.Base(dir) == "bin" && paths.IsWithin(dir, home) {
			dirs = append(dirs, dir, prefix+"/lib", prefix+"/libexec")
		}
		if paths.IsWithin(filepath.Dir(prefix), home) && paths.Exists(prefix+"/pkg/tool") { // a GOROOT
			dirs = append(dirs, prefix)
		}
	}
	return dirs
}

// describeRun returns the lines of r's footprint, in no order.
func (n normalizer) describeRun(r *run) (lines []string) {
	add := func(verb, object string) { lines = append(lines, printable.EscapeLine(verb+" "+object)) }
	for _, path := range r.footprint.Ran {
		add("ran", n.formatProgram(path))
	}
	for _, path := range r.footprint.Read {
		// What the command made itself is no input.
		isInput := n.containsPath(n.before, path) || !paths.IsWithin(path, n.root) && paths.IsWithinAny(path, []string{n.module, n.realHome})
		if isInput && !n.isOmitted(path) {
			add("read", n.formatPath(path))
		}
	}
	for _, path := range r.footprint.Written {
		if !paths.IsWithinAny(path, n.omittedPaths) {
			add("wrote", n.formatPersistentPath(path))
		}
	}
	for _, address := range r.footprint.Reached {
		add("reached", n.formatAddress(address))
	}
	for _, traffic := range r.traffic {
		for _, target := range traffic.Targets {
			if target.Method != "" {
				add("requested", n.formatRequest(target.Method, target.Address, target.URI))
			}
		}
	}
	for _, v := range r.violations {
		method, target := parseRequest(v)
		switch {
		case target != nil:
			address := net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), map[string]string{"http": "80", "https": "443"}[target.Scheme]))
			add("denied request", n.formatRequest(method, address, target.RequestURI()))
		case !n.isOmitted(v.Target):
			add("denied "+string(v.Kind), n.formatPath(n.formatAddress(v.Target)))
		}
	}
	return lines
}

// isOmitted reports whether a read of path, or a denial, says more about the machine than about the command.
func (n normalizer) isOmitted(path string) bool {
	isInstalled := paths.IsWithinAny(path, n.toolchains) || strings.Contains(path+"/", "/__pycache__/")
	return path == n.probe || paths.IsWithinAny(path, n.omittedPaths) || isInstalled && !paths.IsWithinAny(path, []string{n.root, n.module})
}

func (n normalizer) formatAddress(address string) string {
	return cmp.Or(n.servers[normalizeLoopback(address)], address)
}

// formatRequest leaves out the query, which often holds a time or a signature.
func (n normalizer) formatRequest(method, address, uri string) string {
	path, _, _ := strings.Cut(uri, "?")
	return method + " " + n.formatAddress(address) + n.maskSecrets(path)
}

func (n normalizer) containsPath(s *snapshot.Snapshot, path string) bool {
	rel, err := filepath.Rel(n.root, path)
	_, found := s.Lookup(rel)
	return err == nil && found
}

func (n normalizer) formatProgram(path string) string {
	switch {
	case path == n.probe:
		return "$PROBE"
	case paths.IsWithinAny(path, n.stubDirs):
	case paths.IsWithinAny(path, n.omittedPaths):
		return temporaryName
	case paths.IsWithin(path, n.root):
		return n.formatPersistentPath(path)
	}
	return filepath.Base(path) // Where a tool is installed depends on the machine.
}

// formatPersistentPath is formatPath, but replaces a name that was created and removed again, which is often random.
func (n normalizer) formatPersistentPath(path string) string {
	dir := path
	for !n.containsPath(n.before, dir) && !n.containsPath(n.after, dir) && (paths.IsWithin(dir, n.root) || !paths.Exists(dir)) {
		dir = filepath.Dir(dir)
	}
	if dir != path {
		return n.formatPath(filepath.Join(dir, temporaryName))
	}
	return n.formatPath(path)
}

func (n normalizer) maskSecrets(text string) string {
	for _, secret := range n.secrets {
		text = strings.ReplaceAll(text, secret, "(secret)")
	}
	return text
}

func (n normalizer) formatPath(path string) string {
	path = gitObject().ReplaceAllString(n.maskSecrets(path), "$1/(object)")
	for _, entry := range n.aliases {
		if entry.path != "/" && paths.IsWithin(path, entry.path) {
			return entry.name + strings.TrimPrefix(path, entry.path)
		}
	}
	return path
}
