package guard

import (
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/thread"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// This file keeps the guard within the restrictions that a command has put on itself.

// applyChange makes a change on the host for the calling thread. Every change goes through it.
func (c *call) applyChange(change func() error) error {
	c.isApplied = true
	rulesets, err := c.getRulesets()
	if err == nil {
		err = c.recordChanges()
	}
	if err != nil {
		return err
	}
	if rulesets == nil {
		return change()
	}
	// Landlock restricts a thread permanently, so each change runs on a new thread.
	result := make(chan error)
	go thread.RunDedicated(func() {
		err := c.credentials.applyToThread()
		for _, fd := range rulesets {
			if err == nil {
				err = restrictThread(fd)
			}
		}
		if err == nil {
			err = change()
		}
		result <- err
	})
	return <-result
}

func restrictThread(ruleset int) error {
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // a failure shows below
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// domains holds the Landlock rulesets that commands have applied to themselves. The soft RLIMIT_LOCKS of a process is its
// domain ID, which its children inherit and it cannot change.
type domains struct {
	lastID uint64
	recent []domain // the most recently used is last
}

type domain struct {
	id       uint64
	rulesets []int
}

const (
	firstDomainID = 1 << 32
	maxDomains    = 128 // the processes of one that is dropped can no longer write
)

func (d *domains) close() {
	for _, each := range d.recent {
		wire.CloseAll(each.rulesets)
	}
}

// getRulesets returns the Landlock rulesets of the calling process, or nil.
func (c *call) getRulesets() ([]int, error) {
	d := &c.domains
	if d.lastID == 0 {
		return nil, nil
	}
	var limit unix.Rlimit
	if err := unix.Prlimit(int(c.tid), unix.RLIMIT_LOCKS, nil, &limit); err != nil || limit.Cur < firstDomainID || limit.Cur > d.lastID {
		return nil, err
	}
	i := slices.IndexFunc(d.recent, func(each domain) bool { return each.id == limit.Cur })
	if i < 0 {
		return nil, unix.EACCES
	}
	found := d.recent[i]
	d.recent = append(slices.Delete(d.recent, i, i+1), found)
	return found.rulesets, nil
}

// handleLandlockRestrict handles landlock_restrict_self. The rules then bind the writes of the whole process.
func (c *call) handleLandlockRestrict() {
	if name, _ := c.readProcLink(c.getFDOperand().getProcLink()); !c.Write || name != "anon_inode:[landlock-ruleset]" {
		return
	}
	inherited, err := c.getRulesets()
	if err != nil {
		return // it can write nothing as it is
	}
	ruleset, err := c.copyDescriptor(c.getIntArg(0))
	if err == nil && len(inherited) > 0 && IsSameOpenFile(ruleset, inherited[len(inherited)-1]) {
		return // each thread of a process applies the same ruleset
	}
	added := domain{id: max(c.domains.lastID+1, firstDomainID)}
	for _, fd := range append(slices.Clone(inherited), ruleset) {
		if err == nil {
			fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
			added.rulesets = append(added.rulesets, fd)
		}
	}
	var limit unix.Rlimit
	if err == nil {
		err = unix.Prlimit(int(c.tid), unix.RLIMIT_LOCKS, nil, &limit)
	}
	if err == nil {
		err = unix.Prlimit(int(c.tid), unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: added.id, Max: limit.Max}, nil)
	}
	if err != nil {
		wire.CloseAll(added.rulesets)
		c.setResult(err)
		return
	}
	d := &c.domains
	d.lastID, d.recent = added.id, append(d.recent, added)
	if len(d.recent) > maxDomains {
		wire.CloseAll(d.recent[0].rulesets)
		d.recent = d.recent[1:]
	}
}

// IsSameOpenFile reports whether one descriptor is a duplicate of the other.
func IsSameOpenFile(a, b int) bool {
	const compareFiles = 0 // KCMP_FILE
	pid := uintptr(os.Getpid())
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, pid, pid, compareFiles, uintptr(a), uintptr(b), 0)
	return errno == 0 && order == 0
}

// handleChroot handles chroot. Until one is seen, no call need look at its thread's root.
func (c *call) handleChroot() { c.hasCalledChroot = true }

// getRoot returns the thread's root directory as the sandbox names it, with "" for
// the sandbox's own. With isNested, the thread has mounts that the guard does not know.
func (c *call) getRoot() (root string, isNested bool) {
	if c.NestedMounts {
		namespace, _ := c.readProcLink("ns/mnt")
		isNested = namespace != c.mountNamespace
	}
	if c.hasCalledChroot && !isNested {
		root, _ = c.readProcLink("root")
	}
	return strings.TrimSuffix(root, "/"), isNested
}

// checkFileSize does what the kernel would if the thread made a file grow to size.
func (c *call) checkFileSize(size int64) error {
	var limit unix.Rlimit
	if err := unix.Prlimit(int(c.tid), unix.RLIMIT_FSIZE, nil, &limit); err != nil || uint64(size) <= limit.Cur {
		return err
	}
	if pid, err := c.readStatusField("Tgid", 10); err == nil {
		_ = unix.Tgkill(pid, int(c.tid), unix.SIGXFSZ) // it may have been killed
	}
	return unix.EFBIG
}

// getStickySysctls returns the sysctls fs.protected_symlinks and fs.protected_regular.
var getStickySysctls = sync.OnceValues(func() (symlinks, regular string) {
	read := func(name string) string {
		value, _ := os.ReadFile("/proc/sys/fs/" + name) // the strictest rule stands for one that cannot be read
		return strings.TrimSpace(string(value))
	}
	return read("protected_symlinks"), read("protected_regular")
})

// isProtectedBySticky reports whether the kernel refuses to follow a link, or to open a
// file with O_CREAT, because another user has put it in a shared sticky directory.
func (c *call) isProtectedBySticky(file, dir unix.Stat_t) bool {
	if dir.Mode&unix.S_ISVTX == 0 || int(file.Uid) == c.credentials.uid || file.Uid == dir.Uid {
		return false
	}
	symlinks, regular := getStickySysctls()
	if file.Mode&unix.S_IFMT == unix.S_IFLNK {
		return symlinks != "0" && dir.Mode&unix.S_IWOTH != 0
	}
	return regular != "0" && (dir.Mode&unix.S_IWOTH != 0 || regular != "1" && dir.Mode&unix.S_IWGRP != 0)
}
