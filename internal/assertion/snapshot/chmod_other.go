//go:build !linux

package snapshot

import (
	"io/fs"
	"os"
)

func changeMode(root *os.Root, path string, mode fs.FileMode) error { return root.Chmod(path, mode) }
