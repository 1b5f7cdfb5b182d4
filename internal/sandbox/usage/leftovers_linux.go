package usage

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A command's remaining children get time to finish, which the reader of a process substitution needs.
const (
	idleTimeout  = 100 * time.Millisecond // since any of them was last seen working
	graceTimeout = 3 * time.Second        // in total
)

// A ProcessTable lists the processes of a sandbox's commands.
type ProcessTable struct {
	proc     string // the sandbox's /proc, through a descriptor
	agent    int    // the agent's PID there; those of commands are higher
	isShared bool   // proc shows the host's processes too
}

// NewProcessTable reads the /proc below root.
func NewProcessTable(root *os.File, agent int, isShared bool) *ProcessTable {
	return &ProcessTable{"/proc/self/fd/" + strconv.Itoa(int(root.Fd())) + "/proc/", agent, isShared}
}

func (t *ProcessTable) listProcesses() (ids []string) {
	getNamespace := func(id string) string {
		namespace, _ := os.Readlink(t.proc + id + "/ns/pid")
		return namespace
	}
	entries, _ := os.ReadDir(t.proc)
	for _, entry := range entries {
		id, _ := strconv.Atoi(entry.Name())
		if id > t.agent && (!t.isShared || getNamespace(entry.Name()) == getNamespace(strconv.Itoa(t.agent))) && t.getStates(entry.Name()) != "" {
			ids = append(ids, entry.Name())
		}
	}
	return ids
}

// getStates returns a letter for each live thread of a process, as in proc_pid_stat(5).
func (t *ProcessTable) getStates(id string) (states string) {
	threads, _ := os.ReadDir(t.proc + id + "/task")
	for _, thread := range threads {
		text, _ := os.ReadFile(t.proc + id + "/task/" + thread.Name() + "/stat") // it may have ended
		if fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:]); len(fields) > 0 && !bytes.ContainsAny(fields[0], "ZX") {
			states += string(fields[0])
		}
	}
	return states
}

// isActive reports whether process id is running, is blocked on output, or has unread input on a closed pipe.
func (t *ProcessTable) isActive(id string) bool {
	waitsIn, _ := os.ReadFile(t.proc + id + "/wchan")
	return strings.ContainsAny(t.getStates(id), "RDt") || bytes.Contains(waitsIn, []byte("pipe_write")) ||
		bytes.HasPrefix(waitsIn, []byte("seccomp")) || hasUnreadInput(t.proc+id+"/fd/0")
}

func hasUnreadInput(link string) bool {
	// Opening anything but a pipe could have side effects, and closing it would drop the caller's locks.
	pathFD, err := unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(pathFD)
	var fs unix.Statfs_t
	if unix.Fstatfs(pathFD, &fs) != nil || fs.Type != unix.PIPEFS_MAGIC {
		return false
	}
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(pathFD), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	_, _ = unix.Poll(polled, 0) // it does not wait
	return polled[0].Revents == unix.POLLIN|unix.POLLHUP
}

// WaitForLeftovers returns once no process is left, all have been idle for idleTimeout, graceTimeout has
// passed, or canceled reports true. It returns the command lines of the remaining processes.
func (t *ProcessTable) WaitForLeftovers(canceled func() bool) (remaining []string) {
	const pollInterval, maxListed, maxLength = 2 * time.Millisecond, 100, 200
	startTime, ids := time.Now(), t.listProcesses()
	// A listing can miss a process that forks and exits meanwhile, so it takes two to show that none is left.
	for active := startTime; time.Since(active) < idleTimeout && time.Since(startTime) < graceTimeout && !canceled(); time.Sleep(pollInterval) {
		previous := ids
		ids = t.listProcesses()
		if previous == nil && ids == nil {
			return nil
		}
		if !slices.Equal(previous, ids) || slices.ContainsFunc(ids, t.isActive) {
			active = time.Now()
		}
	}
	for _, id := range ids[:min(len(ids), maxListed)] {
		line, _ := os.ReadFile(t.proc + id + "/cmdline")
		if len(line) > 0 {
			remaining = append(remaining, strings.TrimSpace(strings.ReplaceAll(string(line[:min(len(line), maxLength)]), "\x00", " ")))
		}
	}
	return remaining
}
