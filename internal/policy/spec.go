package policy

import (
	"cmp"
	"encoding/json"
	"runtime"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy/intercept"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Mode is the mechanism that enforces the rules about writes.
type Mode string

// The modes.
const (
	ModeGuard  Mode = "guard"  // the guard authorizes and performs each write
	ModeMounts Mode = "mounts" // the fallback: srt's mounts, or Seatbelt on macOS, with srtkit's additions
	ModeCLI    Mode = "cli"    // srt's mounts, as the srt CLI would make them
)

// A Spec is everything that one sandbox enforces and reports. It is plain data that
// survives a gob round trip, and must not be modified. Its paths are absolute.
type Spec struct {
	Mode      Mode
	OS        string
	Dir, Home string // without symlinks

	Filesystem  settings.Filesystem    // for srt, which on Linux gets no globs
	Protected   *protected.Rules       // for the guard; nil unless Mode is ModeGuard
	Hidden      HiddenNames            // for the guard
	HomeMasks   []visibility.TmpfsMask // of the home directories, and then of srtrun's journals
	PrivateTmp  *visibility.TmpfsMask  // the sandbox's own /tmp; nil if it has none
	Redacted    []RedactedFile         // on Linux
	MissingDirs []string               // to create before the sandbox starts

	Writable      []string // the granted roots
	MissingGrants []string // allowWrite entries that grant nothing, because they do not exist
	Unrestricted  []string // readable and writable over every other rule
	Devices       []string // of the host, to bind into the sandbox's /dev
	Claims        []Claim  // those that are granted

	Stores        []string // the credential stores that are hidden
	MissingHidden []string // hidden paths that do not exist, and so cannot be masked
	HiddenLinks   []string // symlinks through which a path is hidden
	RequiredMasks []string // files whose real content must not be readable

	Network         settings.Network
	NetworkAsCLI    bool
	RelayedDomains  []string // the entries whose loopback ports are served inside the sandbox
	HasAllowedHosts bool
	AsksAboutHosts  bool
	TmpSockets      bool     // commands may have Unix sockets in their TMPDIR
	SocketPaths     []string // and at or under these paths

	Credentials         settings.Credentials
	Limits              settings.Limits
	SharesProc          bool                       // /proc is the host's
	NestsUserNamespaces bool                       // commands may create user namespaces
	HasCustomSeccomp    bool                       // the settings replace srt's seccomp helper
	Extra               map[string]json.RawMessage // keys that only a newer srt knows

	Monitor, Record, Approve bool
	Journal                  bool
	ObservesEveryRead        bool // Monitor alone may miss the reads of a tree walk
	IgnoreViolations         map[string][]string
	Presets                  []settings.Preset // for advice
	Checkout                 string
	Intercepted              intercept.Rules
}

// NewBaseSpec returns the Spec of config without its filesystem rules, which needs no disk access but to resolve the home directory.
func NewBaseSpec(config Config) *Spec {
	s := config.Settings
	spec := &Spec{
		Mode: ModeMounts, OS: runtime.GOOS, Home: paths.ResolveExisting(cmp.Or(config.Home, host.Home())),
		Network: s.Network, NetworkAsCLI: config.NetworkAsCLI, RelayedDomains: s.Network.AllowedDomains,
		HasAllowedHosts: config.HasAllowedHosts(), AsksAboutHosts: config.AsksAboutHosts(),
		Credentials: s.Credentials, Limits: config.Limits, SharesProc: s.EnableWeakerNestedSandbox,
		NestsUserNamespaces: s.AllowNestedUserNamespaces, HasCustomSeccomp: s.Seccomp.ApplyPath != "", Extra: s.Extra,
		Monitor: config.Monitor || config.OnViolation != nil, Record: config.Record, Approve: config.Approve != nil,
		ObservesEveryRead: config.Record || config.OnViolation != nil,
		Journal:           config.Journal, IgnoreViolations: s.IgnoreViolations, Presets: config.Presets, Checkout: config.Checkout, Intercepted: config.Intercepted,
	}
	if config.NetworkAsCLI {
		spec.RelayedDomains = config.RelayedDomains
	}
	return spec
}

// NewView returns the visibility that the rules ask for. On Linux, a running sandbox uses its real mounts instead.
func (s *Spec) NewView() *visibility.View {
	lists := s.Filesystem.Literal
	readable, masks := lists.AllowRead, s.HomeMasks
	if s.OS == "darwin" {
		masks = nil // they are in lists
	} else {
		readable = slices.Concat(readable, lists.AllowWrite) // a writable mount is readable too
	}
	return visibility.NewViewOfRules(lists.DenyRead, readable, s.Unrestricted, masks)
}
