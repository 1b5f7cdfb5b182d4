package command

import (
	"bytes"
	"os"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/srt/worker"
)

// exceedsArgMax leaves the check to execve.
func exceedsArgMax([]string) bool { return false }

// hasNetworkNamespace is false because Seatbelt only filters the host's network.
const hasNetworkNamespace = false

// makeSocketDir returns a directory that no sandbox can reach, and that the
// cleanup process removes however this process exits.
func makeSocketDir() (dir string, release func(), err error) {
	run, err := worker.AcquireRunDir()
	if err != nil {
		return "", nil, err
	}
	dir, err = run.MakeSubdir()
	if err != nil {
		run.Release()
		return "", nil, err
	}
	return dir, func() {
		_ = os.RemoveAll(dir) // else the cleanup process will
		run.Release()
	}, nil
}

// hasExited checks a child without reaping it.
func hasExited(pid int) bool {
	const zombie = 5
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err != nil || info.Proc.P_stat == zombie
}

// copyDescriptors is not supported on macOS.
func copyDescriptors(int, []int) map[int]int { return nil }

// isExecutableFormat reports whether a file that starts with header is not plain text.
func isExecutableFormat(header []byte) bool { return bytes.IndexByte(header, 0) >= 0 }

// checkNamespaces has no namespaces to compare.
func checkNamespaces(int) error { return nil }
