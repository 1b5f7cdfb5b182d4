package command

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// exceedsArgMax reports whether execve would reject these arguments and variables.
func exceedsArgMax(all []string) bool {
	const pointerSize, minLimit, maxLimit = 8, 128 << 10, 6 << 20
	var total uint64
	for _, s := range all {
		if len(s) >= 32*os.Getpagesize() {
			return true
		}
		total += uint64(len(s)) + 1 + pointerSize
	}
	if total <= minLimit {
		return false
	}
	var stack syscall.Rlimit
	return syscall.Getrlimit(syscall.RLIMIT_STACK, &stack) == nil && total > min(stack.Cur/4, maxLimit)
}

// hasNetworkNamespace says that a sandbox's loopback is not the host's.
const hasNetworkNamespace = true

// makeSocketDir returns no directory, since the broker's socket is abstract.
func makeSocketDir() (dir string, release func(), err error) { return "", func() {}, nil }

// hasExited checks a child without reaping it.
func hasExited(pid int) bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return err == unix.ECHILD || info.Signo != 0
}

// copyDescriptors duplicates those of the numbered descriptors of process pid that pidfd_getfd permits.
func copyDescriptors(pid int, numbers []int) map[int]int {
	files := map[int]int{}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return files
	}
	defer unix.Close(pidfd)
	for _, number := range numbers {
		if fd, err := unix.PidfdGetfd(pidfd, number, 0); err == nil {
			files[number] = fd
		}
	}
	return files
}

// isExecutableFormat reports whether the kernel may be able to execute a file that starts with header.
func isExecutableFormat(header []byte) bool {
	if bytes.HasPrefix(header, []byte("\x7fELF")) {
		return true
	}
	// Other formats need a binfmt_misc handler, and none accepts plain text.
	handlers, _ := os.ReadDir("/proc/sys/fs/binfmt_misc")
	return len(handlers) > 2 && bytes.IndexByte(header, 0) >= 0
}

// checkNamespaces rejects a launcher whose root, cgroup or namespaces differ from the
// caller's. The command is not its child, and would not inherit them.
func checkNamespaces(pid int) error {
	for _, name := range []string{"root", "cgroup", "ns/user", "ns/mnt", "ns/pid", "ns/uts", "ns/ipc"} {
		if readProcEntry("self", name) != readProcEntry(strconv.Itoa(pid), name) {
			return fmt.Errorf("the command's SysProcAttr changes its %s, which cannot apply to a sandboxed command", name)
		}
	}
	return nil
}

func readProcEntry(process, name string) string {
	path := "/proc/" + process + "/" + name
	if link, err := os.Readlink(path); err == nil {
		return link
	}
	content, _ := os.ReadFile(path)
	return string(content)
}
