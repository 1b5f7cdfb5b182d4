package tty

import (
	"strconv"
	"syscall"
	"unsafe"
)

const getModes, setModes = syscall.TCGETS, syscall.TCSETS

// unlockSlave readies the slave of a pty, and returns its name.
func unlockSlave(master int) (string, error) {
	var n int32
	if err := Ioctl(master, syscall.TIOCSPTLCK, unsafe.Pointer(&n)); err != nil {
		return "", err
	}
	err := Ioctl(master, syscall.TIOCGPTN, unsafe.Pointer(&n))
	return "/dev/pts/" + strconv.Itoa(int(n)), err
}
