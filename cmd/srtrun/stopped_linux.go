package main

import "golang.org/x/sys/unix"

// isStopped looks at a child without reaping it.
func isStopped(pid int) bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WNOHANG, nil) == nil && info.Signo != 0
}
