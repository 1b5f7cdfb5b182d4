// Package sandbox starts and stops sandboxes, and runs commands in them through their agents.
// A fresh sandbox and an Instance are the same type here; they differ only in how many commands they run.
//
// Only a Factory reads a policy.Config. A Sandbox reads its policy.Spec and its callbacks.
package sandbox

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// callbacks holds the fields of a Config that are not data, and so are not in a Spec.
type callbacks struct {
	onViolation func(*exec.Cmd, settings.Violation)
	approve     func(context.Context, *exec.Cmd, settings.Violation) bool
	debug       io.Writer
}

// A Result is how a command ended. srtexec.Report documents the fields that it shares.
type Result struct {
	Status     syscall.WaitStatus // valid if Err is nil
	Err        error
	Started    bool
	EndTime    time.Time
	Setup, Run time.Duration
	Violations []settings.Violation
	Dropped    int
	Killed     []string
	Usage      settings.Usage
	Footprint  settings.Footprint
	Journal    *Journal
}

// A Launch is what differs between the sandboxes of one Factory.
type Launch struct {
	Dir     string   // the base of relative rules
	Env     []string // holds the values of masked credentials
	Program string   // the executable of the only command; "" for an instance, which runs any number

	PassesFiles bool // that command is given a regular file
}

// SkipProbe keeps Factory.Check from running a sandbox of its own. It is for a program that starts
// its one command at once: if the host is blocked, that start fails with the same error.
var SkipProbe atomic.Bool

// The errors of a sandbox that ends before its commands do. srtexec documents them.
var (
	ErrClosed  = errors.New("the sandbox is closed")
	ErrStopped = errors.New("the sandbox was stopped")
)
