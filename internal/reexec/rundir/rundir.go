//go:build linux || darwin

package rundir

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// RootVar names the variable that holds the root's parent.
const RootVar = "SRTKIT_RUNTIME_DIR"

// Names in the root, and in a sandbox's directory.
const (
	LockFile   = "placeholders.lock"
	RecordFile = "placeholders"
)

// A Dir is this process's directory.
type Dir struct {
	Root, Path string

	referenceCount int
	serial         int
	locks          [2]*os.File

	cleanupMu sync.Mutex
	cleanup   cleanupProcess
	groups    map[int]bool // the process groups that the cleanup process kills
}

var (
	mu      sync.Mutex
	current *Dir
)

// GetRoot returns the parent directory and name of the root. It ignores TMPDIR, which differs between
// processes and may be too long for a socket path.
func GetRoot() (parent, name string) {
	return cmp.Or(os.Getenv(RootVar), "/tmp"), "srtkit-" + strconv.Itoa(os.Geteuid())
}

// Acquire returns the process's directory, making it under root if nobody
// holds it yet, or if it has been removed. The root must be a clean, absolute path without links.
func Acquire(root string) (*Dir, error) {
	mu.Lock()
	defer mu.Unlock()
	if current == nil || !current.isIntact() {
		d := &Dir{Root: root, groups: map[int]bool{}}
		if err := d.createAndLock(); err != nil {
			d.close()
			return nil, err
		}
		current = d
	}
	current.referenceCount++
	return current, nil
}

func (d *Dir) isIntact() bool {
	locked, _ := d.locks[1].Stat()
	now, _ := os.Lstat(d.Path)
	return os.SameFile(locked, now)
}

func (d *Dir) createAndLock() error {
	// The name is short, since a socket's path in a sandbox's TMPDIR has only 107 bytes.
	const nameLength = 8
	name := strconv.FormatUint((uint64(time.Now().UnixNano())+uint64(os.Getpid())<<40)*0x9e3779b97f4a7c15|1<<63, 36)
	d.Path = d.Root + "/" + name[1:1+nameLength]
	waitForOldSandboxes(d.Root)
	// The cleanup process comes first, so that there is no moment at which a kill leaves something.
	err := d.startCleanup()
	if err == nil {
		d.locks[0], err = createLockedDir(d.Root, syscall.LOCK_SH)
	}
	if err == nil {
		d.locks[1], err = createLockedDir(d.Path, syscall.LOCK_EX)
	}
	return err
}

func createLockedDir(path string, how int) (*os.File, error) {
	for {
		if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		// A cleanup process may remove it before it is locked.
		if lock, err := lockDir(path, how); !errors.Is(err, fs.ErrNotExist) {
			return lock, err
		}
	}
}

// lockDir locks a directory that only this user can enter.
func lockDir(path string, how int) (*os.File, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	opened, err := dir.Stat()
	if err == nil && (int(opened.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || opened.Mode().Perm()&0o077 != 0) {
		err = errors.New(path + " is not private to this user; remove it, or set " + RootVar)
	}
	if err == nil {
		for err = syscall.EINTR; err == syscall.EINTR; {
			err = syscall.Flock(int(dir.Fd()), how)
		}
	}
	if now, _ := os.Lstat(path); err == nil && !os.SameFile(opened, now) {
		err = fs.ErrNotExist
	}
	if err != nil {
		_ = dir.Close()
		return nil, err
	}
	return dir, nil
}

func (d *Dir) close() {
	_ = d.locks[1].Close() // nil is harmless
	_ = d.locks[0].Close()
	d.cleanupMu.Lock()
	defer d.cleanupMu.Unlock()
	if !d.cleanup.stopAndWait() {
		cleanUpRoot(d.Root, d.Path)
	}
}

// Retain adds a reference, which Release drops. It returns false if the last reference has been dropped.
func (d *Dir) Retain() bool {
	mu.Lock()
	defer mu.Unlock()
	if d.referenceCount > 0 {
		d.referenceCount++
	}
	return d.referenceCount > 0
}

// Release undoes Acquire. The last one returns once the directory is gone.
func (d *Dir) Release() {
	mu.Lock()
	defer mu.Unlock()
	d.referenceCount--
	if d.referenceCount > 0 {
		return
	}
	if current == d {
		current = nil
	}
	d.close()
}

// GetCurrentPath returns the process's directory, or "" if nobody holds it.
func GetCurrentPath() string {
	mu.Lock()
	defer mu.Unlock()
	if current == nil {
		return ""
	}
	return current.Path
}

// MakeSubdir makes a new directory inside d.
func (d *Dir) MakeSubdir() (string, error) {
	mu.Lock()
	d.serial++
	path := d.Path + "/" + strconv.Itoa(d.serial)
	mu.Unlock()
	return path, os.Mkdir(path, 0o700)
}
