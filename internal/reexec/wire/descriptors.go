//go:build linux || darwin

package wire

import (
	"os"
	"strconv"
	"syscall"
)

// CloseAll closes each of fds.
func CloseAll(fds []int) {
	for _, fd := range fds {
		_ = syscall.Close(fd)
	}
}

// CloseDescriptors closes the descriptors in m.
func CloseDescriptors(m Message) {
	_, fds := encodeMessage(m)
	CloseAll(fds)
}

// IsInheritable reports whether fd is open and would survive an exec.
func IsInheritable(fd int) bool {
	flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETFD, 0)
	return errno == 0 && flags&syscall.FD_CLOEXEC == 0
}

// ListInherited returns the descriptors that this process was started with.
func ListInherited() ([]int, error) {
	dir, err := syscall.Open(fdDir, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: fdDir, Err: err}
	}
	file := os.NewFile(uintptr(dir), fdDir)
	defer file.Close()
	names, err := file.Readdirnames(-1)
	var fds []int
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil && IsInheritable(fd) {
			fds = append(fds, fd)
		}
	}
	return fds, err
}

// NewSocket makes a stream socket that no child inherits.
func NewSocket(family int) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	return fd, os.NewSyscallError("socket", err)
}

// NewSocketPair makes two connected sockets that no child inherits.
func NewSocketPair() ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	return fds, os.NewSyscallError("socketpair", err)
}

// Sockaddr returns a in the form that system calls take.
func (a Address) Sockaddr() (family int, addr syscall.Sockaddr) {
	if len(a.IP) == 4 {
		return syscall.AF_INET, &syscall.SockaddrInet4{Addr: [4]byte([]byte(a.IP)), Port: a.Port}
	}
	return syscall.AF_INET6, &syscall.SockaddrInet6{Addr: [16]byte([]byte(a.IP)), Port: a.Port}
}
