package proxyfd

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// A passedFile is a descriptor that the caller passed to a command.
type passedFile struct {
	number int // in the command
	fd     int // in this process, until Replace returns
	flags  int
	stat   unix.Stat_t
	path   string // set only if the file may need a proxy
}

func inspectDescriptor(number, fd int) (g passedFile, err error) {
	g = passedFile{number: number, fd: fd}
	g.flags, err = unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err == nil {
		err = unix.Fstat(fd, &g.stat)
	}
	if err == nil && !g.isHarmless() {
		g.path, _ = os.Readlink(getFDPath(fd)) // without a path it counts as hidden
	}
	return g, os.NewSyscallError("fstat", err)
}

func getFDPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func (g passedFile) String() string {
	if g.number < 3 {
		return fmt.Sprintf("%s (%s)", g.path, []string{"stdin", "stdout", "stderr"}[g.number])
	}
	return fmt.Sprintf("%s (descriptor %d)", g.path, g.number)
}

func (g passedFile) hasType(kind uint32) bool { return g.stat.Mode&unix.S_IFMT == kind }
func (g passedFile) isWritable() bool         { return g.flags&unix.O_ACCMODE != unix.O_RDONLY }
func (g passedFile) isAppend() bool           { return g.flags&unix.O_APPEND != 0 }

// isOutput reports whether the command is only meant to write. os.Create opens
// for reading too, so the mode alone does not tell.
func (g passedFile) isOutput() bool {
	byUse := g.number == 1 || g.number == 2 || g.number > 2 && g.isAppend()
	return g.flags&unix.O_ACCMODE == unix.O_WRONLY || g.isWritable() && byUse
}

// IsHarmless reports whether a command can be given a descriptor as it is.
func IsHarmless(fd int) bool {
	g, err := inspectDescriptor(0, fd)
	return err == nil && g.isHarmless()
}

// hasBothEnds reports whether g is a pipe whose other end is also in all, as with make's jobserver. Reopening it then grants
// nothing, and a proxy would consume tokens that are meant for other processes.
func (g passedFile) hasBothEnds(all []passedFile) bool {
	has := func(mode int) bool {
		return slices.ContainsFunc(all, func(other passedFile) bool { return g.isSameInode(other.stat) && other.flags&unix.O_ACCMODE != mode })
	}
	return g.hasType(unix.S_IFIFO) && g.isOnFilesystem(unix.PIPEFS_MAGIC) && has(unix.O_RDONLY) && has(unix.O_WRONLY)
}

// isHarmless reports whether the descriptor leads to no file of the host's.
func (g passedFile) isHarmless() bool {
	if g.flags&unix.O_PATH != 0 {
		return false
	}
	switch g.stat.Mode & unix.S_IFMT {
	case 0, unix.S_IFSOCK: // the first is an eventfd or the like
		return true
	case unix.S_IFCHR:
		// Every sandbox has null, zero, full, random and urandom.
		return unix.Major(g.stat.Rdev) == 1 && slices.Contains([]uint32{3, 5, 7, 8, 9}, unix.Minor(g.stat.Rdev))
	case unix.S_IFREG:
		// A file without a name holds nothing but its content, such as shared memory.
		unnamed := g.stat.Nlink == 0 && g.flags&unix.O_ACCMODE == unix.O_RDWR && !g.isAppend()
		return unnamed || g.isOnFilesystem(unix.ANON_INODE_FS_MAGIC)
	}
	return false
}

func (g passedFile) isOnFilesystem(magic int64) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(g.fd, &fs) == nil && int64(fs.Type) == magic //nolint:unconvert // its type depends on the architecture
}

func (g passedFile) isSameInode(other unix.Stat_t) bool {
	return g.stat.Dev == other.Dev && g.stat.Ino == other.Ino
}

// duplicateFile returns a duplicate of the descriptor that outlives Replace.
func (g passedFile) duplicateFile() (*os.File, error) { return duplicateFD(g.fd, g.path) }

func duplicateFD(fd int, name string) (*os.File, error) {
	kept, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return os.NewFile(uintptr(kept), name), nil
}

// findInSandbox returns an O_PATH descriptor of the file as a command would find it by its
// path. It returns -1 if that path leads elsewhere, or nowhere.
func (g passedFile) findInSandbox(sandbox Sandbox) int {
	// O_PATH opens nothing, so a FIFO that a command put there cannot block this.
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS}
	found, err := unix.Openat2(sandbox.Root, g.path, how)
	if err != nil {
		return -1
	}
	var stat unix.Stat_t
	if unix.Fstat(found, &stat) != nil || !g.isSameInode(stat) {
		_ = unix.Close(found)
		return -1
	}
	return found
}

// reopenInSandbox opens the file on the sandbox's own mount, which therefore grants nothing new. It returns nil if it cannot.
func (g passedFile) reopenInSandbox(sandbox Sandbox, flags int) *os.File {
	found := g.findInSandbox(sandbox)
	if found < 0 {
		return nil
	}
	defer unix.Close(found)
	file, _ := reopenFD(found, flags)
	return file
}

// reopenFIFO is reopenIn without waiting for the other end. It also returns nil once the
// last writer has gone, since poll would then not tell a new reader of the input's end.
func (g passedFile) reopenFIFO(sandbox Sandbox) *os.File {
	found := g.findInSandbox(sandbox)
	if found < 0 {
		return nil
	}
	defer unix.Close(found)
	fd, err := unix.Open(getFDPath(found), g.flags&unix.O_ACCMODE|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	if getEvents(g.fd, 0)&unix.POLLHUP != 0 {
		_ = unix.Close(fd)
		return nil
	}
	_ = unix.SetNonblock(fd, g.flags&unix.O_NONBLOCK != 0) // it is new, so this cannot fail
	return os.NewFile(uintptr(fd), "proxy descriptor")
}

// isGranted reports whether commands may write the file by its path anyway.
func (g passedFile) isGranted(sandbox Sandbox) bool {
	if sandbox.Guard != nil && sandbox.Guard.IsGranted(g.path, g.stat) {
		return true
	}
	found := g.findInSandbox(sandbox)
	if found < 0 {
		return false
	}
	defer unix.Close(found)
	var mount unix.Statfs_t
	return unix.Fstatfs(found, &mount) == nil && mount.Flags&unix.ST_RDONLY == 0
}

// reopenFD is not os.OpenFile, which would make a FIFO non-blocking.
func reopenFD(fd, flags int) (*os.File, error) {
	opened, err := unix.Open(getFDPath(fd), flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	return os.NewFile(uintptr(opened), "proxy descriptor"), nil
}
