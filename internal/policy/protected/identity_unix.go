//go:build unix

package protected

import "golang.org/x/sys/unix"

// A fileID tells files apart, whatever their names.
type fileID struct{ device, inode uint64 }

func getFileID(path string) (id fileID, exists bool) {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return fileID{}, false
	}
	return newFileID(stat), true
}

func newFileID(stat unix.Stat_t) fileID {
	return fileID{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev differs between systems
}

// ForgetInode drops the state of a removed file, whose inode number may be reused.
func (n *Names) ForgetInode(stat unix.Stat_t) {
	delete(n.createdIDs, newFileID(stat))
	delete(n.gitDirs, newFileID(stat))
}
