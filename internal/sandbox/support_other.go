//go:build !linux

package sandbox

import "errors"

// CheckGuardSupport returns why the guard cannot run.
func CheckGuardSupport() error { return errors.New("the guard is for Linux") }

// CheckMonitorSupport returns why a sandbox's system calls cannot be observed.
func CheckMonitorSupport() error { return CheckGuardSupport() }
