//go:build linux || darwin

package main

import (
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// takeDescriptors returns, as exec.Cmd.ExtraFiles, the descriptors above 2 that
// the command is to get. It keeps all of them from srtrun's helper processes,
// which would hold a pipe open. Those that lead to ownFiles are srtrun's alone.
func takeDescriptors(ownFiles []string) ([]*os.File, error) {
	const first = 3
	inherited, err := wire.ListInherited()
	var files []*os.File
	for _, fd := range inherited {
		if fd < first {
			continue
		}
		syscall.CloseOnExec(fd)
		if !isStream(fd) || slices.ContainsFunc(ownFiles, func(path string) bool { return isSameFile(fd, path) }) {
			continue
		}
		for len(files) <= fd-first {
			files = append(files, nil)
		}
		files[fd-first] = os.NewFile(uintptr(fd), "/dev/fd/"+strconv.Itoa(fd))
	}
	return files, err
}

// isStream reports whether fd only carries data. Parents leak descriptors, and a
// directory, a terminal or a connection to a service is seldom meant for the command.
func isStream(fd int) bool {
	var info unix.Stat_t
	if unix.Fstat(fd, &info) != nil {
		return false
	}
	switch info.Mode & unix.S_IFMT {
	case unix.S_IFIFO, unix.S_IFREG:
		return true
	case unix.S_IFSOCK: // ksh and Node make their pipes with socketpair
		return isUnnamed(unix.Getsockname(fd)) && isUnnamed(unix.Getpeername(fd))
	}
	return isSameFile(fd, os.DevNull)
}

func isUnnamed(address unix.Sockaddr, err error) bool {
	local, ok := address.(*unix.SockaddrUnix)
	return err == nil && ok && (local.Name == "" || local.Name == "@")
}

func isSameFile(fd int, path string) bool {
	var open, named unix.Stat_t
	return unix.Fstat(fd, &open) == nil && unix.Stat(path, &named) == nil && open.Dev == named.Dev && open.Ino == named.Ino
}
