package guard

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/policy/protected"
)

// git on the host renames its own Lock to a Validated name unchecked. So a
// command may neither write that Lock, nor put another file in its place.

func (c *call) findLock(p *resolvedPath) (protected.GitEntry, bool) {
	if p.grant == "" || len(p.name) <= len(".lock") || protected.Fold(p.name[len(p.name)-len(".lock"):]) != ".lock" {
		return protected.GitEntry{}, false
	}
	entry, found := c.getGitEntry(p)
	return entry, found && entry.Class == git.Lock
}

// isForeignLock reports whether op on p could affect a Lock that the sandbox did not create. A stale Lock may be removed.
func (c *call) isForeignLock(p *resolvedPath, op protected.Op) bool {
	entry, isLock := c.findLock(p)
	if !isLock || !p.exists() {
		return false
	}
	var own unix.Stat_t
	if fd, isKnown := c.git.locks[p.path]; isKnown && unix.Fstat(fd, &own) == nil && isSameFile(own, p.stat) {
		return false
	}
	return op != protected.Remove || isGitRunningIn(entry.GetCommonDir(), entry.Dir) || !isUnchangedAndClosed(p)
}

// trackLock runs after each change. It holds a descriptor of each Lock that the sandbox creates, which prevents reuse of the
// inode number.
func (c *call) trackLock(p *resolvedPath) {
	entry, isLock := c.findLock(p)
	if !isLock {
		return
	}
	maps.DeleteFunc(c.git.locks, func(file string, fd int) bool {
		var stat unix.Stat_t
		isGone := file == p.path && !c.targetsInode || unix.Fstat(fd, &stat) != nil || stat.Nlink == 0
		if isGone {
			_ = unix.Close(fd)
		}
		return isGone
	})
	const maxLocks = 256
	if _, isKnown := c.git.locks[p.path]; isKnown || !p.isWritten || len(c.git.locks) == maxLocks {
		return
	}
	if fd, err := unix.Openat(p.dir, p.name, pathOnly|unix.O_NOFOLLOW, 0); err == nil {
		c.git.locks[p.path] = fd
	}
	if process := c.getGitProcess(); process != nil && entry.Name == "index.lock" {
		process.index = entry
	}
}

// isUnchangedAndClosed reports whether the file at p is still the one that was located, and nobody has it open for writing.
func isUnchangedAndClosed(p *resolvedPath) bool {
	fd, err := unix.Openat(p.dir, p.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	return takeLease(fd, unix.F_RDLCK) != unix.EAGAIN && unix.Fstat(fd, &stat) == nil && isSameFile(stat, p.stat) && stat.Ctim == p.stat.Ctim
}

// takeLease takes a lease whose break sends no signal.
func takeLease(fd, kind int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, kind)
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETOWN, 0) // Go ignores SIGIO anyway
	return err
}

// isGitRunningIn reports whether a git that can take locks is working in the repository at commonDir, or in the worktree of gitDir.
func isGitRunningIn(commonDir, gitDir string) bool {
	roots := []string{commonDir, protected.GetWorkTree(gitDir)}
	processes, _ := filepath.Glob("/proc/[0-9]*")
	isNear := func(process string) bool {
		pid, _ := strconv.Atoi(filepath.Base(process))
		subcommand, isGit := readSubcommand(pid)
		if !isGit || subcommand == "cat-file" || subcommand == "fsmonitor--daemon" { // editors keep these running
			return false
		}
		workDir, _ := os.Readlink(process + "/cwd") // the process may have ended
		return paths.IsWithinAny(workDir, roots)
	}
	// Root's processes can be inspected only with the capabilities that the guard's thread has dropped.
	found := make(chan bool)
	go func() { found <- slices.ContainsFunc(processes, isNear) }()
	return <-found
}
