package sandbox

import "github.com/srtkit/srtkit/internal/guard"

// CheckGuardSupport returns why this host must protect paths by mounts, or nil if the guard can run.
func CheckGuardSupport() error { return guard.GetSupport().Write }

// CheckMonitorSupport returns why a sandbox's system calls cannot be observed, or nil if they can.
func CheckMonitorSupport() error { return guard.GetSupport().Watch }
