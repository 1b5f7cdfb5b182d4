// Package filelock lets a test take a POSIX lock, and check that it still holds it.
package filelock

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A Lock is a process-associated read lock on a whole file.
type Lock struct {
	t    testing.TB
	file *os.File
}

// Acquire locks the file at path until the test ends.
func Acquire(t testing.TB, path string) Lock {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	require.NoError(t, unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK}))
	return Lock{t, file}
}

// IsHeld asks as an open file description, which conflicts with the process's own locks.
func (l Lock) IsHeld() bool {
	l.t.Helper()
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	require.NoError(l.t, unix.FcntlFlock(l.file.Fd(), unix.F_OFD_GETLK, &probe))
	return probe.Type != unix.F_UNLCK
}
