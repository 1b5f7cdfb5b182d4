package settings

import (
	"errors"
	"fmt"

	"github.com/srtkit/srtkit/internal/base/printable"
)

// ErrEnvironmentBlocked is what every [BlockedError] is, for [errors.Is].
var ErrEnvironmentBlocked = errors.New("environment_blocked")

// A BlockedError says that this machine cannot run a sandbox, whatever the
// settings and the command.
type BlockedError struct {
	Reason   Reason // a stable code
	Command  string // what failed
	ExitCode int    // -1 if it could not run, or ran without an exit code
	Detail   string // what it said
	Fix      string // what the user can do about it
}

// Error returns one line, which starts with classification=environment_blocked.
func (e *BlockedError) Error() string {
	return fmt.Sprintf("classification=environment_blocked reason=%s command=%q exit_code=%d: %s; fix: %s",
		e.Reason, e.Command, e.ExitCode, printable.EscapeLine(e.Detail), e.Fix)
}

// Is makes errors.Is(e, ErrEnvironmentBlocked) hold.
func (e *BlockedError) Is(target error) bool { return target == ErrEnvironmentBlocked }

// A Reason is a stable code for why a machine is blocked.
type Reason string

// The reasons. docs/hosts.md has the fix for each.
const (
	UnsupportedOS       Reason = "unsupported_os"         // Windows, or too old a Linux
	SrtMissing          Reason = "srt_missing"            // no srt was found
	SrtTooOld           Reason = "srt_too_old"            // srt is older than srtkit supports
	SrtUnsupported      Reason = "srt_unsupported"        // srt makes a sandbox that srtkit does not understand in full
	SrtNotAnthropic     Reason = "srt_not_anthropic"      // another program has the name srt
	NodeMissing         Reason = "node_missing"           // Node is not on PATH
	NodeFailed          Reason = "node_failed"            // Node ends before it has loaded srt
	ShellMissing        Reason = "shell_missing"          // bash is not on PATH
	DependenciesMissing Reason = "dependencies_missing"   // bwrap, socat or rg is not on PATH
	SeccompUnavailable  Reason = "seccomp_unavailable"    // srt has no helper for this processor
	AppArmorUserns      Reason = "apparmor_userns"        // AppArmor restricts user namespaces
	AppArmorBwrap       Reason = "apparmor_bwrap_profile" // Ubuntu's profile for bwrap stops srt's helper
	AppArmorContainer   Reason = "apparmor_container"     // a container's AppArmor profile forbids mounts
	SeccompContainer    Reason = "seccomp_container"      // a container's seccomp profile forbids pivot_root
	SetfcapMissing      Reason = "setfcap_missing"        // root lacks CAP_SETFCAP
	UsernsDisabled      Reason = "userns_disabled"        // user namespaces are off
	ProcMasked          Reason = "proc_masked"            // a container masks /proc
	InsideSandbox       Reason = "inside_sandbox"         // the process is already inside srt
	TrustdUnreachable   Reason = "trustd_unreachable"     // Go's TLS on macOS cannot reach trustd
	RuntimeDirUnusable  Reason = "runtime_dir_unusable"   // the directory for temporary files cannot be made
	GuardUnavailable    Reason = "guard_unavailable"      // Config.RequireGuard is set, and the guard cannot run
	Unrecognised        Reason = "unrecognised"           // see Detail
)
