// Package settings declares the values that users of srtexec fill in or read:
// the policy, the presets, violations, and why a host is blocked. srtexec has
// an alias for each, so few programs need to import this package.
package settings

import "encoding/json"

// Settings is a sandbox policy, with the keys of srt's settings file. It
// marshals to JSON that the srt CLI accepts. The zero value allows no network
// and no writes.
type Settings struct {
	// Default is "deny", which is also what "" means. On macOS, "allow" restricts only the network.
	Default string `json:"default,omitzero"`
	// Network says what may be reached.
	Network Network `json:"network"`
	// Filesystem says what may be read and written.
	Filesystem Filesystem `json:"filesystem"`
	// Credentials names secrets to withhold, or to replace by substitutes.
	Credentials Credentials `json:"credentials,omitzero"`

	// IgnoreViolations maps part of a command line, or "*", to parts of the
	// violations that are not to be reported for it.
	IgnoreViolations map[string][]string `json:"ignoreViolations,omitzero"`

	// EnableWeakerNestedSandbox shows the host's /proc, for containers in which a new one cannot be mounted.
	EnableWeakerNestedSandbox bool `json:"enableWeakerNestedSandbox,omitzero"`
	// EnableWeakerNetworkIsolation lets commands on macOS reach trustd, which Go's TLS needs.
	EnableWeakerNetworkIsolation bool `json:"enableWeakerNetworkIsolation,omitzero"`
	// AllowNestedUserNamespaces lets commands on Linux make namespaces, as browsers
	// and containers do. A command can then undo rules that rest on mounts.
	AllowNestedUserNamespaces bool `json:"allowNestedUserNamespaces,omitzero"`
	// AllowAppleEvents lets commands on macOS drive other applications.
	AllowAppleEvents bool `json:"allowAppleEvents,omitzero"`
	// AllowPty lets commands on macOS have a terminal.
	AllowPty bool `json:"allowPty,omitzero"`

	// MandatoryDenySearchDepth is how many levels down shell profiles and
	// editors' settings are protected. Zero means 3.
	MandatoryDenySearchDepth int `json:"mandatoryDenySearchDepth,omitzero"`
	// Ripgrep replaces the rg on PATH.
	Ripgrep Ripgrep `json:"ripgrep,omitzero"`
	// Seccomp replaces the helper that comes with srt.
	Seccomp Seccomp `json:"seccomp,omitzero"`
	// BwrapPath replaces the bwrap on PATH.
	BwrapPath string `json:"bwrapPath,omitzero"`
	// SocatPath replaces the socat on PATH.
	SocatPath string `json:"socatPath,omitzero"`
	// JavaAgentJarPath replaces the agent with which srt points Java at its proxy.
	JavaAgentJarPath string `json:"javaAgentJarPath,omitzero"`
	// Git holds git's settings inside the sandbox.
	Git Git `json:"git,omitzero"`
	// Windows is kept and written back, and has no effect.
	Windows Windows `json:"windows,omitzero"`

	// Extra holds keys that only a newer srt knows, by JSON pointer, such as
	// "/network/newKey". One that the installed srt does not know is refused.
	Extra map[string]json.RawMessage `json:"-"`
	// Sources lists, as absolute paths, the files that the policy was read from.
	// No command under the policy can change them.
	Sources []string `json:"-"`
}

// Filesystem says what may be read and written. Nothing is writable until a
// rule says so. Everything is readable, except most of the home directory. An
// entry may start with ~, be relative to the command's directory, or be a glob.
type Filesystem struct {
	// DenyRead hides files and directories.
	DenyRead []string `json:"denyRead"`
	// AllowRead makes exceptions to DenyRead, and shows more of the home directory.
	AllowRead []string `json:"allowRead"`
	// AllowWrite makes files and directories writable.
	AllowWrite []string `json:"allowWrite"`
	// DenyWrite makes exceptions to AllowWrite.
	DenyWrite []string `json:"denyWrite"`

	// Literal holds entries that are never read as globs. In a file they are
	// written {"path": "...", "literal": true}.
	Literal Paths `json:"-"`

	// AllowGitConfig lets commands change a repository's .git/config, which can
	// make git on the host run a program.
	AllowGitConfig bool `json:"allowGitConfig,omitzero"`
	// Default is "deny", which is also what "" means, or "allow" to make everything writable.
	Default string `json:"default,omitzero"`
	// Disabled drops the four lists, and makes everything writable.
	Disabled bool `json:"disabled,omitzero"`
}

// Paths is the four lists of a [Filesystem].
type Paths struct {
	// Each adds to the list of the same name in Filesystem.
	DenyRead, AllowRead, AllowWrite, DenyWrite []string
}

// Ripgrep chooses the program that finds the files that srt always protects.
type Ripgrep struct {
	Command string   `json:"command"`        // its name or path
	Args    []string `json:"args,omitzero"`  // put before srt's own
	Argv0   string   `json:"argv0,omitzero"` // the name to run it under, if that differs
}

// Seccomp chooses srt's seccomp helper.
type Seccomp struct {
	ApplyPath string `json:"applyPath,omitzero"` // the helper's executable
	Argv0     string `json:"argv0,omitzero"`     // passed as $ARGV0, to an executable that holds several programs
}

// Git holds git's settings inside the sandbox.
type Git struct {
	SafeDirectories []string `json:"safeDirectories,omitzero"` // repositories that git uses whoever owns them
}

// Windows holds the keys of srt's Windows back end, which srtkit does not drive.
type Windows struct {
	Backend         string `json:"backend,omitzero"`         // "srt-win" or "mxc"
	SandboxUser     string `json:"sandboxUser,omitzero"`     // the account that commands run as
	SublayerGUID    string `json:"sublayerGuid,omitzero"`    // where the firewall's filters are installed
	WFPSublayerGUID string `json:"wfpSublayerGuid,omitzero"` // the older name of SublayerGUID
	ProxyPortRange  []int  `json:"proxyPortRange,omitzero"`  // the lowest and highest port for the proxy
	SrtWin          SrtWin `json:"srtWin,omitzero"`          // the helper program
}

// SrtWin locates srt's Windows helper.
type SrtWin struct {
	Path string `json:"path"` // its executable
}
