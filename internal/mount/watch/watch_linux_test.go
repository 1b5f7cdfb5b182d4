package watch

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/inotify"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func startTestWatch(t *testing.T) (w *Watch, run func(script string)) {
	dir := testenv.MakeTempDir(t)
	w, err := Start(Paths{Kept: []string{testenv.WriteFile(t, dir+"/a/b/kept", "")}, Missing: []string{dir + "/c/d/missing"}}, func(error) {})
	require.NoError(t, err)
	t.Cleanup(w.Stop)
	return w, func(script string) {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir = dir
		require.NoError(t, cmd.Run(), script)
	}
}

func TestHostChangesInvalidateWatch(t *testing.T) {
	for script, isInvalid := range map[string]bool{
		"echo edited >>a/b/kept; chmod 600 a/b/kept; touch a/b/other; rm a/b/other": false,
		"mkdir -p c/d; touch c/d/other; rm -r c":                                    false,
		"rm a/b/kept":                                                               true,
		"touch new; mv new a/b/kept":                                                true,
		"mv a/b/kept away; mv away a/b/kept":                                        true,
		"mv a elsewhere":                                                            true,
		"mkdir -p c/d; touch c/d/missing":                                           true,
		"mkdir -p x/d; touch x/d/missing; mv x c":                                   true,
		"mkdir -p c/d; sleep 0.05; mv c old; mkdir -p c/d; touch c/d/missing":       true,
		"mkdir -p c/d; sleep 0.05; rm -r c; mkdir -p c/d; touch c/d/missing":        true,
	} {
		w, run := startTestWatch(t)
		run(script)
		assert.Equal(t, isInvalid, w.Err() != nil, script)
	}
}

func TestQueueOverflowInvalidatesOnlyChangedWatches(t *testing.T) {
	untouched, _ := startTestWatch(t)
	touched, run := startTestWatch(t)
	mu.Lock()
	run("touch new; mv new a/b/kept")
	inotify.Drain(fd, func(inotify.Event) {})
	deliverEvent(subscription{wd: -1}, unix.IN_Q_OVERFLOW)
	mu.Unlock()
	assert.NoError(t, untouched.Err())
	assert.Error(t, touched.Err())
}
