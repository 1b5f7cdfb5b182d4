package launcher

import (
	"strconv"
	"syscall"
)

const lastSignal = 31

// raiseSignal ends the process by sig. Only an exec removes the Go runtime's handlers.
func raiseSignal(sig syscall.Signal) {
	_ = syscall.Exec("/bin/sh", []string{"sh", "-c", "kill -" + strconv.Itoa(int(sig)) + " $$"}, nil)
}
