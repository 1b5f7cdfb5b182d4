//go:build linux || darwin

package command

import (
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/reexec/tty"
)

// copyTerminalModes gives the pty at slave the modes and size of the caller's terminal at outer, which is the standard
// descriptors in numbers. release closes the terminal, after restoring its modes if restore is set.
func copyTerminalModes(slave, outer int, numbers []int) (release func(restore bool)) {
	saved := tty.GetModes(outer)
	if saved == nil {
		return func(bool) {} // it has just hung up
	}
	modes := *saved
	// Exactly one of the two must turn \n into \r\n. See the launcher's takeInput.
	if !slices.Contains(numbers, 0) || !slices.Contains(numbers, 1) {
		modes.Oflag &^= syscall.OPOST
	}
	_ = tty.SetModes(slave, &modes) // the default modes are usable
	tty.CopySize(slave, outer)

	duplicate, err := unix.FcntlInt(uintptr(outer), unix.F_DUPFD_CLOEXEC, 0)
	// In the background, the modes are those of a shell at its prompt.
	wasForeground := numbers[0] == 0 && !tty.IsInBackground(outer)
	var once sync.Once
	return func(restore bool) {
		once.Do(func() {
			if err != nil {
				return
			}
			if restore && wasForeground && !tty.IsInBackground(duplicate) {
				_ = tty.SetModes(duplicate, saved)
			}
			_ = syscall.Close(duplicate)
		})
	}
}
