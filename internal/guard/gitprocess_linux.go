package guard

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/policy/protected"
)

// A gitProcess is a running git in the sandbox. Any program can impersonate git, so it gets no additional permission.
type gitProcess struct {
	pid, pidfd  int
	subcommand  string
	parent      *gitProcess        // if a git has started it directly
	transaction *transaction       // nil if neither it nor a parent has a transactional subcommand
	index       protected.GitEntry // the index.lock that it created last
}

const maxAncestors = 64

// readSubcommand returns the subcommand of the process pid, if that is a git.
func readSubcommand(pid int) (subcommand string, isGit bool) {
	dir := "/proc/" + strconv.Itoa(pid)
	if program, _ := os.Readlink(dir + "/exe"); !git.IsExecutable(program) {
		return "", false
	}
	line, _ := os.ReadFile(dir + "/cmdline") // a process that has ended has none
	return git.GetSubcommand(strings.Split(string(line), "\x00")), true
}

func readParentID(pid int) int {
	parent, _ := strconv.Atoi(readStatus(pid)["PPid"]) // 0 ends a search
	return parent
}

// getGitProcess returns the git that made the call, or nil.
func (c *call) getGitProcess() *gitProcess {
	if !c.isProcessKnown {
		c.isProcessKnown = true
		if program, _ := c.readProcLink("exe"); git.IsExecutable(program) {
			pid, _ := c.readStatusField("Tgid", 10) // there is no process 0
			c.process = c.findProcess(pid, c.getCommandID, maxAncestors)
		}
	}
	return c.process
}

func (g *Guard) findProcess(pid int, getCommandID func() CommandID, depth int) *gitProcess {
	if known := g.git.processes[pid]; known != nil || depth == 0 {
		return known
	}
	subcommand, isGit := readSubcommand(pid)
	if !isGit {
		return nil
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil
	}
	process := &gitProcess{pid: pid, pidfd: pidfd, subcommand: subcommand, parent: g.findProcess(readParentID(pid), getCommandID, depth-1)}
	if process.parent != nil {
		process.transaction = process.parent.transaction
	}
	if process.transaction == nil && git.IsTransactional(subcommand) {
		process.transaction = g.newTransaction(process, getCommandID())
	}
	g.git.processes[pid] = process
	return process
}

// findEnclosing returns the transaction of the nearest git above pid, as for a hook or an editor.
func (g *Guard) findEnclosing(pid int) *transaction {
	for depth := 0; depth < maxAncestors && pid > 1 && len(g.git.processes) > 0; depth++ {
		pid = readParentID(pid)
		if process := g.git.processes[pid]; process != nil && process.transaction.isActive() {
			return process.transaction
		}
	}
	return nil
}

func (g *Guard) pollProcesses() {
	for _, process := range g.git.processes {
		if count, _ := unix.Poll([]unix.PollFd{{Fd: int32(process.pidfd), Events: unix.POLLIN}}, 0); count > 0 {
			g.removeProcess(process)
		}
	}
}

// removeProcess ends the transaction that process began.
func (g *Guard) removeProcess(process *gitProcess) {
	if t := process.transaction; t != nil && t.root == process {
		g.endTransaction(t)
	}
	delete(g.git.processes, process.pid)
	_ = unix.Close(process.pidfd)
	process.pidfd = -1
}
