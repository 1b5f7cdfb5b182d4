package preset

import (
	"os"

	"golang.org/x/sys/unix"
)

// getParentName returns the name of the program that started this process.
func getParentName() string {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", os.Getppid())
	if err != nil {
		return ""
	}
	return unix.ByteSliceToString(info.Proc.P_comm[:])
}
