package rundir

import (
	"os"
	"path"
	"syscall"
	"time"
)

// A sandbox masks the root with a mount, which is detached if the root is removed. So a cleanup process whose
// directory is missing kills its sandboxes, and no new root is created until it has. Until then it holds a
// read lock on one byte of the root's parent.

const (
	getLock, setLock = 36, 37 // F_OFD_GETLK and F_OFD_SETLK
	checkInterval    = 200 * time.Millisecond
)

func newUserLock(kind int16) *syscall.Flock_t {
	return &syscall.Flock_t{Type: kind, Start: int64(os.Geteuid()), Len: 1}
}

// watchForRemoval never returns. It calls killAll whenever the directory own is missing.
func watchForRemoval(own string, killAll func()) {
	parent, _ := os.Open(path.Dir(path.Dir(own))) // without it, a new root is only made sooner
	for kind := int16(syscall.F_RDLCK); ; {
		_ = syscall.FcntlFlock(parent.Fd(), setLock, newUserLock(kind))
		time.Sleep(checkInterval)
		kind = syscall.F_RDLCK
		if _, err := os.Lstat(own); os.IsNotExist(err) {
			killAll()
			kind = syscall.F_UNLCK
		}
	}
}

// waitForOldSandboxes returns once root exists, or the sandboxes that hid an earlier one have been killed.
// Any user can hold the lock, so it does not wait for long.
func waitForOldSandboxes(root string) {
	parent, err := os.Open(path.Dir(root))
	if err != nil {
		return
	}
	defer parent.Close()
	for deadline := time.Now().Add(10 * checkInterval); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		lock := newUserLock(syscall.F_WRLCK)
		if _, err := os.Lstat(root); err == nil || syscall.FcntlFlock(parent.Fd(), getLock, lock) != nil || lock.Type == syscall.F_UNLCK {
			return
		}
	}
}
