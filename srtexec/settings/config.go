package settings

import (
	"context"
	"io"
	"os/exec"
	"time"
)

// Config describes an srtexec.Sandbox.
type Config struct {
	// Settings is the policy. The zero value allows no network and no writes.
	Settings Settings

	// Presets add to Settings, and to the commands' environment, what common
	// jobs need in Dir. A deny rule in Settings still holds.
	Presets []Preset

	// Dir is the project that Presets are for, and the default Dir of commands.
	// If it is empty, it is the caller's working directory.
	Dir string

	// AllowEnv names the caller's variables that commands get, beyond PATH,
	// HOME, USER, LOGNAME, SHELL, TERM, TZ, LANG, LC_*, XDG_CONFIG_HOME and
	// those that name CA certificates, such as SSL_CERT_FILE. An
	// entry may be a pattern such as "AWS_*"; "*" forwards all.
	AllowEnv []string

	// Env holds NAME=value entries that every command's Env starts with. They
	// win over the caller's variables and the presets'.
	Env []string

	// Home is what ~ means in Settings, and the commands' HOME. If it is empty,
	// it is the caller's.
	Home string

	// HomeName gives commands a private HOME of that name, as PresetPrivateHome does.
	// It is the same directory in every project and under every policy.
	HomeName string

	// AllowDevices names devices under /dev that commands may open, such as /dev/kvm. It needs Linux.
	AllowDevices []string

	// CLIPath is the srt executable. If it is empty, it is $SRTKIT_CLI, then
	// srt on PATH, then the copy that `srtdoctor -install` made.
	CLIPath string

	// Monitor adds denied reads, writes, direct connections and Unix sockets to
	// each Report. It slows commands that open many files. What srt's proxy
	// refuses is reported without it.
	Monitor bool

	// OnViolation, if not nil, is told of each denial while the command runs. It
	// implies Monitor. The calls for one command come one at a time, on a
	// goroutine of their own, so a slow one holds up nothing but the next. Wait
	// gives those that are left a second to finish.
	OnViolation func(*exec.Cmd, Violation)

	// Approve, if not nil, is asked before a connection or a write that no rule
	// names is refused. The command's call waits, and true lets it through. It is
	// asked once for each target in a sandbox, and the answer holds for that
	// sandbox alone. It may be called from several goroutines at once.
	//
	// It is never asked about what a deny rule covers, a protected name, a
	// hidden file, or any host under strictAllowlist. Nor is it asked about
	// writes where the guard cannot run. A panic is a no, and so is the end of
	// the context, which comes when the command's does or the command ends.
	Approve func(context.Context, *exec.Cmd, Violation) bool

	// Record fills Report.Footprint. It is an error on a host where a
	// sandbox's calls cannot be watched.
	Record bool

	// Journal records what each command changes, so that Report.Journal can list it
	// and undo it until the Sandbox is closed. It implies RequireGuard.
	Journal bool

	// RequireGuard makes a host on which the guard cannot run a blocked one. By
	// default such a host falls back to mounts, which enforce fewer rules.
	RequireGuard bool

	// Limits bound each sandbox as a whole. The zero value sets none.
	Limits Limits

	// Debug, if not nil, gets srt's and srtexec's logs, from several goroutines.
	Debug io.Writer
}

// Limits bound what all the processes of one sandbox use together. Passing one
// ends the sandbox with srtexec.ErrLimit. They are checked every few milliseconds, so
// a command can overshoot by what it takes in that time. Zero is no limit.
// Where they cannot be enforced, as on macOS, New returns an error.
type Limits struct {
	Memory int64         // bytes in use, rather than address space
	CPU    time.Duration // user and system time
	Procs  int           // processes at one time; threads do not count
}
