package watch

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
)

// pollInterval is for a directory that this user cannot read, and so cannot watch.
const pollInterval = 20 * time.Millisecond

// Paths is what one sandbox's mounts depend on. Only the last element of a path may be a symlink.
type Paths struct {
	Kept    []string // must not be moved, removed or replaced
	Missing []string // must not be created
}

// A Watch follows the Paths of one sandbox.
type Watch struct {
	onInvalid func(error)
	kept      map[string]paths.InodeID
	missing   []string

	// These are guarded by the package's mutex.
	subscriptions map[subscription]string // the path that each is about
	poll          *time.Timer
	stopped       bool
	err           error
}

// Start calls onInvalid, once and on another goroutine, when the host changes one of the watched paths.
func Start(watched Paths, onInvalid func(error)) (*Watch, error) {
	w := &Watch{onInvalid: onInvalid, kept: map[string]paths.InodeID{}, missing: watched.Missing}
	for _, path := range watched.Kept {
		w.kept[path], _ = paths.GetInodeID(path)
	}
	if w.isEmpty() {
		return w, nil
	}
	mu.Lock()
	defer mu.Unlock()
	if err := openInotify(); err != nil {
		return nil, fmt.Errorf("cannot watch the protected paths; raise fs.inotify.max_user_instances: %w", err)
	}
	drainEvents() // earlier events, such as the creation of placeholders, are irrelevant
	watches[w] = true
	if err := w.addWatches(); err != nil {
		w.stop()
		return nil, err
	}
	w.verifyPaths()
	return w, nil
}

func (w *Watch) isEmpty() bool { return len(w.kept)+len(w.missing) == 0 }

// addWatches watches for each path's name in its deepest existing ancestor, and for a move of any directory above that.
func (w *Watch) addWatches() error {
	a := watchBuilder{subscriptions: map[subscription]string{}, known: map[watchKey]int{}}
	for path := range w.kept {
		a.watchPath(path)
	}
	for _, path := range w.missing {
		a.watchPath(path)
	}
	w.setSubscriptions(a.subscriptions)
	if a.needsPolling && w.poll == nil {
		w.poll = time.AfterFunc(pollInterval, w.pollPaths)
	}
	return a.err
}

type watchKey struct {
	dir  string
	mask uint32
}

type watchBuilder struct {
	subscriptions map[subscription]string
	known         map[watchKey]int // watch descriptors, or -1
	needsPolling  bool
	err           error
}

func (a *watchBuilder) watchPath(path string) {
	const entries = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO | unix.IN_MOVE_SELF
	entry := path
	for ; entry != "/"; entry = filepath.Dir(entry) {
		if wd, _ := a.addWatch(filepath.Dir(entry), entries); wd >= 0 {
			a.subscriptions[subscription{wd, filepath.Base(entry)}] = path
			break
		}
	}
	for dir := filepath.Dir(entry); dir != "/"; dir = filepath.Dir(dir) {
		wd, isNew := a.addWatch(dir, unix.IN_MOVE_SELF)
		if !isNew {
			return
		} else if wd >= 0 {
			a.subscriptions[subscription{wd, ""}] = path
		}
	}
}

func (a *watchBuilder) addWatch(dir string, mask uint32) (wd int, isNew bool) {
	wd, known := a.known[watchKey{dir, mask}]
	if known {
		return wd, false
	}
	wd, err := unix.InotifyAddWatch(fd, dir, mask|unix.IN_MASK_ADD|unix.IN_ONLYDIR)
	switch err {
	case nil, unix.ENOENT, unix.ENOTDIR:
	case unix.ENOSPC, unix.ENOMEM:
		a.err = fmt.Errorf("cannot watch %s; raise fs.inotify.max_user_watches: %w", dir, err)
	default:
		a.needsPolling = true
	}
	a.known[watchKey{dir, mask}] = wd
	return wd, true
}

func (w *Watch) pollPaths() {
	mu.Lock()
	defer mu.Unlock()
	if !w.stopped {
		w.verifyPaths()
		w.poll.Reset(pollInterval)
	}
}

// handleChange takes an event about path, or about an ancestor of it. An empty path means that events were lost.
func (w *Watch) handleChange(path string) {
	if _, kept := w.kept[path]; kept { // it may have been restored since, after being read
		w.invalidate(newReplacedError(path))
		return
	}
	// Verify after moving the watches, so that no change falls between the two.
	for moved := true; moved && w.err == nil; {
		before := w.subscriptions
		w.invalidate(w.addWatches())
		moved = !maps.Equal(before, w.subscriptions)
	}
	w.verifyPaths()
}

func newReplacedError(path string) error {
	return fmt.Errorf("%s was moved, removed or replaced on the host, which lifts its protection; it may have been read or changed", path)
}

func (w *Watch) verifyPaths() {
	for path, was := range w.kept {
		if id, _ := paths.GetInodeID(path); id != was {
			w.invalidate(newReplacedError(path))
		}
	}
	if i := slices.IndexFunc(w.missing, placeholder.IsOccupied); i >= 0 {
		w.invalidate(fmt.Errorf("%s was made after the sandbox started, so it cannot be hidden; it may have been read", w.missing[i]))
	}
}

func (w *Watch) invalidate(err error) {
	if w.err == nil && err != nil {
		w.err = err
		go w.onInvalid(err)
	}
}

// Err returns the change that has invalidated the mounts so far, or nil.
func (w *Watch) Err() error {
	if w.isEmpty() {
		return nil
	}
	mu.Lock()
	defer mu.Unlock()
	if !w.stopped {
		drainEvents()
	}
	if !w.stopped && w.poll != nil {
		w.verifyPaths()
	}
	return w.err
}

// Stop ends the watch.
func (w *Watch) Stop() {
	mu.Lock()
	defer mu.Unlock()
	w.stop()
}

func (w *Watch) stop() {
	w.stopped = true
	w.setSubscriptions(nil)
	delete(watches, w)
	if w.poll != nil {
		w.poll.Stop()
	}
}
