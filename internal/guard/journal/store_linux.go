package journal

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// ListRuns returns the runs in store that have a log, oldest first.
func ListRuns(store string) []Run {
	return slices.DeleteFunc(listRunDirs(store), func(run Run) bool { return !paths.Exists(run.Dir + "/" + logName) })
}

func listRunDirs(store string) (runs []Run) {
	entries, _ := os.ReadDir(store) // it is missing until the first run
	for _, entry := range entries {
		startText, rest, _ := strings.Cut(entry.Name(), "-")
		start, err := time.Parse(timeLayout, startText)
		if end := strings.LastIndexByte(rest, '-'); err == nil && end > 0 && entry.IsDir() {
			runs = append(runs, Run{Dir: store + "/" + entry.Name(), ProjectKey: rest[:end], Start: start})
		}
	}
	return runs
}

// ReadHeader returns the zero Header if the log cannot be read.
func (r Run) ReadHeader() Header {
	log, err := os.Open(r.Dir + "/" + logName)
	if err != nil {
		return Header{}
	}
	defer log.Close()
	line, _ := bufio.NewReader(log).ReadString('\n')
	header, _, _ := newJournal("").parseLog([]byte(line + "\n"))
	return header
}

// GetSize returns the total size of the run's log and backups.
func (r Run) GetSize() int64 {
	text, _ := os.ReadFile(r.Dir + "/" + finishedName)
	size, err := strconv.ParseInt(string(text), 10, 64)
	if err == nil {
		return size
	}
	entries, _ := os.ReadDir(r.Dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

// RecoverRuns finishes the journals in store whose recording process has died, before a new run changes their files.
func RecoverRuns(store string) {
	for _, run := range listRunDirs(store) {
		if !paths.Exists(run.Dir + "/" + finishedName) {
			_ = Recover(run.Dir) // it may be recording; any other error is reported by an undo
		}
	}
}

// Prune removes the oldest runs in store that are over MaxAge, MaxRunsPerProject or MaxStoreSize, unless they are in use.
func Prune(store string, now time.Time) {
	var totalSize int64
	counts := map[string]int{}
	for _, run := range slices.Backward(listRunDirs(store)) {
		isExpired := now.Sub(run.Start) > MaxAge
		if paths.Exists(run.Dir + "/" + logName) {
			counts[run.ProjectKey]++
			totalSize += run.GetSize()
			isExpired = isExpired || counts[run.ProjectKey] > MaxRunsPerProject || totalSize > MaxStoreSize
		}
		if isExpired {
			run.removeUnlessLocked()
		}
	}
}

func (r Run) removeUnlessLocked() {
	lock := flock.New(r.Dir+"/"+logName, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if isLocked, err := lock.TryLock(); isLocked || errors.Is(err, fs.ErrNotExist) {
		_ = os.Remove(lock.Path()) // first, as in removeJournal
		_ = os.RemoveAll(r.Dir)    // the next Prune tries again
	}
}
