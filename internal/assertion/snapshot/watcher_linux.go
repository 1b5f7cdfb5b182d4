package snapshot

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/assertion/access"
	"github.com/srtkit/srtkit/internal/base/inotify"
)

const (
	entryEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	// A write through a shared mapping causes only IN_CLOSE_WRITE.
	inodeEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE
)

// watchCount is the number of watches of all watchers, which getWatchLimit bounds.
var watchCount atomic.Int64

// getWatchLimit leaves most of the user's watches to package access and to other programs.
var getWatchLimit = sync.OnceValue(func() int64 {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	limit, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return limit / 2
})

// A watcher has an inotify watch on each inode of a tree. Watching only the directories
// would miss a write through a hard link. Its methods accept nil, which watches nothing.
type watcher struct {
	dir   string
	fd    int
	paths map[int]map[string]bool // by watch descriptor; some may since name another inode
}

// newWatcher returns nil if there is no inotify instance to be had.
func newWatcher(dir string) *watcher {
	fd, err := access.AcquireDescriptor()
	if err != nil {
		return nil
	}
	return &watcher{dir, fd, map[int]map[string]bool{}}
}

// addWatches reports whether every one of paths is watched.
func (w *watcher) addWatches(paths []string) bool {
	if w == nil || watchCount.Load()+int64(len(paths)) > getWatchLimit() {
		return false
	}
	for _, path := range paths {
		wd, err := unix.InotifyAddWatch(w.fd, filepath.Join(w.dir, path), entryEvents|inodeEvents|unix.IN_DONT_FOLLOW)
		if err != nil {
			return false
		}
		if w.paths[wd] == nil {
			w.paths[wd] = map[string]bool{}
			watchCount.Add(1)
		}
		w.paths[wd][path] = true
	}
	return true
}

// takeStalePaths returns the paths that had events since its last call, each with whether
// the directory entry itself changed. isComplete is false if events may have been lost.
func (w *watcher) takeStalePaths() (stale map[string]bool, isComplete bool) {
	if w == nil {
		return nil, false
	}
	stale, isComplete = map[string]bool{}, true
	inotify.Drain(w.fd, func(event inotify.Event) {
		isComplete = isComplete && event.Mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) == 0
		for dir := range w.paths[event.Watch] {
			path := filepath.Join(dir, event.Name)
			stale[path] = stale[path] || event.Mask&entryEvents != 0
		}
		if event.Mask&unix.IN_IGNORED != 0 && w.paths[event.Watch] != nil {
			delete(w.paths, event.Watch)
			watchCount.Add(-1)
		}
	})
	return stale, isComplete
}

func (w *watcher) close() {
	if w == nil {
		return
	}
	for wd := range w.paths {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(wd)) // It fails if the inode was removed.
	}
	watchCount.Add(-int64(len(w.paths)))
	inotify.Drain(w.fd, func(inotify.Event) {})
	access.ReleaseDescriptor(w.fd)
}
