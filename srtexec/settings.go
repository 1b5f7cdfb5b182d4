package srtexec

import (
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Settings is a policy. It has a field for every key of srt's settings file,
// named as in the file, and marshals to JSON that the srt CLI accepts. The zero
// value allows no network and no writes. [settings.Settings] has the fields:
//
//	go doc github.com/srtkit/srtkit/srtexec/settings.Settings
type Settings = settings.Settings

// Filesystem has the lists DenyRead, AllowRead, AllowWrite and DenyWrite. An
// entry may start with ~, be relative to the command's Dir, or be a glob.
// Entries under Literal are never globs.
type Filesystem = settings.Filesystem

// Network has the lists AllowedDomains and DeniedDomains, with entries such as
// "example.com", "*.example.com" and "127.0.0.1:5432".
type Network = settings.Network

type (
	// Paths is the four lists of a Filesystem, as literal paths.
	Paths = settings.Paths
	// Rule matches HTTP requests by host and path.
	Rule = settings.Rule
	// TLSTerminate lets the proxy read HTTPS requests.
	TLSTerminate = settings.TLSTerminate
	// MITMProxy sends some domains to a proxy on a Unix socket.
	MITMProxy = settings.MITMProxy
	// ParentProxy is the proxy that srt's own proxy goes through.
	ParentProxy = settings.ParentProxy
	// Credentials names the files and variables whose real values the command must not see.
	Credentials = settings.Credentials
	// CredentialFile is a file to deny or mask.
	CredentialFile = settings.CredentialFile
	// CredentialEnvVar is a variable to deny or mask.
	CredentialEnvVar = settings.CredentialEnvVar
	// AWSPair links masked variables so that the proxy can sign requests again.
	AWSPair = settings.AWSPair
	// SigV4 says what happens to AWS requests that cannot be signed again.
	SigV4 = settings.SigV4
	// Ripgrep chooses the program that finds the files that srt always protects.
	Ripgrep = settings.Ripgrep
	// Seccomp chooses srt's seccomp helper.
	Seccomp = settings.Seccomp
	// GitSettings holds git's settings inside the sandbox.
	GitSettings = settings.Git
)

// A Preset grants what one kind of job needs in Config.Dir. List any number
// of them in Config.Presets. [settings.Preset] says more about each.
type Preset = settings.Preset

// The presets.
const (
	PresetProject     = settings.PresetProject     // the repository, its git directory and its toolchains
	PresetGo          = settings.PresetGo          // a build cache, and the host's modules
	PresetNode        = settings.PresetNode        // a cache for npm
	PresetPython      = settings.PresetPython      // caches, and .venv
	PresetGit         = settings.PresetGit         // staging and committing
	PresetWorkDir     = settings.PresetWorkDir     // Dir, but not its .git
	PresetPrivateHome = settings.PresetPrivateHome // a writable HOME of the project's own
	PresetPrivateTmp  = settings.PresetPrivateTmp  // a writable /tmp of the sandbox's own
	PresetRust        = settings.PresetRust        // a home for cargo
	PresetJava        = settings.PresetJava        // a home for Maven and Gradle, and a temporary directory
)

// ReadSettings reads an srt settings file, which may have a byte order mark,
// comments and trailing commas. It refuses, with line and column, what srt
// would silently drop: a misspelt or repeated key, or a $VARIABLE in a path.
// No command under these settings can change the file.
func ReadSettings(path string) (Settings, error) {
	s, err := settingsfile.Read(path)
	return s, command.PrefixError(err)
}
