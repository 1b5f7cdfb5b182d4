package journal

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/nofollow"
)

// No trapped call reports that a file was closed, so the journal polls each file that the command has opened for writing.
const (
	minPollDelay = 2 * time.Millisecond
	maxPollDelay = 50 * time.Millisecond

	// A larger file gets its checksum at the end of the run, so that repeated appends take linear time.
	maxEagerChecksumSize = 64 << 10
	// A larger file that the run created gets none: only its size and time show a later change.
	maxChecksumSize = 16 << 20
)

// A writer is the polling state of a file that may be open for writing.
type writer struct {
	link     string // the /proc link of a descriptor that had it open, or ""
	delay    time.Duration
	nextPoll time.Time
}

func (j *Journal) addWriter(f *file) {
	if f.writer == nil {
		j.open = append(j.open, f)
	}
	f.writer, f.checksum = &writer{delay: minPollDelay}, 0
	j.setFlags(f, f.flags&^isIndex|isWritten|isDirty)
	j.modified = append(j.modified, f)
	j.schedulePoll()
}

func (j *Journal) setWriterLink(w *writer, link string) {
	if link == "" {
		return
	}
	if j.lastWriter != nil && j.lastWriter.link == link { // its descriptor has been closed, since the number is reused
		j.lastWriter.link = ""
	}
	w.link, j.lastWriter = link, w
}

func (j *Journal) schedulePoll() {
	if due := time.Now().Add(minPollDelay); j.nextPoll.IsZero() || due.Before(j.nextPoll) {
		j.nextPoll = due
	}
}

// GetPollDelay returns how soon Poll must be called, or a negative duration if it has nothing to do.
func (j *Journal) GetPollDelay() time.Duration {
	if j.log.hasQueued() {
		j.schedulePoll()
	}
	if j.nextPoll.IsZero() {
		return -1
	}
	return max(0, time.Until(j.nextPoll))
}

// Poll reads the final state of the files that the command has closed, and writes the log.
func (j *Journal) Poll() {
	now := time.Now()
	if j.nextPoll.IsZero() || now.Before(j.nextPoll) {
		return
	}
	j.nextPoll = time.Time{}
	maxDelay := max(maxPollDelay, time.Duration(len(j.open))*100*time.Microsecond)
	j.open = slices.DeleteFunc(j.open, func(f *file) bool {
		w := f.writer
		if w == nil || !now.Before(w.nextPoll) && j.finishWrite(f, false) {
			return true
		}
		if !now.Before(w.nextPoll) {
			w.nextPoll, w.delay = now.Add(w.delay), min(w.delay+w.delay/2, maxDelay)
		}
		if j.nextPoll.IsZero() || w.nextPoll.Before(j.nextPoll) {
			j.nextPoll = w.nextPoll
		}
		return false
	})
	j.log.flush()
	j.log.updateHeartbeat(now)
}

// HasWriters reports whether some process still has a recorded file open for writing.
func (j *Journal) HasWriters() bool {
	j.open = slices.DeleteFunc(j.open, func(f *file) bool { return f.writer == nil || j.finishWrite(f, false) })
	return len(j.open) > 0
}

// finishWrite reads the final state of f, and reports whether it did. Unless isForced is set, it does nothing while f is open for writing.
func (j *Journal) finishWrite(f *file, isForced bool) bool {
	// Opening the file would break a lease that the command holds.
	var stat unix.Stat_t
	if w := f.writer; !isForced && w.link != "" && unix.Stat(w.link, &stat) == nil && stat.Ino == f.inode.number {
		return false
	}
	for _, name := range j.listNames(f) {
		fd, err := nofollow.OpenFile(unix.AT_FDCWD, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY)
		isOpen := err == unix.EAGAIN || err == unix.EACCES || err == nil && !isForced && !hasNoWriter(fd)
		n := newNode(fd, err)
		if n.err != nil {
			n = openNode(name)
		}
		isFound := n.exists() && n.inode == f.inode
		if isFound && (isForced || !isOpen) {
			j.updateMetadata(f, n)
			if err == nil && j.log != nil && !j.updateIndexChecksum(f, n, name) && n.size <= maxEagerChecksumSize {
				f.checksum = readChecksum(fd, n.size)
			}
		}
		n.close()
		if isFound && isOpen && !isForced {
			return false
		} else if isFound {
			break
		}
	}
	if f.isOriginal() && !f.has(hasCopy) && f.after.size == f.before.size && f.after.modTime == f.before.modTime {
		f.flags &^= isWritten
	}
	f.writer, f.flags = nil, f.flags&^isDirty
	j.log.queueFile(f)
	return true
}

// hasNoWriter reports whether the kernel grants a read lease on fd, which it does
// only if no descriptor or shared mapping of the file is writable. Closing fd releases the lease.
func hasNoWriter(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return err == nil
}

// Invalidate is called before a process that j does not record changes name.
func (j *Journal) Invalidate(name string) {
	e := j.entries[name]
	if e != nil && e.after != nil && e.after.writer != nil && !j.finishWrite(e.after, false) {
		e.isConflict = true
		j.log.queueEntry(e)
	}
}

// finishWrites reads the final state of every file, whether or not it is still open.
func (j *Journal) finishWrites() {
	for _, f := range j.open {
		if f.writer != nil {
			j.finishWrite(f, true)
		}
	}
	j.open, j.nextPoll = nil, time.Time{}
}
