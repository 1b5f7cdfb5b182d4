package agent

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"github.com/srtkit/srtkit/internal/reexec/wire"
)

const (
	pathOnly    = 0x200000 // O_PATH
	rlimitLocks = 10
	rssUnit     = 1024 // of Rusage.Maxrss
)

func prctl(option, arg uintptr) error {
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_PRCTL, option, arg, 0, 0, 0, 0); errno != 0 {
		return os.NewSyscallError("prctl", errno)
	}
	return nil
}

// protectAgent makes the agent non-dumpable, so that commands, which run as the same user, cannot access its
// memory or descriptors.
func protectAgent() error {
	// As a subreaper, the agent collects the resource usage of orphans.
	const setChildSubreaper = 36
	if err := prctl(setChildSubreaper, 1); err != nil {
		return err
	}
	// Root has every capability in srt's inner namespace, and CAP_SYS_PTRACE overrides non-dumpability. The call
	// fails only without CAP_SETPCAP.
	const capSysPtrace = 19
	_ = prctl(syscall.PR_CAPBSET_DROP, capSysPtrace)
	return prctl(syscall.PR_SET_DUMPABLE, 0)
}

// installFilter installs m.Filter on the main thread, which starts every command, and stores the descriptors
// that the guard needs in ready.
func installFilter(m *wire.Listen, ready *wire.Ready) (err error) {
	ready.Root, err = syscall.Open("/", pathOnly|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil || m.Filter == "" {
		return os.NewSyscallError("open /", err)
	}
	runtime.LockOSThread() // from now on, Go clones new threads from one that has no filter
	if m.Datagrams {
		if err := forbidSocketPaths(ready.Root); err != nil {
			return err
		}
	}
	const setModeFilter, instructionSize = 1, 8
	program := syscall.SockFprog{Len: uint16(len(m.Filter) / instructionSize), Filter: (*syscall.SockFilter)(unsafe.Pointer(unsafe.StringData(m.Filter)))}
	number := map[string]uintptr{"amd64": 317, "arm64": 277}[runtime.GOARCH] // the caller sends no filter elsewhere
	fd, _, errno := syscall.RawSyscall(number, setModeFilter, m.FilterFlags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	if m.FilterFlags != 0 {
		ready.Listener = int(fd)
		const pidfdOpen = 434
		fd, _, errno = syscall.RawSyscall(pidfdOpen, uintptr(os.Getpid()), 0, 0)
		ready.Agent = int(fd)
	}
	if errno != 0 {
		return os.NewSyscallError("pidfd_open", errno)
	}
	return nil
}

// forbidSocketPaths has Landlock keep this thread, and so every command, from reaching
// a socket of the host's by its path. The guard makes the connections that are allowed.
func forbidSocketPaths(root int) error {
	const (
		createRuleset, addRule, restrictSelf = 444, 445, 446
		refer, resolveUnix                   = 1 << 13, 1 << 16
		pathBeneath                          = 1
	)
	// Any ruleset forbids moving a file to another directory, unless it allows that.
	handled := uint64(refer | resolveUnix)
	ruleset, _, errno := syscall.RawSyscall(createRuleset, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	defer syscall.Close(int(ruleset))
	rule := [2]uint64{refer, uint64(root)}
	_, _, errno = syscall.RawSyscall6(addRule, ruleset, pathBeneath, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno == 0 {
		_, _, errno = syscall.RawSyscall(restrictSelf, ruleset, 0, 0)
	}
	if errno != 0 {
		return os.NewSyscallError("landlock", errno)
	}
	return nil
}

// isChildless means that no process of a command is left, since the agent adopts every orphan.
func isChildless() bool {
	_, err := syscall.Wait4(-1, nil, syscall.WNOHANG|syscall.WALL, nil)
	return err == syscall.ECHILD
}

// setCommandID sets RLIMIT_LOCKS to commandID, which the next child and its descendants inherit.
func setCommandID(commandID uint64) error {
	done := make(chan error)
	go func() { done <- syscall.Setrlimit(rlimitLocks, &syscall.Rlimit{Cur: commandID, Max: commandID}) }() // the filter forbids it here
	return os.NewSyscallError("setrlimit", <-done)
}

// killByCommandID kills every process whose hard RLIMIT_LOCKS is commandID. A process with SIGKILL pending
// cannot fork, so the loop ends when a pass over /proc finds no new process.
func killByCommandID(commandID uint64) {
	offset := getProcPID() - os.Getpid()
	killed := map[int]bool{os.Getpid(): true}
	for count := 0; count < len(killed); {
		count = len(killed)
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			pid -= offset
			if err == nil && pid > 0 && !killed[pid] && getCommandID(pid) == commandID {
				killed[pid] = true
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
			}
		}
	}
}

func getCommandID(pid int) uint64 {
	var limit syscall.Rlimit
	_, _, _ = syscall.RawSyscall6(syscall.SYS_PRLIMIT64, uintptr(pid), rlimitLocks, 0, uintptr(unsafe.Pointer(&limit)), 0, 0)
	return limit.Max
}

// killOrphans has nothing to do: the sandbox's PID namespace ends with the agent.
func killOrphans() {}
