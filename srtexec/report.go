package srtexec

import (
	"os/exec"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/advice"
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/reexec/launcher"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/internal/sandbox/usage"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// FailureStatus is the exit status of a command whose sandbox failed after
// Start. A command may exit with it too; [Report.Err] tells the two apart.
const FailureStatus = launcher.FailureStatus

var (
	// ErrEnvironmentBlocked means that this host cannot run a sandbox, whatever
	// the settings and the command. The error holds a [*BlockedError].
	ErrEnvironmentBlocked = settings.ErrEnvironmentBlocked

	// ErrClosed means that a command's Sandbox or Instance was closed.
	ErrClosed = sandbox.ErrClosed

	// ErrSandboxStopped means that a sandbox died, or was stopped because it could
	// no longer keep to its policy. A new sandbox may well work.
	ErrSandboxStopped = sandbox.ErrStopped

	// ErrLimit means that a sandbox was stopped for passing one of its [Limits].
	// The error names the limit, and is an [ErrSandboxStopped] too.
	ErrLimit = usage.ErrLimit
)

// A BlockedError says why this host cannot run a sandbox. [settings.BlockedError]
// has its fields, and [settings.Reason] its codes.
type BlockedError = settings.BlockedError

// A Report describes how a command ran.
type Report struct {
	// Started says that the program began to run inside the sandbox.
	Started bool

	// Err is a failure of the sandbox, or of the start. It is nil if the command
	// had a status of its own, whatever that was, or if the caller killed it.
	Err error

	// Violations lists the first 100 different things that were denied, and
	// Dropped counts the different ones after them. They are hints, not proof. On Linux,
	// all but the proxy's need Config.Monitor.
	Violations []Violation
	Dropped    int

	// Killed holds the command lines of the first 100 children that outlived the
	// command, and were killed with its sandbox. It is empty in an [Instance], and on macOS.
	Killed []string

	// Setup runs from Start to the program's start, and Run from there to its end.
	Setup, Run time.Duration

	// Usage is what the command used. The Cmd's own ProcessState describes only its launcher.
	Usage Usage

	// Footprint is empty unless Config.Record is set.
	Footprint Footprint

	// Journal is nil unless Config.Journal is set and the command has started.
	Journal *Journal
}

// Explain returns what srtrun prints after a failure: the denials, grouped
// by fix, one to a line. It is empty if there are none. It needs Config.Monitor.
func (r Report) Explain() string {
	return strings.Join(advice.Explain(r.Violations, r.Dropped, false), "\n")
}

// Usage has the fields CPU and PeakMemory. [settings.Usage] documents them.
type Usage = settings.Usage

// A Footprint has the lists Read, Written, Ran and Reached. [settings.Footprint] documents them.
type Footprint = settings.Footprint

// A Violation is an operation that the sandbox denied. [settings.Violation] has its fields.
type Violation = settings.Violation

// The kinds of [Violation].
const (
	DeniedWrite   = settings.DeniedWrite   // a change to a file or directory
	DeniedRead    = settings.DeniedRead    // the opening of a hidden file or directory
	DeniedConnect = settings.DeniedConnect // a connection
	DeniedRequest = settings.DeniedRequest // an HTTP request to a host that may be reached
)

// Inspect reports on a command from this package, once Wait has returned or
// Start has failed.
func Inspect(cmd *exec.Cmd) Report {
	r := command.Inspect(cmd)
	return Report{
		Started: r.Started, Err: r.Err, Violations: r.Violations, Dropped: r.Dropped, Killed: r.Killed, Setup: r.Setup, Run: r.Run,
		Usage: r.Usage, Footprint: r.Footprint, Journal: newJournal(r.Journal),
	}
}
