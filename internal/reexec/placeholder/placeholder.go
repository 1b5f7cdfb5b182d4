// Package placeholder owns the mount points that protect paths which do not
// exist yet. Removing one lifts the protection in every sandbox that uses it,
// so sandboxes of all processes share them under locks.
//
// A placeholder is identified by its mode, which is set atomically at creation. So one left by a crash is
// recognised, and a user's file never is. Most are socket inodes, because git neither lists nor adds those.
package placeholder

import (
	"io"
	"io/fs"
	"os"
)

const (
	socketMode = fs.ModeSticky | fs.ModeSocket
	fileMode   = fs.ModeSticky | 0o400
	dirMode    = fs.ModeSticky | fs.ModeDir | 0o700
)

// Is reports whether path is a placeholder.
func Is(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && matchesPlaceholder(path, info)
}

// IsOccupied reports whether something other than a placeholder is at path.
func IsOccupied(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && !matchesPlaceholder(path, info)
}

func matchesPlaceholder(path string, info fs.FileInfo) bool {
	switch info.Mode() &^ fs.ModeSetgid {
	case socketMode:
		return true
	case fileMode:
		return info.Size() == 0
	case dirMode:
		dir, err := os.Open(path)
		if err != nil {
			return os.IsNotExist(err) // it was removed a moment ago, so it was empty
		}
		defer dir.Close()
		_, err = dir.Readdirnames(1)
		return err == io.EOF || os.IsNotExist(err)
	}
	return false
}
