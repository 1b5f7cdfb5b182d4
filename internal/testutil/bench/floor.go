//go:build linux

package main

import (
	"os/exec"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/guard"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
)

// runUnderIdleListener is the child that runs a command with no sandbox, but under the guard's
// filter and a listener that lets each call go on unread. No guard can be quicker than that.
func runUnderIdleListener(line []string) {
	code := guard.FilterOptions{Write: true}.BuildFilter()
	filter := unix.SockFprog{Len: uint16(len(code) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(unsafe.StringData(code)))}
	panicOnError(testmode.RunFiltered(exec.Command(line[0], line[1:]...), &filter, func(listener int) {
		_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP) // as the guard does, where it can
		for {
			var notice [10]uint64 // it starts with the call's ID
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&notice)))
			reply := [3]uint64{notice[0], 0, unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE << 32}
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&reply)))
		}
	}))
}
