package guard

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// taskCache caches the /proc directories of recently calling threads.
type taskCache struct{ byID map[uint32]task }

type task struct{ dir, status int }

func (t *taskCache) close() {
	for tid := range t.byID {
		t.evictTask(tid)
	}
}

func (t *taskCache) evictTask(tid uint32) {
	_ = unix.Close(t.byID[tid].dir)
	_ = unix.Close(t.byID[tid].status)
	delete(t.byID, tid)
}

// withTask calls f with the /proc descriptors of tid. A cached descriptor refers to the thread that had the ID when it was
// opened, so after an error withTask reopens them and retries.
func (t *taskCache) withTask(tid uint32, f func(task) error) error {
	const most = 8
	if known, ok := t.byID[tid]; ok {
		if f(known) == nil {
			return nil
		}
		t.evictTask(tid)
	}
	if t.byID == nil || len(t.byID) == most {
		t.close()
		t.byID = map[uint32]task{}
	}
	dir, err := unix.Open("/proc/"+strconv.Itoa(int(tid)), pathOnly, 0)
	if err != nil {
		return err
	}
	status, err := unix.Openat(dir, "status", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		_ = unix.Close(dir)
		return err
	}
	t.byID[tid] = task{dir, status}
	return f(t.byID[tid])
}

// readProcLink reads one of the thread's links in /proc, such as "cwd" or "fd/3".
func (c *call) readProcLink(name string) (target string, err error) {
	err = c.tasks.withTask(c.tid, func(t task) error {
		target, err = c.readlink(t.dir, name)
		return err
	})
	return target, err
}

func (c *call) readlink(dir int, name string) (string, error) {
	n, err := unix.Readlinkat(dir, name, c.buf[:])
	return string(c.buf[:max(0, n)]), err
}

// openProcLink returns an O_PATH descriptor of what one of the thread's links leads to.
func (c *call) openProcLink(name string) (fd int, err error) {
	err = c.tasks.withTask(c.tid, func(t task) error {
		fd, err = c.closeAfterAttempt(unix.Openat(t.dir, name, pathOnly, 0))
		return err
	})
	return fd, err
}

// copyDescriptor returns a duplicate of one of the thread's descriptors, which the command cannot swap for another.
func (c *call) copyDescriptor(number int) (int, error) {
	pid, err := c.readStatusField("Tgid", 10)
	if err != nil {
		return -1, err
	}
	fd, err := c.closeAfterAttempt(copyDescriptorOf(pid, number))
	if err == nil && !c.listener.isPending(c.id) {
		err = unix.ESRCH
	}
	return fd, err
}

func copyDescriptorOf(pid, number int) (int, error) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, number, 0)
}

// isOwnID reports whether id is the sandbox's one user or group in the thread's user namespace, by its uid_map or gid_map.
func (c *call) isOwnID(table string, id, own int) bool {
	if id == own {
		return true
	}
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(int(c.tid)) + "/" + table)
	fields := strings.Fields(string(text))
	return len(fields) > 0 && fields[0] == strconv.Itoa(id)
}

func (c *call) statProcLink(name string, flags int) (stat unix.Stat_t, err error) {
	err = c.tasks.withTask(c.tid, func(t task) error { return unix.Fstatat(t.dir, name, &stat, flags) })
	return stat, err
}

// readStatusField returns a number near the top of the thread's status file.
func (c *call) readStatusField(field string, base int) (value int, err error) {
	err = c.tasks.withTask(c.tid, func(t task) error {
		n, err := unix.Pread(t.status, c.buf[:256], 0)
		if err != nil {
			return err
		}
		_, rest, _ := bytes.Cut(c.buf[:n], []byte("\n"+field+":\t")) // the kernel escapes a newline in the name above
		digits, _, _ := bytes.Cut(rest, []byte("\n"))
		number, err := strconv.ParseInt(string(digits), base, 32)
		value = int(number)
		return err
	})
	return value, err
}

// copyUmask makes the command's umask that of the guard's thread.
func (c *call) copyUmask() error {
	mask, err := c.readStatusField("Umask", 8)
	if err == nil && mask != c.credentials.umask {
		unix.Umask(mask)
		c.credentials.umask = mask
	}
	return err
}
