package tty

import (
	"errors"
	"slices"
	"syscall"
	"unsafe"
)

const getModes, setModes = syscall.TIOCGETA, syscall.TIOCSETA

// unlockSlave unlocks the slave of the pty master, and returns its path.
func unlockSlave(master int) (string, error) {
	var name [129]byte
	err := errors.Join(
		Ioctl(master, syscall.TIOCPTYGRANT, nil),
		Ioctl(master, syscall.TIOCPTYUNLK, nil),
		Ioctl(master, syscall.TIOCPTYGNAME, unsafe.Pointer(&name)),
	)
	return string(name[:slices.Index(name[:], 0)]), err
}
