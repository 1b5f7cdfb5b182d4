//go:build !unix

package hostgit

import "syscall"

// NewDetachedAttr has nothing to do on a system that cannot sandbox.
func NewDetachedAttr() *syscall.SysProcAttr { return nil }
