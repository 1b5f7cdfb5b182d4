package wrap

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Seatbelt is what srtkit adds to srt's profile on macOS. Its paths have no links.
type Seatbelt struct {
	RuntimeRoot string   // the files of every worker and sandbox
	Own         []string // readable and writable over every other rule
	Readable    []string // readable over every other rule
	Writable    []string // the roots that the policy grants
	Sockets     []string // directories in which commands may have Unix sockets
	Network     settings.Network

	// srt has each denial logged with the sandbox's credential, which is a secret. The
	// profile gets LogID in its place. Both are encoded.
	Credential, LogID string
}

// BuildProfile returns srt's profile with srtkit's rules after it. Of the rules that
// match an operation, Seatbelt follows the last.
func (w *Wrap) BuildProfile(s Seatbelt) string {
	p := &profile{}
	p.WriteString(strings.ReplaceAll(w.Flags[1], s.Credential, s.LogID))
	p.WriteString("\n\n; srtkit\n")

	// srt's allowPty would open all of the user's terminals. The kernel gives
	// this extension only for the ptys that a sandbox has made itself.
	p.addRule("allow pseudo-tty", "")
	p.addRule("allow file-read* file-write* file-ioctl", `(literal "/dev/ptmx")`)
	p.addRule("allow file-read* file-write* file-ioctl", `(require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty"))`)

	// With the agent's task port, a command could forge what it reports.
	p.addRule("deny mach-priv-task-port", "")

	for _, port := range listDirectPorts(s.Network) {
		p.addRule("allow network-outbound", fmt.Sprintf(`(remote ip "localhost:%d")`, port))
	}

	// srt always makes this writable, and every sandbox would share it.
	const sharedTemp = "/private/tmp/claude"
	if !paths.IsWithinAny(sharedTemp, s.Writable) && !slices.ContainsFunc(s.Writable, func(root string) bool { return paths.IsWithin(root, sharedTemp) }) {
		p.addSubpathRules("deny "+writes, sharedTemp)
	}

	p.addSubpathRules("deny file-read* "+writes, s.RuntimeRoot)
	p.addSocketRules("deny", s.RuntimeRoot)
	for dir := path.Dir(s.RuntimeRoot); dir != "/"; dir = path.Dir(dir) {
		// Renaming one of these would take the files out from under the rule.
		p.addRule("deny file-write-unlink", "(literal "+quoteString(dir)+")")
	}
	p.addRule("allow file-read-metadata", "(require-all (vnode-type DIRECTORY) (subpath "+quoteString(s.RuntimeRoot)+"))")
	p.addSubpathRules("allow file-read*", s.Readable...)
	p.addSubpathRules("allow file-read* "+writes, s.Own...)
	if len(s.Sockets) > 0 {
		p.addRule("allow system-socket", "(socket-domain AF_UNIX)")
		p.addSocketRules("allow", s.Sockets...)
	}
	return p.String()
}

// writes repeats the operations that srt names one by one, since a rule for one
// operation is not overridden by a later rule for its whole family.
const writes = "file-write* file-write-create file-write-unlink"

type profile struct{ strings.Builder }

func (p *profile) addRule(action, filter string) {
	p.WriteString("(" + strings.TrimSpace(action+" "+filter) + ")\n")
}

func (p *profile) addSubpathRules(action string, dirs ...string) {
	for _, dir := range dirs {
		p.addRule(action, "(subpath "+quoteString(dir)+")")
	}
}

func (p *profile) addSocketRules(action string, dirs ...string) {
	for _, dir := range dirs {
		p.addRule(action+" network-bind", "(local unix-socket (subpath "+quoteString(dir)+"))")
		p.addRule(action+" network-outbound", "(remote unix-socket (subpath "+quoteString(dir)+"))")
	}
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func quoteString(text string) string { return `"` + escapes.Replace(text) + `"` }

// listDirectPorts returns the allowed ports of the host's loopback. Clients bypass the proxy for those, and
// macOS has no relay, so the profile opens them, unless n has a rule that only the proxy can enforce.
func listDirectPorts(n settings.Network) (ports []int) {
	rules := slices.Concat(n.AllowRead, n.AllowWrite, n.AskRead, n.AskWrite, n.DenyRead, n.DenyWrite)
	if len(rules)+len(n.DeniedResolvedAddresses)+len(n.MITMProxy.Domains) > 0 || n.HTTPProxyPort != 0 || n.RefuseOpaqueTunnels {
		return nil
	}
	for _, allowed := range address.ParseList(n.AllowedDomains) {
		isDenied := slices.ContainsFunc(address.ParseList(n.DeniedDomains), func(denied address.HostPort) bool {
			return (isLocalhost(denied) || denied.Host == "*") && (denied.Port == 0 || denied.Port == allowed.Port)
		})
		if isLocalhost(allowed) && allowed.Port != 0 && !isDenied {
			ports = append(ports, int(allowed.Port))
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// isLocalhost reports whether Seatbelt's "localhost" matches h.
func isLocalhost(h address.HostPort) bool {
	return h.IsLocalhost() || h.IP() == netip.IPv6Loopback() || h.IP() == netip.AddrFrom4([4]byte{127, 0, 0, 1})
}
