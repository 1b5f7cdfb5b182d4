package main

import "golang.org/x/sys/unix"

// isStopped looks at a child without reaping it.
func isStopped(pid int) bool {
	const stopped = 4 // SSTOP in sys/proc.h
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && info.Proc.P_stat == stopped
}
