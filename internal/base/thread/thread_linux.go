// Package thread runs functions that change the state of their operating system thread.
package thread

import (
	"os"
	"runtime"
	"syscall"
)

// RunDedicated runs f on a thread that ends with the calling goroutine, so that
// f may change the thread permanently. Call it in a go statement.
func RunDedicated(f func()) {
	runtime.LockOSThread()
	if syscall.Gettid() != os.Getpid() {
		f()
		return
	}
	// The main thread never ends, and /proc/self describes it. Holding it keeps the next goroutine off it.
	defer runtime.UnlockOSThread()
	moved := make(chan struct{})
	go RunDedicated(func() {
		close(moved)
		f()
	})
	<-moved
}
