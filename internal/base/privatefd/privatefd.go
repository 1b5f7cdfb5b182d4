// Package privatefd opens users' files without disturbing the process's locks.
//
// Closing any descriptor of a file drops every POSIX lock that the process holds
// on it, such as SQLite's. Linux identifies a lock's owner by its descriptor
// table, so a thread with a table of its own can open and close the file safely.
package privatefd

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

// ReadFile is os.ReadFile within Run.
func ReadFile(path string) (data []byte, err error) {
	err = Run(func() error {
		data, err = os.ReadFile(path)
		return err
	})
	return data, err
}

// ReadRegular returns up to limit bytes of the regular file at path. It never waits for a FIFO or a lease.
func ReadRegular(path string, limit int64) (data []byte, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("read %s: not a regular file", path)
	}
	return readCached(info, limit, func() ([]byte, error) { return readUpTo(path, limit) })
}

func readUpTo(path string, limit int64) (data []byte, err error) {
	err = Run(func() error {
		file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		_ = file.SetReadDeadline(time.Unix(1, 0)) // it applies only if a FIFO has just replaced the file
		data, err = io.ReadAll(io.LimitReader(file, limit))
		return err
	})
	return data, err
}
