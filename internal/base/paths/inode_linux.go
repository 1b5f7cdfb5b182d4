package paths

import "golang.org/x/sys/unix"

// An InodeID identifies an inode. The birth time distinguishes it from a later inode with the same number.
type InodeID struct {
	major, minor uint32
	number       uint64
	birth        unix.StatxTimestamp
}

// GetInodeID does not follow a symbolic link at path. A missing file has the zero ID.
func GetInodeID(path string) (id InodeID, exists bool) {
	var s unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &s)
	return InodeID{s.Dev_major, s.Dev_minor, s.Ino, s.Btime}, err != unix.ENOENT && err != unix.ENOTDIR
}
