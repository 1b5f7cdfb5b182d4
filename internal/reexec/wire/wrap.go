//go:build linux || darwin

package wire

import (
	"os"
	"syscall"
)

// Closing any descriptor of a file drops the process's POSIX locks on it, so the caller must never receive
// one. A file passes through the caller wrapped: as a socket whose receive queue holds its descriptor.

// WrapFiles replaces each file in files that can be locked by a socket that holds
// it, and returns their numbers. The caller closes the sockets, and the descriptors that they replace.
func WrapFiles(files map[int]int) (wrapped []int, err error) {
	for number, fd := range files {
		var stat syscall.Stat_t
		_ = syscall.Fstat(fd, &stat) // a bad descriptor shows when it is sent
		if kind := stat.Mode & syscall.S_IFMT; kind != syscall.S_IFREG && kind != syscall.S_IFBLK {
			continue
		}
		pair, err := NewSocketPair()
		if err != nil {
			return wrapped, err
		}
		files[number], wrapped = pair[0], append(wrapped, number)
		err = syscall.Sendmsg(pair[1], []byte{0}, syscall.UnixRights(fd), nil, 0)
		_ = syscall.Close(pair[1])
		if err != nil {
			return wrapped, os.NewSyscallError("sendmsg", err)
		}
	}
	return wrapped, nil
}

// UnwrapFiles undoes WrapFiles, and closes the sockets.
func UnwrapFiles(files map[int]int, wrapped []int) error {
	for _, number := range wrapped {
		socket, found := files[number]
		if !found {
			continue
		}
		var fds []int
		if _, err := receiveWithRights(socket, make([]byte, 1), make([]byte, syscall.CmsgSpace(4)), &fds); err != nil {
			return os.NewSyscallError("recvmsg", err)
		}
		if len(fds) != 1 {
			return os.NewSyscallError("recvmsg", syscall.EMFILE)
		}
		files[number] = fds[0]
		_ = syscall.Close(socket)
	}
	return nil
}
