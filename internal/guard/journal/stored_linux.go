package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/privatefd"
)

// Create starts a journal in the empty directory dir, which it removes if it fails. The log stays locked until Finish.
func Create(dir string, header Header) (*Journal, error) {
	j := newJournal(dir)
	j.backups.isLimited, j.backups.isCreated = true, true
	fd, err := unix.Open(dir+"/"+logName, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		_ = unix.Rmdir(dir) // it fails if the directory holds a finished journal
		return nil, &os.PathError{Op: "create the journal", Path: dir, Err: err}
	}
	_ = unix.Fchmod(fd, 0o600) // the umask may be a command's
	for unix.Flock(fd, unix.LOCK_EX) == unix.EINTR {
		continue
	}
	j.log = &logWriter{dir: dir, fd: fd, buffer: appendHeader(nil, header)}
	j.log.flush()
	return j, nil
}

// Finish reads the final state of all files, completes the log of a journal from Create, and unlocks it.
func (j *Journal) Finish() {
	j.completeLog()
	_ = unix.Close(j.log.fd)
	j.isClosed, j.pending, j.modified = true, nil, nil
}

func (j *Journal) completeLog() {
	j.finishWrites()
	for _, f := range j.files {
		needsChecksum := f.has(isWritten) && f.checksum == 0 && (f.has(hasCopy) || f.after.size <= maxChecksumSize) && f.after.size <= MaxFileSize
		needsTime := f.isDir() && len(f.names) > 0 && f.names[0].before.isDir()
		if !needsChecksum && !needsTime {
			continue
		}
		n := j.openByName(f)
		if n.exists() && f.after.hasSameStat(n.metadata) {
			f.after.modTime, f.checksum = n.modTime, n.computeChecksum()
			j.log.queueFile(f)
		}
		n.close()
	}
	j.log.flush()
	_ = unix.Ftruncate(j.log.fd, j.log.size) // it frees the reserve
	marker := j.log.dir + "/" + finishedName
	_ = os.WriteFile(marker, strconv.AppendInt(nil, j.backups.size+j.log.size, 10), 0o600) // on a full disk it is empty
	_ = os.Chmod(marker, 0o600)
}

// A storedJournal is a journal that has been read from its directory, and is locked.
type storedJournal struct {
	*Journal
	header Header
	dir    string
}

// lockTimeout covers the time for which the guard outlives a caller that was killed.
const lockTimeout = 5 * time.Second

// withJournal calls use with the journal in dir, on a thread with a private descriptor table. It first finishes a
// journal whose recording process has died. With isRecent, that death has only just been detected.
func withJournal(dir string, timeout time.Duration, isRecent bool, use func(storedJournal) error) error {
	return privatefd.Run(func() error {
		log, err := os.OpenFile(dir+"/"+logName, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		defer log.Close()
		fd := int(log.Fd())
		for deadline := time.Now().Add(timeout); unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == unix.EWOULDBLOCK; time.Sleep(2 * time.Millisecond) {
			if !time.Now().Before(deadline) {
				return ErrRunning
			}
		}
		info, err := os.Stat(log.Name()) // the previous holder of the lock may have removed it
		if err != nil {
			return err
		}
		data := make([]byte, info.Size())
		if _, err := io.ReadFull(log, data); err != nil {
			return err
		}
		s := storedJournal{Journal: newJournal(dir), dir: dir}
		var size int
		s.header, size, err = s.parseLog(data)
		if errors.Is(err, fs.ErrNotExist) && paths.Exists(dir+"/"+incompleteName) {
			return use(s)
		} else if err != nil {
			return fmt.Errorf("read the journal %s: %w", dir, err)
		}
		s.backups.isCreated = true
		s.log = &logWriter{dir: dir, fd: fd, size: int64(size), isIncomplete: paths.Exists(dir + "/" + incompleteName)}
		if !paths.Exists(dir+"/"+finishedName) || s.hasUncommitted() {
			deadline := info.ModTime().Add(recoverySlack)
			if isRecent {
				deadline = time.Time{}
			}
			s.recoverState(deadline)
		}
		return use(s)
	})
}

// Read returns the summary of the journal in dir, whose run has just ended. It removes the journal if that is empty.
// The files in markers, if the run created their directory, count as created by the run.
func Read(dir string, markers []string) (summary Summary, err error) {
	// A rmdir keeps a child that has outlived the command from starting a journal.
	if err := unix.Rmdir(dir); err == nil || err == unix.ENOENT {
		return Summary{IsIncomplete: err != nil}, nil
	}
	err = withJournal(dir, lockTimeout, true, func(s storedJournal) error {
		s.adoptMarkers(markers)
		summary = s.summarize()
		if summary.IsEmpty() {
			return removeJournal(dir)
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) { // the guard died before it recorded a change
		err = os.RemoveAll(dir)
	}
	return summary, err
}

func (j *Journal) adoptMarkers(markers []string) {
	for _, marker := range markers {
		if parent := j.entries[path.Dir(marker)]; parent != nil && parent.before == nil && j.entries[marker] == nil {
			j.entries[marker] = &entry{path: marker}
			j.markPending(j.entries[marker])
		}
	}
	j.Commit("")
	j.finishWrites()
	j.log.flush()
}

// Recover finishes the journal in dir if its recording process has died.
func Recover(dir string) error {
	return withJournal(dir, 0, false, func(storedJournal) error { return nil })
}

// Undo restores the original state of the paths in the journal in dir, and removes the journal. If a path has
// changed since the run, it changes nothing and returns an ErrConflict. After any other error, it can be called again.
func Undo(dir string) (result UndoResult, err error) {
	err = withJournal(dir, lockTimeout, false, func(s storedJournal) error {
		result.Summary = s.summarize()
		u := newUndoer(s.Journal, paths.Exists(dir+"/"+undoingName))
		if conflicts := u.checkEntries(); conflicts != nil {
			u.relockDirectories()
			return fmt.Errorf("nothing was undone, because these paths have %w: %s", ErrConflict, FormatPaths(conflicts))
		}
		u.saveUncertain()
		if paths.Exists(dir + "/" + displacedName) {
			result.Displaced = dir + "/" + displacedName
		}
		err := u.stageMovedFiles()
		if err == nil && !u.isResumed {
			err = os.WriteFile(dir+"/"+undoingName, nil, 0o600)
		}
		if err != nil {
			u.removeStaged()
			u.relockDirectories()
			return fmt.Errorf("nothing was undone: %w", err)
		}
		if u.restoreEntries(); len(u.failures) > 0 {
			return fmt.Errorf("the undo is unfinished, and can be repeated: %w", u.getFirstFailure())
		}
		u.removeStaged()
		return removeJournal(dir)
	})
	return result, err
}

// removeJournal removes the log first, so that a journal which lacks backups is never read.
func removeJournal(dir string) error {
	if err := os.Remove(dir + "/" + logName); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != displacedName {
			err = cmp.Or(err, os.Remove(dir+"/"+entry.Name()))
		}
	}
	_ = unix.Rmdir(dir) // it stays if it holds displaced files
	return err
}
