// Package host finds srt and the programs that it needs, installs them, and
// says why a machine cannot run a sandbox.
package host

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// failurePatterns maps substrings of error output to reasons. The first match wins.
var failurePatterns = []struct {
	text   string
	reason settings.Reason
}{
	{"without CAP_SETFCAP", settings.SetfcapMissing},
	{"Sandbox dependencies not available", settings.DependenciesMissing},
	{"Shell 'bash' not found", settings.ShellMissing},
	{"node': No such file", settings.NodeMissing},
	{"node’: No such file", settings.NodeMissing},
	{"node: No such file", settings.NodeMissing},
	{"node: not found", settings.NodeMissing},
	{"loopback: Failed RTM_NEWADDR", settings.AppArmorUserns},
	{"setting up uid map: Permission denied", settings.AppArmorUserns},
	{"setting up uid map: Operation not permitted", settings.SetfcapMissing},
	{"write /proc/self/setgroups", settings.AppArmorBwrap},
	{"srtkit mounter: unshare: operation not permitted", settings.AppArmorBwrap},
	{"write /proc/self/uid_map", settings.SetfcapMissing},
	{"Creating new namespace failed", settings.UsernsDisabled},
	{"No permissions to creat", settings.UsernsDisabled},
	{"unshare(CLONE_NEWUSER)", settings.UsernsDisabled},
	{"Failed to make / slave", settings.AppArmorContainer},
	{"pivot_root: Operation not permitted", settings.SeccompContainer},
	{"pivot_root: Permission denied", settings.AppArmorContainer},
	{"Can't mount proc on", settings.ProcMasked},
	{"listen EPERM", settings.InsideSandbox},
	{"OSStatus -26276", settings.TrustdUnreachable},
}

// Diagnose explains a failure of srt or bubblewrap from its output.
func Diagnose(command string, exitCode int, output string) *settings.BlockedError {
	for _, s := range failurePatterns {
		if strings.Contains(output, s.text) {
			return NewBlockedError(s.reason, command, exitCode, output)
		}
	}
	return NewBlockedError(settings.Unrecognised, command, exitCode, output)
}

// NewBlockedError returns the error for a known reason, with its fix.
func NewBlockedError(reason settings.Reason, command string, exitCode int, detail string) *settings.BlockedError {
	return &settings.BlockedError{Reason: reason, Command: command, ExitCode: exitCode, Detail: strings.TrimSpace(detail), Fix: getFix(reason)}
}

// WrapAsBlocked is NewBlockedError for a call that returned err. EMFILE, ENFILE, EAGAIN and ENOMEM are
// transient, so they are returned as ordinary errors.
func WrapAsBlocked(reason settings.Reason, command string, err error) error {
	for _, shortage := range []error{syscall.EMFILE, syscall.ENFILE, syscall.EAGAIN, syscall.ENOMEM} {
		if errors.Is(err, shortage) {
			return fmt.Errorf("%s: %w", command, err)
		}
	}
	return NewBlockedError(reason, command, -1, err.Error())
}

func getFix(reason settings.Reason) string {
	const install = "run `srtdoctor -install`"
	switch reason {
	case settings.UnsupportedOS:
		return "use Linux, WSL 2 or macOS"
	case settings.SrtMissing:
		return install + ", or `npm install -g " + Package + "@" + PinnedVersion + "`"
	case settings.SrtTooOld, settings.SrtUnsupported:
		return "srtkit supports srt " + OldestVersion + " to " + PinnedVersion + "; " + install + " and point SRTKIT_CLI at the copy that it names"
	case settings.SrtNotAnthropic:
		return install + ", or point SRTKIT_CLI at the srt of " + Package
	case settings.NodeMissing:
		return "install Node.js 22 (20 works) and put node on PATH"
	case settings.NodeFailed:
		return "reinstall Node.js 22 (20 works), and check that `node -e 0` runs"
	case settings.ShellMissing:
		return "run `" + formatInstallCommand("bash") + "`"
	case settings.DependenciesMissing:
		return install + ", or `" + formatInstallCommand("bubblewrap", "socat", "ripgrep") + "`"
	case settings.SeccompUnavailable:
		return "reinstall srt on x86-64 or arm64, or accept open Unix sockets with network.allowAllUnixSockets"
	case settings.AppArmorUserns:
		return "give bwrap an AppArmor profile that grants `userns`, or run `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`, and put that setting in /etc/sysctl.d to keep it"
	case settings.AppArmorBwrap:
		return "disable Ubuntu's profile with `sudo ln -s ../bwrap-userns-restrict /etc/apparmor.d/disable/ && " +
			"sudo apparmor_parser -R /etc/apparmor.d/bwrap-userns-restrict`, and give bwrap one in /etc/apparmor.d that grants `userns`"
	case settings.AppArmorContainer:
		return "start the container with `--security-opt apparmor=unconfined`"
	case settings.SeccompContainer:
		return "start the container with `--security-opt seccomp=unconfined`, or with a profile that allows pivot_root"
	case settings.SetfcapMissing:
		return "grant this process CAP_SETFCAP, or run it as a user other than root"
	case settings.UsernsDisabled:
		return "turn user namespaces on (`sudo sysctl -w user.max_user_namespaces=15000`, and kernel.unprivileged_userns_clone=1 where it exists); in Docker, add `--security-opt seccomp=unconfined`"
	case settings.GuardUnavailable:
		return "use a Linux host where `srtdoctor` reports the guard, or unset Config.RequireGuard"
	case settings.ProcMasked:
		return "start the container with `--security-opt systempaths=unconfined`, or set the weaker enableWeakerNestedSandbox"
	case settings.InsideSandbox:
		return "this process is already inside srt, and sandboxes do not nest; run it outside"
	case settings.TrustdUnreachable:
		return `add "com.apple.trustd.agent" to network.allowMachLookup`
	case settings.RuntimeDirUnusable:
		return "point SRTKIT_RUNTIME_DIR at a short, writable directory that allows execution"
	}
	return "this failure is not a known one; run `srt --debug -- true` for srt's own log"
}
