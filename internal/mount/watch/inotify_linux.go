package watch

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/inotify"
)

// The process has one inotify instance: a user may have only 128, and
// closing one takes longer than a sandbox's lifetime.
var (
	mu        sync.Mutex
	file      *os.File
	fd        int
	reading   chan struct{} // closed when the goroutine that reads file has ended
	watches   = map[*Watch]bool{}
	listeners = map[subscription][]*Watch{}
	users     = map[int]int{} // how many subscriptions each watch descriptor serves

)

// A subscription is a name in a watched directory. The empty name is the directory itself.
type subscription struct {
	wd   int
	name string
}

func openInotify() (err error) {
	if file != nil {
		return nil
	}
	fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	file = os.NewFile(uintptr(fd), "inotify")
	reading = make(chan struct{})
	go readEvents(file, reading)
	return nil
}

func readEvents(f *os.File, done chan struct{}) {
	defer close(done)
	raw, _ := f.SyscallConn()
	_ = raw.Read(func(uintptr) bool { // it returns when f is closed
		mu.Lock()
		defer mu.Unlock()
		if file == f {
			drainEvents()
		}
		return false
	})
}

// setSubscriptions replaces the watch's subscriptions.
func (w *Watch) setSubscriptions(subscriptions map[subscription]string) {
	for i := range subscriptions {
		listeners[i] = append(listeners[i], w)
		users[i.wd]++
	}
	for i := range w.subscriptions {
		at := slices.Index(listeners[i], w)
		listeners[i] = slices.Delete(listeners[i], at, at+1)
		if len(listeners[i]) == 0 {
			delete(listeners, i)
		}
		users[i.wd]--
		if users[i.wd] == 0 {
			delete(users, i.wd)
			_, _ = unix.InotifyRmWatch(fd, uint32(i.wd)) // it fails if the directory has gone
		}
	}
	w.subscriptions = subscriptions
}

func drainEvents() {
	inotify.Drain(fd, func(e inotify.Event) { deliverEvent(subscription{e.Watch, e.Name}, e.Mask) })
}

func deliverEvent(about subscription, mask uint32) {
	if mask&unix.IN_Q_OVERFLOW != 0 {
		for w := range watches {
			w.handleChange("")
		}
	}
	for _, w := range slices.Clone(listeners[about]) {
		w.handleChange(w.subscriptions[about])
	}
}

// Trim closes the inotify instance if nothing is watched.
func Trim() {
	mu.Lock()
	f, done := file, reading
	if len(watches) > 0 || f == nil {
		mu.Unlock()
		return
	}
	file = nil
	mu.Unlock()
	_ = f.Close()
	<-done
}
