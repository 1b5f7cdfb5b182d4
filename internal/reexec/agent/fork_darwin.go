package agent

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/reexec/wire"
)

const rssUnit = 1 // of Rusage.Maxrss

// isConfined says that Seatbelt keeps the agent's signals within its sandbox.
var isConfined bool

// protectAgent relies on the Seatbelt profile to protect the agent's task port. It sets isConfined by sending
// the caller SIGURG, which must fail with EPERM for killOrphans to be safe.
func protectAgent() error {
	parent := os.Getppid()
	isConfined = parent != 1 && syscall.Kill(parent, syscall.SIGURG) == syscall.EPERM
	return nil
}

// killOrphans kills the processes that have left their command's process group. macOS cannot list a sandbox's
// processes, but Seatbelt lets the agent signal no others.
func killOrphans() {
	const zombie, maxRounds = 5, 100
	self, err := unix.SysctlKinfoProc("kern.proc.pid", os.Getpid())
	if err != nil || !isConfined {
		return
	}
	for range maxRounds { // a process may fork between the listing and the kill
		all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
		killed := false
		for _, p := range all {
			isYounger := p.Proc.P_starttime.Nano() > self.Proc.P_starttime.Nano()
			if isYounger && p.Proc.P_stat != zombie && syscall.Kill(int(p.Proc.P_pid), syscall.SIGKILL) == nil {
				killed = true
			}
		}
		if !killed {
			return
		}
	}
}

// A sandbox on macOS has no mounts, seccomp filter or command IDs.
func installFilter(*wire.Listen, *wire.Ready) error { return nil }
func isChildless() bool                             { return false }
func setCommandID(uint64) error                     { return nil }
func killByCommandID(uint64)                        {}
