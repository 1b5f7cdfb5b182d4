package guard

import (
	"hash/fnv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// writeRootLock serializes the guards of different sandboxes. Without it, one could rename a directory to .claude after
// another has opened it to create settings.json. A call that moves a name locks its write root exclusively, and other calls
// take a shared lock.
//
// The locks are ranges of one file, nested as the directories are.
type writeRootLock struct {
	fd     int
	isOpen bool
	isHeld bool
}

// lockTimeout bounds the wait for a guard whose process has been stopped.
const lockTimeout = 30 * time.Second

// getLockRange maps each of the first six components of dir to ten bits of the offset. A hash collision only causes a needless
// wait.
func getLockRange(dir string) (start, length int64) {
	const bits = 10
	start, length = 1<<62, 1<<(6*bits) // placeholders have the offsets below
	for name := range strings.SplitSeq(dir, "/") {
		if name != "" && length > 1 {
			hash := fnv.New32a()
			hash.Write([]byte(name))
			length >>= bits
			start += int64(hash.Sum32()%(1<<bits)) * length
		}
	}
	return start, length
}

// lockWriteRoot takes an OFD lock on the range of grant until the end of the attempt, waiting up to lockTimeout.
func (c *call) lockWriteRoot(grant string) (err error) {
	t := &c.rootLock
	if !t.isOpen {
		t.fd, err = unix.Open(c.LockFile, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		t.isOpen = true
	}
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if c.isExclusive {
		lock.Type = unix.F_WRLCK
	}
	lock.Start, lock.Len = getLockRange(grant)
	t.isHeld = true
	// F_OFD_SETLKW could not be canceled when the sandbox closes.
	for waited := time.Duration(0); ; {
		err = unix.FcntlFlock(uintptr(t.fd), unix.F_OFD_SETLK, &lock)
		if err != unix.EAGAIN || waited > lockTimeout || c.isClosing() {
			return err
		}
		pause := unix.NsecToTimespec(int64(10*time.Microsecond + waited/100))
		_ = unix.Nanosleep(&pause, nil)
		waited += time.Duration(pause.Nano())
	}
}

func (t *writeRootLock) unlock() {
	if t.isHeld {
		_ = unix.FcntlFlock(uintptr(t.fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}) // it cannot fail for all of a file
		t.isHeld = false
	}
}

func (t *writeRootLock) close() {
	if t.isOpen {
		_ = unix.Close(t.fd)
	}
}
