//go:build unix

package preset

import (
	"fmt"

	"golang.org/x/sys/unix"
)

func canWrite(dir string) bool { return unix.Access(dir, unix.W_OK) == nil }

// getFileIdentity returns a file's ctime and inode number, as git's index
// stores them. It is "" for a file with several hard links.
func getFileIdentity(path string) string {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil || stat.Nlink != 1 {
		return ""
	}
	return fmt.Sprint(uint32(stat.Ctim.Sec), uint32(stat.Ino))
}
