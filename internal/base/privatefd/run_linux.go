package privatefd

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/thread"
)

// Run calls f on a thread that has a descriptor table of its own. f must close
// all that it opens, and must not use a descriptor that was opened elsewhere,
// hand one to another goroutine, name one through /proc/self, or start a process.
func Run(f func() error) error {
	kept := getRuntimeDescriptors()
	result := make(chan error, 1)
	go thread.RunDedicated(func() {
		unshareTable(kept)
		result <- f()
	})
	return <-result
}

// unshareTable closes the thread's copies of all descriptors but kept, since they
// would hold pipes open. Docker's filter forbids unshare(2), and close_range(2)
// needs Linux 5.9. Where both fail, no sandbox can start either.
func unshareTable(kept []int) {
	if kept == nil || unix.CloseRange(uint(kept[len(kept)-1]+1), math.MaxUint32, unix.CLOSE_RANGE_UNSHARE) != nil {
		_ = unix.Unshare(unix.CLONE_FILES)
		return
	}
	for i, fd := range kept[1:] {
		if first := kept[i] + 1; first < fd {
			_ = unix.CloseRange(uint(first), uint(fd-1), 0) // it has just worked
		}
	}
}

// runtimeDescriptors caches the result of getRuntimeDescriptors.
var runtimeDescriptors atomic.Pointer[[]int]

// getRuntimeDescriptors returns, sorted, the descriptors that the standard library
// may use from any thread, or nil if they cannot be listed now. They are those
// of the runtime's poller, and the log to which package os writes under go test.
func getRuntimeDescriptors() []int {
	if cached := runtimeDescriptors.Load(); cached != nil {
		return *cached
	}
	dir, err := os.Open("/proc/self/fd") // this also starts the poller
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	kept, hasLog := []int{0, 1, 2}, testLog == ""
	for _, name := range names {
		target, _ := os.Readlink("/proc/self/fd/" + name)
		isLog := testLog != "" && filepath.Base(target) == filepath.Base(testLog)
		if isLog || target == "anon_inode:[eventpoll]" || target == "anon_inode:[eventfd]" {
			fd, _ := strconv.Atoi(name)
			kept, hasLog = append(kept, fd), hasLog || isLog
		}
	}
	slices.Sort(kept)
	if hasLog { // otherwise the tests have yet to open it
		runtimeDescriptors.Store(&kept)
	}
	return kept
}

// testLog is the file in which go test has a test binary list the files that it opens, or "".
var testLog = func() string {
	for _, arg := range os.Args {
		if path, found := strings.CutPrefix(arg, "-test.testlogfile="); found {
			return path
		}
	}
	return ""
}()
