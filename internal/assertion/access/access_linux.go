package access

import (
	"cmp"
	"fmt"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/inotify"
)

// IsSupported says whether a Watch sees anything on this system.
const IsSupported = true

const (
	// Removals are left out. They leave a trace unless the name is made again,
	// and a sandbox removes its own mount points as it ends.
	changeEvents = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_MOVE | unix.IN_MOVE_SELF
	readEvents   = unix.IN_OPEN | unix.IN_ACCESS | unix.IN_CLOSE_NOWRITE
)

// descriptorPool keeps inotify descriptors for the next watch, since closing one takes
// longer than a sandbox's whole lifetime.
var descriptorPool struct {
	sync.Mutex
	fds []int
}

// AcquireDescriptor returns a non-blocking inotify instance with no watches. It may have old events.
func AcquireDescriptor() (int, error) {
	descriptorPool.Lock()
	defer descriptorPool.Unlock()
	if len(descriptorPool.fds) == 0 {
		return unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	}
	fd := descriptorPool.fds[0]
	descriptorPool.fds = descriptorPool.fds[1:]
	return fd, nil
}

// ReleaseDescriptor returns fd, whose watches must have been removed, to the pool.
func ReleaseDescriptor(fd int) {
	descriptorPool.Lock()
	defer descriptorPool.Unlock()
	descriptorPool.fds = append(descriptorPool.fds, fd)
}

// ClosePool closes the descriptors that no Watch is using.
func ClosePool() {
	descriptorPool.Lock()
	defer descriptorPool.Unlock()
	for _, fd := range descriptorPool.fds {
		_ = unix.Close(fd)
	}
	descriptorPool.fds = nil
}

// A Watch lets the kernel queue events until Stop. A queue that overflows is
// full of events about the targets, so an access never goes wholly unseen.
type Watch struct {
	fd    int
	paths map[int]string // by watch descriptor
}

// Start begins a watch, which the caller must Stop.
func Start(targets []Target) (*Watch, error) {
	fd, err := AcquireDescriptor()
	if err != nil {
		return nil, fmt.Errorf("create an inotify instance; raise fs.inotify.max_user_instances: %w", err)
	}
	w := &Watch{fd, map[int]string{}}
	for _, target := range targets {
		mask := uint32(changeEvents | unix.IN_DONT_FOLLOW)
		if target.IncludesReads {
			mask |= readEvents
		}
		wd, err := unix.InotifyAddWatch(fd, target.Path, mask)
		if err != nil {
			w.Stop()
			return nil, fmt.Errorf("watch %s: %w", target.Path, err)
		}
		w.paths[wd] = target.Path
	}
	return w, nil
}

// Stop ends the watch, and returns what it saw.
func (w *Watch) Stop() (seen Accesses) {
	for wd := range w.paths {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(wd)) // it went with its file, if that was removed
	}
	opened, changed := map[string]bool{}, map[string]bool{}
	w.drainEvents(func(path string, mask uint32) {
		switch {
		case mask&changeEvents != 0:
			if !changed[path] {
				seen.Changed = append(seen.Changed, path)
			}
			changed[path] = true
		case mask&unix.IN_ACCESS != 0:
			seen.Read = cmp.Or(seen.Read, path)
		case mask&unix.IN_ISDIR != 0: // Opening a directory shows nothing of it.
		case mask&unix.IN_OPEN != 0:
			opened[path] = true
			seen.Opened = cmp.Or(seen.Opened, path)
		case mask&unix.IN_CLOSE_NOWRITE != 0 && opened[path]:
			// A mapped file is read without an event. A close alone may be that of
			// the host's own earlier descriptor, which a fork kept open.
			seen.Read = cmp.Or(seen.Read, path)
		}
	})
	ReleaseDescriptor(w.fd)
	return seen
}

func (w *Watch) drainEvents(handle func(path string, mask uint32)) {
	inotify.Drain(w.fd, func(e inotify.Event) {
		if dir, ours := w.paths[e.Watch]; ours {
			handle(filepath.Join(dir, e.Name), e.Mask)
		}
	})
}
