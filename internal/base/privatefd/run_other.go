//go:build !linux

package privatefd

import "io/fs"

// Run calls f. Only Linux gives a thread a descriptor table of its own.
func Run(f func() error) error { return f() }

func readCached(_ fs.FileInfo, _ int64, read func() ([]byte, error)) ([]byte, error) { return read() }
