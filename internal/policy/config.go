package policy

import (
	"github.com/srtkit/srtkit/internal/policy/intercept"
	"io"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// Config is the public configuration, and the options that only srtkit's own packages set.
type Config struct {
	settings.Config
	PresetOptions

	Checkout string // a private copy of Dir's repository, in which commands run and the host never runs anything
	Program  string // overrides Target.Program

	// FilesAsCLI enforces the filesystem rules no more strictly than the srt CLI, so that they can be
	// tested. The real home directory and the host's files stay protected.
	FilesAsCLI bool
	// NetworkAsCLI gives clients the network as the srt CLI does: srt's own NO_PROXY, no proxy
	// for Node's fetch, and a direct route only to the loopback entries in RelayedDomains.
	NetworkAsCLI   bool
	RelayedDomains []string

	Unrestricted []string // paths that are readable and writable over every rule
	SocketPaths  []string // Unix sockets to allow without changing the worker's settings

	Intercepted intercept.Rules
	Intercept   intercept.Handler // answers the calls that Intercepted selects

	ExplainTo  io.Writer // if not nil, gets the explanation of each command's denials
	KeepWorker bool      // Close leaves the worker running until it is idle, for the next Factory
}

// PresetOptions is what presets add to a policy that a settings file cannot express.
type PresetOptions struct {
	Caches     []string // the grants that are srtkit's own directories
	Claims     []Claim
	Redacted   []RedactedFile // filtered copies of the user's configuration
	LazyGrants []string       // writable, but not created if they are missing

	TmpSockets bool // commands may have Unix sockets in their TMPDIR
	PrivateTmp bool // the sandbox has its own /tmp
}

// HasAllowedHosts reports whether the settings allow any connection.
func (c Config) HasAllowedHosts() bool {
	n := c.Settings.Network
	return len(n.AllowedDomains)+len(n.AllowRead)+len(n.AllowWrite)+n.HTTPProxyPort > 0 || n.Default == "allow"
}

// AsksAboutHosts reports whether Approve is called for hosts that no rule names.
func (c Config) AsksAboutHosts() bool { return c.Approve != nil && !c.Settings.Network.StrictAllowlist }

// A Target is the command and the host for which a Config is compiled.
type Target struct {
	Dir     string // the base of relative rules
	Program string // the executable of the first command, if it is known

	HostFiles   []string // files that the host runs or trusts, which no sandbox may change
	SrtProtects []string // the names that the installed srt always protects
	HasGuard    bool
	OS          string // "" means runtime.GOOS
}
