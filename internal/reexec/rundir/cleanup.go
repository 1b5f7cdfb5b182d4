//go:build linux || darwin

package rundir

import (
	"io"
	"os"
	"path"
	"sync"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// ServeCleanup is the main function of the cleanup process, and never returns. It calls start immediately, and
// the returned stop function once the caller has released the directory or died.
func ServeCleanup(start func() (stop func())) {
	own, caller := os.Getenv(dirVar), os.Getppid()
	root := path.Dir(own)
	current = &Dir{Root: root, Path: own}
	_ = os.Unsetenv(launchid.RoleVar)
	_ = os.Chdir("/") // it must not keep a mount busy
	// Holding a pipe that leaked from the caller would delay its end.
	inherited, _ := wire.ListInherited()
	for _, fd := range inherited {
		if fd > ControlFD {
			_ = syscall.Close(fd)
		}
	}
	stop := start()
	var groups sync.Map
	killAll := func() {
		for group := range groups.Range {
			_ = syscall.Kill(-group.(int), syscall.SIGKILL)
		}
	}
	go watchForRemoval(own, killAll)
	if isOwnedByUser(root) {
		removeStaleDirs(root)
	}
	released := readGroupUpdates(&groups)
	killAll()
	stop()
	// A caller that is dying closes its descriptors in no fixed order, and may still lock the root.
	for deadline := time.Now().Add(time.Second); !released && os.Getppid() == caller && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	cleanUpRoot(root, own)
	syscall.Exit(0)
}

// readGroupUpdates maintains groups, the process groups to kill, from stdin. It returns true if the caller
// released the directory, and false if it died.
func readGroupUpdates(groups *sync.Map) (released bool) {
	for b := make([]byte, 4); ; {
		if _, err := io.ReadFull(os.Stdin, b); err != nil {
			return false
		}
		switch n := int(int32(b[0]) | int32(b[1])<<8 | int32(b[2])<<16 | int32(b[3])<<24); {
		case n == releaseUpdate:
			return true
		case n > 1:
			groups.Store(n, true)
		default:
			groups.Delete(-n)
		}
	}
}

// isOwnedByUser reports whether root is a directory, not a link, that only this user can access.
func isOwnedByUser(root string) bool {
	lock, err := lockDir(root, syscall.LOCK_SH)
	return err == nil && lock.Close() == nil
}

// cleanUpRoot removes the directory own and those of dead processes, and then root if no process locks it.
func cleanUpRoot(root, own string) {
	if !isOwnedByUser(root) {
		return
	}
	// The caller's locks may live on for a moment, in a child that has yet to exec.
	if lock, err := lockDir(own, syscall.LOCK_EX); err == nil {
		removeProcessDir(root, own)
		_ = lock.Close()
	}
	removeStaleDirs(root)
	lock, err := lockDir(root, syscall.LOCK_EX|syscall.LOCK_NB)
	if err != nil {
		return
	}
	defer lock.Close()
	removeStaleDirs(root)
	_ = os.Remove(root + "/" + LockFile)
	_ = os.Remove(root)
}

func removeStaleDirs(root string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if !entry.IsDir() {
			continue // not a process's directory
		}
		dir := root + "/" + entry.Name()
		if lock, err := lockDir(dir, syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			removeProcessDir(root, dir)
			_ = lock.Close()
		}
	}
}

func removeProcessDir(root, dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		placeholder.Sweep(root+"/"+LockFile, dir+"/"+entry.Name()+"/"+RecordFile)
	}
	_ = RemoveAll(dir) // the next cleanup process tries again
}
