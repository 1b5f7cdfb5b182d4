//go:build linux || darwin

package tty

import (
	"syscall"
	"unsafe"
)

// Ioctl makes a request of the device at fd.
func Ioctl(fd int, request uintptr, arg unsafe.Pointer) error {
	if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(fd), request, uintptr(arg)); errno != 0 {
		return errno
	}
	return nil
}

// GetModes returns the modes of the terminal at fd, or nil if it is not one.
func GetModes(fd int) *syscall.Termios {
	var modes syscall.Termios
	if Ioctl(fd, getModes, unsafe.Pointer(&modes)) != nil {
		return nil
	}
	return &modes
}

// SetModes sets the modes of the terminal at fd.
func SetModes(fd int, modes *syscall.Termios) error {
	return Ioctl(fd, setModes, unsafe.Pointer(modes))
}

// IsTerminal reports whether fd is a terminal.
func IsTerminal(fd int) bool { return GetModes(fd) != nil }

// IsInBackground reports whether fd is the controlling terminal, and belongs to
// another process group for now.
func IsInBackground(fd int) bool {
	var group int32
	return Ioctl(fd, syscall.TIOCGPGRP, unsafe.Pointer(&group)) == nil && int(group) != syscall.Getpgrp()
}

// CopySize gives one terminal the size of another, and reports whether that changed it.
func CopySize(to, from int) bool {
	var was, size [4]uint16
	return Ioctl(from, syscall.TIOCGWINSZ, unsafe.Pointer(&size)) == nil &&
		Ioctl(to, syscall.TIOCGWINSZ, unsafe.Pointer(&was)) == nil && was != size &&
		Ioctl(to, syscall.TIOCSWINSZ, unsafe.Pointer(&size)) == nil
}

// Open makes a pty.
func Open() (master, slave int, err error) {
	const flags = syscall.O_RDWR | syscall.O_NOCTTY | syscall.O_CLOEXEC
	master, err = syscall.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return -1, -1, err
	}
	name, err := unlockSlave(master)
	if err == nil {
		slave, err = syscall.Open(name, flags, 0)
	}
	if err != nil {
		_ = syscall.Close(master)
		return -1, -1, err
	}
	return master, slave, nil
}
