package rundir

import (
	"io/fs"
	"os"
)

// RemoveAll removes a tree in which a command may have taken away permissions.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		_ = os.Chmod(path, 0o700)
	}
	if root, err := os.OpenRoot(path); err == nil {
		restorePermissions(root)
	}
	return os.RemoveAll(path)
}

func restorePermissions(root *os.Root) {
	defer root.Close()
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() && root.Chmod(entry.Name(), 0o700) == nil {
			if sub, err := root.OpenRoot(entry.Name()); err == nil {
				restorePermissions(sub)
			}
		}
	}
}
