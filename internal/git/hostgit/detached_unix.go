//go:build unix

package hostgit

import "syscall"

// NewDetachedAttr keeps a process out of reach of signals to the caller's group, so
// that Ctrl-C never leaves a merge half done.
func NewDetachedAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
