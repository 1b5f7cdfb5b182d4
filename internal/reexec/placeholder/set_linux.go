package placeholder

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"
)

// A FileType is the type of inode that is created at a missing path.
type FileType int

// The file types of a placeholder.
const (
	Socket FileType = iota
	File            // for a name that programs on the host must still be able to read
	Dir
)

// A Set is the placeholders that one sandbox holds. Each path has one byte of
// a shared lock file: holders lock it for reading, and a remover for writing.
type Set struct {
	// Locks must stay open for as long as the sandbox lives, so it inherits it.
	Locks *os.File

	record  *os.File // every path held, for Sweep
	held    []string
	created map[string]fs.FileInfo
}

// NewSet starts a set, which lists its paths in the new file record.
func NewSet(lockFile, record string) (*Set, error) {
	s, err := openSet(lockFile)
	if err != nil {
		return nil, err
	}
	err = s.lockPath(record, syscall.F_RDLCK, setLockWait)
	if err == nil {
		s.record, err = os.OpenFile(record, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, s.Locks.Close())
	}
	return s, nil
}

func openSet(lockFile string) (*Set, error) {
	locks, err := os.OpenFile(lockFile, os.O_RDWR|os.O_CREATE, 0o600)
	return &Set{Locks: locks, created: map[string]fs.FileInfo{}}, err
}

// F_OFD_SETLK and F_OFD_SETLKW. OFD locks belong to the open file description, so two sandboxes of one process
// hold independent locks.
const setLockNoWait, setLockWait = 37, 38

func (s *Set) lockPath(path string, kind int16, how int) (err error) {
	hash := uint64(14695981039346656037) // FNV-1a
	for i := range len(path) {
		hash = (hash ^ uint64(path[i])) * 1099511628211
	}
	for err = syscall.EINTR; err == syscall.EINTR; {
		err = syscall.FcntlFlock(s.Locks.Fd(), how, &syscall.Flock_t{Type: kind, Start: int64(hash >> 2), Len: 1})
	}
	return err
}

// Acquire makes sure that something is at path until Release. It returns what is
// there, and whether that is a placeholder rather than the user's own.
func (s *Set) Acquire(path string, fileType FileType) (info fs.FileInfo, isPlaceholder bool, err error) {
	if info, err := os.Lstat(path); err == nil && !matchesPlaceholder(path, info) {
		return info, false, nil
	}
	if err := s.lockPath(path, syscall.F_RDLCK, setLockWait); err != nil {
		return nil, false, err
	}
	s.held = append(s.held, path)
	if _, err := s.record.WriteString(path + "\x00"); err != nil {
		return nil, false, err
	}
	made := createPlaceholder(path, fileType)
	if made != nil && made != syscall.EEXIST {
		return nil, false, &fs.PathError{Op: "reserve", Path: path, Err: made}
	}
	info, err = os.Lstat(path)
	if err != nil {
		return nil, false, err
	}
	if made == nil {
		s.created[path] = info
	}
	return info, made == nil || matchesPlaceholder(path, info), nil
}

func createPlaceholder(path string, fileType FileType) error {
	if fileType == Dir {
		return syscall.Mkdir(path, syscall.S_ISVTX|0o700)
	}
	if fileType == Socket {
		if err := syscall.Mknod(path, syscall.S_IFSOCK|syscall.S_ISVTX, 0); err == nil || err == syscall.EEXIST {
			return err
		}
		// Some shared and removable filesystems have no sockets.
	}
	fd, err := syscall.Open(path, syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, syscall.S_ISVTX|0o400)
	if err != nil {
		return err
	}
	return syscall.Close(fd)
}

// Release removes each placeholder that no other set holds. The sandbox must have ended.
func (s *Set) Release() {
	for _, path := range slices.Backward(s.held) {
		// Unlock first, so that of two sets released concurrently, one obtains the write lock.
		_ = s.lockPath(path, syscall.F_UNLCK, setLockNoWait)
		if s.lockPath(path, syscall.F_WRLCK, setLockNoWait) == nil {
			s.removePlaceholder(path)
			_ = s.lockPath(path, syscall.F_UNLCK, setLockNoWait)
		}
	}
	_ = s.record.Close()
	_ = s.Locks.Close()
}

func (s *Set) removePlaceholder(path string) {
	info, err := os.Lstat(path)
	if err != nil {
		return
	}
	// On a filesystem without modes, only s.created identifies a placeholder.
	made := s.created[path]
	untouched := made != nil && os.SameFile(made, info) && made.Mode() == info.Mode() && made.ModTime().Equal(info.ModTime())
	// Another user's sandboxes hold theirs in another lock file.
	if untouched || matchesPlaceholder(path, info) && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
		_ = os.Remove(path)
	} else if info.Mode()&^fs.ModeSetgid == dirMode {
		_ = os.Chmod(path, info.Mode()&fs.ModeSetgid|0o755) // the user has put files in it
	}
}

// Sweep releases the set of a process that has died.
func Sweep(lockFile, record string) {
	data, err := os.ReadFile(record)
	if err != nil {
		return
	}
	s, err := openSet(lockFile)
	if err != nil {
		return
	}
	// The dead process's sandbox may hold the lock for a moment longer.
	for deadline := time.Now().Add(5 * time.Second); s.lockPath(record, syscall.F_WRLCK, setLockNoWait) != nil && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	for end := slices.Index(data, 0); end >= 0; end = slices.Index(data, 0) {
		s.held, data = append(s.held, string(data[:end])), data[end+1:]
	}
	s.Release()
}
