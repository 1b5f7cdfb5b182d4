// Package atomicfile replaces a file by rename, so that no reader sees partial content and a crash loses no
// data.
package atomicfile

import (
	"cmp"
	"os"
	"path/filepath"
)

// Write puts data at path. A file that was there passes on its mode and owner;
// a new one gets mode.
func Write(path string, data []byte, mode os.FileMode) error {
	tempFile, err := os.CreateTemp(filepath.Dir(path), ".srtkit-*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(tempFile.Name())
	_, err = tempFile.Write(data)
	if old, statErr := os.Stat(path); statErr == nil {
		mode = old.Mode()
		err = cmp.Or(err, copyOwner(tempFile, old))
	}
	if err := cmp.Or(err, tempFile.Chmod(mode), tempFile.Sync(), tempFile.Close()); err != nil {
		return err
	}
	return os.Rename(tempFile.Name(), path)
}
