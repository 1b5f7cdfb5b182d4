//go:build linux

package srtexec_test

import (
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

type usage struct{ heapKiB, fds, goroutines, workerKiB, workerFDs int }

func measureUsage(t *testing.T) usage {
	var stats runtime.MemStats
	for range 3 { // a Cmd's report goes one collection after it
		runtime.GC()
		time.Sleep(20 * time.Millisecond)
	}
	runtime.ReadMemStats(&stats)
	worker := "/proc/" + strconv.Itoa(findDescendants(workerArgs)[0].pid)
	rss, _ := strconv.Atoi(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindStringSubmatch(testenv.ReadFile(t, worker+"/status"))[1])
	return usage{int(stats.HeapAlloc >> 10), len(listNames(t, "/proc/self/fd")), runtime.NumGoroutine(), rss, len(listNames(t, worker+"/fd"))}
}

// `make stress` sets SRTKIT_COMMANDS to 10,000.
func TestResourcesStayFlat(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	r := newIsolatedFixture(t, srtexec.Settings{Filesystem: writableWorkDir, Network: srtexec.Network{AllowedDomains: []string{"127.0.0.1:1025"}}})
	instance, quarter := r.openInstance(), getTestSize(t, "SRTKIT_COMMANDS", 100)/4
	var after []usage
	for range 4 {
		began := time.Now()
		for range quarter {
			require.NoError(t, r.newCommand("true").Run())
			require.NoError(t, instance.Command("true").Run())
		}
		each := time.Since(began) / time.Duration(quarter)
		after = append(after, measureUsage(t))
		t.Logf("after %d of each kind: %+v, %v a pair", len(after)*quarter, after[len(after)-1], each)
	}
	first, last := after[0], after[3]
	assert.Equal(t, first.fds, last.fds)
	assert.Equal(t, first.workerFDs, last.workerFDs)
	assert.Equal(t, first.goroutines, last.goroutines)
	assert.Less(t, last.heapKiB, first.heapKiB+256)
	assert.Less(t, last.workerKiB, first.workerKiB+40<<10)
}

func TestManyPoliciesAtOnce(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	base := newIsolatedFixture(t, srtexec.Settings{})
	var sessions []*session
	for i := range 100 {
		r := base.withAllowedDomains(fmt.Sprint("127.0.0.1:", 2000+i))
		if i < 64 {
			sessions = append(sessions, startSession(t, r.newShell("read line; echo done")))
		} else {
			requireSuccess(t, r.newCommand("true"))
		}
	}
	assert.Len(t, findDescendants(workerArgs), 1, "allow lists need no worker of their own")
	for _, s := range sessions {
		out, err := s.closeAndWait()
		require.NoError(t, err)
		require.Equal(t, "done\n", out)
	}

	// Deny lists do, so these take turns.
	var most atomic.Int32
	var wg sync.WaitGroup
	for i := range getTestSize(t, "SRTKIT_POLICIES", 16) {
		wg.Go(func() {
			s, err := srtexec.New(srtexec.Config{Settings: srtexec.Settings{Network: srtexec.Network{DeniedDomains: []string{fmt.Sprint("127.0.0.1:", 2000+i)}}}})
			if assert.NoError(t, err) {
				most.Store(max(most.Load(), int32(len(findDescendants(workerArgs)))))
				assert.NoError(t, s.Command("true").Run())
				assert.NoError(t, s.Close())
			}
		})
	}
	wg.Wait()
	assert.LessOrEqual(t, most.Load(), int32(13), "twelve, and one on its way out")
	t.Logf("at most %d workers", most.Load())
}
