package journal

import (
	"cmp"
	"io"
	"os"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A backupStore is the directory of one journal's backups.
type backupStore struct {
	dir       string
	isCreated bool
	size      int64
	isLimited bool // MaxFileSize and MaxRunSize apply

	// usesDescriptors lets an O_PATH descriptor replace a hard link. That is for a journal that ends with its process.
	usesDescriptors bool
}

// descriptorCount is the number of backups in this process that are descriptors.
var descriptorCount atomic.Int64

func getDescriptorBudget() int64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it cannot fail
	return int64(min(limit.Cur, 1<<20) / 4)
}

func (s *backupStore) getLinkPath(f *file) string { return s.dir + "/" + strconv.Itoa(f.id) + ".link" }
func (s *backupStore) getCopyPath(f *file) string { return s.dir + "/" + strconv.Itoa(f.id) + ".copy" }

func (s *backupStore) createDir() error {
	if s.isCreated {
		return nil
	}
	err := unix.Mkdir(s.dir, 0o700)
	if err == nil {
		err = unix.Chmod(s.dir, 0o700) // the umask may be a command's
	}
	s.isCreated = err == nil
	return err
}

func (s *backupStore) removeAll() {
	if s.isCreated {
		_ = os.RemoveAll(s.dir) // it goes with its parent at the latest
	}
}

func (s *backupStore) prepareBackup(n node) error {
	if s.isLimited && (n.size > MaxFileSize || s.size+n.size > MaxRunSize) {
		return unix.EFBIG
	}
	return s.createDir()
}

// addLink keeps the inode of f alive.
func (s *backupStore) addLink(f *file, n node) error {
	err := s.prepareBackup(n)
	if err == nil {
		err = createLink(n, unix.AT_FDCWD, s.getLinkPath(f))
	}
	if err != nil && s.usesDescriptors && descriptorCount.Load() < getDescriptorBudget() {
		f.descriptor, err = unix.FcntlInt(uintptr(n.fd), unix.F_DUPFD_CLOEXEC, 3)
		f.descriptor = max(0, f.descriptor)
		descriptorCount.Add(int64(min(1, f.descriptor)))
	}
	if err == nil {
		s.size += n.size
	}
	return err
}

func createLink(source node, dir int, name string) error {
	return unix.Linkat(unix.AT_FDCWD, source.getPath(), dir, name, unix.AT_SYMLINK_FOLLOW)
}

func (s *backupStore) removeLink(f *file) {
	_ = unix.Unlink(s.getLinkPath(f)) // it is missing if the backup is a descriptor
	s.closeDescriptor(f)
	s.size -= f.before.size
}

func (s *backupStore) closeDescriptor(f *file) {
	if f.descriptor != 0 {
		_ = unix.Close(f.descriptor)
		descriptorCount.Add(-1)
		f.descriptor = 0
	}
}

// addCopy saves the content of n as the original of f.
func (s *backupStore) addCopy(f *file, n node) error {
	if err := s.prepareBackup(n); err != nil {
		return err
	}
	// A copy must not take the space that the command needs to write the file again.
	const minCheckedSize = 1 << 20
	var fs unix.Statfs_t
	if s.isLimited && n.size >= minCheckedSize && unix.Statfs(s.dir, &fs) == nil && int64(fs.Bavail)*int64(fs.Bsize) < 2*n.size { //nolint:unconvert // the type differs between processors
		return unix.ENOSPC
	}
	err := createCopy(n, unix.AT_FDCWD, s.getCopyPath(f))
	if err == nil {
		s.size += n.size
	}
	return err
}

// createCopy creates name in dir, with mode 0600 and the content of source.
func createCopy(source node, dir int, name string) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	err = cmp.Or(unix.Fchmod(fd, 0o600), copyContent(source, os.NewFile(uintptr(fd), name)))
	if err != nil {
		_ = unix.Unlinkat(dir, name, 0) // err has the cause
	}
	return err
}

// copyContent copies source to target, and closes target. The filesystem shares the blocks if it can.
func copyContent(source node, target *os.File) error {
	reader, err := source.openFile(unix.O_RDONLY)
	if err == nil {
		_, err = io.Copy(target, reader)
		_ = reader.Close()
	}
	return cmp.Or(err, target.Close())
}

// openLink returns the inode of f, if a backup has kept it.
func (s *backupStore) openLink(f *file) node {
	if f.descriptor != 0 {
		return newNode(unix.FcntlInt(uintptr(f.descriptor), unix.F_DUPFD_CLOEXEC, 0))
	}
	return openNode(s.getLinkPath(f))
}

// openOriginal returns a backup that has the original content of f, if there is one.
func (s *backupStore) openOriginal(f *file) node {
	switch {
	case f.has(hasCopy):
		return openNode(s.getCopyPath(f))
	case f.has(isWritten):
		return node{}
	}
	return s.openLink(f)
}
