package nofollow

import (
	"cmp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Open returns an O_PATH descriptor of path below the directory root, or below "/" if root is AT_FDCWD. path
// is absolute and clean, and may exceed PATH_MAX. Open fails with ELOOP if it would follow a symbolic link.
func Open(root int, path string, flags uint64) (int, error) {
	return OpenFile(root, path, unix.O_PATH|flags)
}

// OpenFile is Open with the access mode in flags.
func OpenFile(root int, path string, flags uint64) (int, error) {
	if len(path) >= unix.PathMax {
		split := strings.LastIndexByte(path[:unix.PathMax-1], '/')
		if split <= 0 {
			return -1, unix.ENAMETOOLONG
		}
		ancestor, err := Open(root, path[:split], unix.O_DIRECTORY)
		if err != nil {
			return -1, err
		}
		defer unix.Close(ancestor)
		return OpenFile(ancestor, path[split:], flags)
	}
	how := unix.OpenHow{Flags: unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if root != unix.AT_FDCWD {
		path, how.Resolve = cmp.Or(path[1:], "."), how.Resolve|unix.RESOLVE_BENEATH
	}
	return unix.Openat2(root, path, &how)
}

// GetFDPath returns a path that resolves to the inode of fd. It is valid on a thread with a private descriptor table too.
func GetFDPath(fd int) string { return "/proc/thread-self/fd/" + strconv.Itoa(fd) }
