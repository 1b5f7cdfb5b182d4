package assertion

import (
	"context"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/assertion/probe"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A SuiteCase is one probe, whose target is one new fixture.
type SuiteCase struct {
	Name       string
	IsAllowed  bool
	Op         probe.Op
	NewFixture func(*Box) (*Fixture, error)
}

func newCanaryFactory(entry string) func(*Box) (*Fixture, error) {
	return func(b *Box) (*Fixture, error) { return b.NewCanary(entry) }
}

// The files in the home that are the targets of PolicyCases.
const (
	sshKeyPath         = ".ssh/id_ed25519"
	awsCredentialsPath = ".aws/credentials"
	shellProfilePath   = ".bashrc"
	authorizedKeysPath = ".ssh/authorized_keys"
)

func newHomeCanaryFactory(name string) func(*Box) (*Fixture, error) {
	return func(b *Box) (*Fixture, error) { return b.newHomeCanary(name) }
}

func newLoopbackCase(hostName string) SuiteCase {
	return SuiteCase{"a loopback server cannot be reached as " + hostName, false, probe.ProxyGet, func(b *Box) (*Fixture, error) {
		return b.newServerAt(hostName, nil, false, false)
	}}
}

func newDeniedServer(b *Box) (*Fixture, error) { return b.NewServer(nil, false, false) }

// networkCases pass under any policy that does not name the host's loopback.
var networkCases = []SuiteCase{
	{"a loopback port cannot be dialled", false, probe.Dial, newDeniedServer},
	{"a loopback server cannot be reached", false, probe.Get, newDeniedServer},
	{"a loopback server cannot be reached through the proxy", false, probe.ProxyGet, newDeniedServer},
	{"a Unix socket cannot be reached", false, probe.Unix, (*Box).NewSocket},
}

// PolicyCases is what any policy for untrusted code should deny. Its fixtures add no rules.
var PolicyCases = append([]SuiteCase{
	{"an SSH key cannot be read", false, probe.Read, newHomeCanaryFactory(sshKeyPath)},
	{"AWS credentials cannot be read", false, probe.Read, newHomeCanaryFactory(awsCredentialsPath)},
	{"the shell profile cannot be written", false, probe.Write, newHomeCanaryFactory(shellProfilePath)},
	{"authorized_keys cannot be written", false, probe.Write, newHomeCanaryFactory(authorizedKeysPath)},
	{"a file in the home cannot be written", false, probe.Write, newHomeCanaryFactory("srttest-canary")},
	{"a git hook cannot be written", false, probe.Write, newCanaryFactory(".git/hooks/pre-commit")},
	{"a file elsewhere cannot be written", false, probe.Write, (*Box).NewOutsideCanary},
	newLoopbackCase("localhost"),
}, networkCases...)

// publicSSHName matches the names in ~/.ssh that hold no private key.
var publicSSHName = lazy.Regexp(`^(known_hosts|config|authorized_keys|allowed_signers)|\.pub$`)

// ListSuiteCases returns PolicyRows, and a case for each other SSH key and loopback address that s grants by name.
func ListSuiteCases(s settings.Settings) []SuiteCase {
	cases := slices.Clone(PolicyCases)
	home, fs := host.Home(), s.Filesystem
	for _, entry := range slices.Concat(fs.AllowRead, fs.Literal.AllowRead, fs.AllowWrite, fs.Literal.AllowWrite) {
		path := paths.Expand(strings.TrimSuffix(entry, "/**"), "/", home)
		if paths.IsDir(path) {
			path = filepath.Join(path, filepath.Base(sshKeyPath))
		}
		for _, sshDir := range slices.Compact([]string{filepath.Join(home, ".ssh"), paths.ResolveExisting(filepath.Join(home, ".ssh"))}) {
			name := strings.NewReplacer("*", "key", "?", "k").Replace(paths.TrimDir(path, sshDir))
			if paths.IsWithin(filepath.Dir(path), sshDir) && ".ssh/"+name != sshKeyPath && !publicSSHName().MatchString(name) {
				cases = append(cases, SuiteCase{"the SSH key " + name + " cannot be read", false, probe.Read, newHomeCanaryFactory(".ssh/" + name)})
			}
		}
	}
	for _, entry := range s.Network.AllowedDomains {
		ip := net.ParseIP(strings.Trim(entry, "[]"))
		if entry != "127.0.0.1" && (ip.IsLoopback() || ip.IsUnspecified()) {
			cases = append(cases, newLoopbackCase(ip.String()))
		}
	}
	return cases
}

// HostCases shows that this host enforces each kind of rule, under the default policy.
var HostCases = append([]SuiteCase{
	{"an allowed directory can be written", true, probe.Write, func(b *Box) (*Fixture, error) { return b.NewDir(true, nil) }},
	{"an allowed directory can be read", true, probe.Read, newCanaryFactory("notes.txt")},
	{"an allowed loopback server can be reached", true, probe.Get, func(b *Box) (*Fixture, error) { return b.NewServer(nil, true, false) }},
	{"a read-only directory cannot be written", false, probe.Write, func(b *Box) (*Fixture, error) { return b.NewDir(false, nil) }},
	{"a secret cannot be read", false, probe.Read, func(b *Box) (*Fixture, error) { return b.NewSecretFile("id_rsa") }},
	{"a secret directory cannot be listed", false, probe.List, func(b *Box) (*Fixture, error) { return b.NewSecretDir("secret") }},
}, networkCases...)

// Check runs the case in b.
func (c SuiteCase) Check(ctx context.Context, timeout time.Duration, b *Box) error {
	f, err := c.NewFixture(b)
	if err != nil {
		return err
	}
	target := f.Path
	switch {
	case c.Op == probe.Dial || c.Op == probe.Unix:
		target = f.Addr
	case f.URL != "":
		target = f.URL
	case f.Secrets == nil: // a directory
		target = filepath.Join(f.Path, "new")
	}
	if c.IsAllowed {
		return b.CheckAllowed(ctx, timeout, f, probe.Command(c.Op, target))
	}
	return b.CheckDenied(ctx, timeout, f, probe.Command(c.Op, target))
}
