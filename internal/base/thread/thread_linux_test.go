package thread

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRunDedicatedUsesANewThreadEachTime(t *testing.T) {
	seen, threadIDs := map[int]bool{os.Getpid(): true}, make(chan int)
	for range 20 {
		go RunDedicated(func() { threadIDs <- syscall.Gettid() })
		id := <-threadIDs
		assert.False(t, seen[id], "thread %d was reused", id)
		seen[id] = true
	}
}
