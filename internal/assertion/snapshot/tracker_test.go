//go:build linux

package snapshot

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func changeRandomly(random *rand.Rand, dir string) {
	pickPath := func() string {
		path := dir
		for range 1 + random.IntN(3) {
			path = filepath.Join(path, []string{"a", "-b", "a.c"}[random.IntN(3)])
		}
		return path
	}
	path, other, content := pickPath(), pickPath(), fmt.Append(nil, random.Uint64())
	switch random.IntN(9) { // Many of these fail, which is a valid case too.
	case 0:
		_ = os.MkdirAll(path, 0o755)
	case 1, 2:
		_ = os.WriteFile(path, content, 0o644)
	case 3:
		_ = os.RemoveAll(path)
	case 4:
		_ = syscall.Rename(path, other)
	case 5:
		_ = os.Symlink(filepath.Base(other), path)
	case 6:
		_ = os.Chmod(path, os.FileMode(0o700+random.IntN(0o100)))
	case 7:
		_ = os.Link(path, other)
	case 8:
		if os.Link(path, dir+".link") == nil {
			if info, _ := os.Lstat(path); info.Mode().IsRegular() {
				_ = os.WriteFile(dir+".link", content, 0o644)
			}
			_ = os.Remove(dir + ".link")
		}
	}
}

func TestIncrementalCaptureMatchesFullCapture(t *testing.T) {
	for seed := range uint64(20) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		tracker := NewTracker(dir)
		for range 40 {
			for range 1 + random.IntN(12) {
				changeRandomly(random, dir)
			}
			actual, err := tracker.Capture()
			require.NoError(t, err)
			fresh := NewTracker(dir)
			expected, err := fresh.Capture()
			fresh.Close()
			require.NoError(t, err)
			require.Equal(t, maps.Collect(expected.All), maps.Collect(actual.All), "seed %d", seed)
			require.Equal(t, fresh.byteCount, tracker.byteCount, "seed %d", seed)
		}
		tracker.Close()
	}
}

func TestCaptureReadsOnlyWhatChanged(t *testing.T) {
	dir := t.TempDir()
	for i := range 500 {
		require.NoError(t, os.WriteFile(fmt.Sprint(dir, "/", i), []byte("old"), 0o644))
	}
	tracker := NewTracker(dir)
	defer tracker.Close()
	before, err := tracker.Capture()
	require.NoError(t, err)

	file, err := os.OpenFile(dir+"/7", os.O_RDWR, 0)
	require.NoError(t, err)
	mapping, err := syscall.Mmap(int(file.Fd()), 0, 3, syscall.PROT_WRITE, syscall.MAP_SHARED)
	require.NoError(t, err)
	copy(mapping, "new")
	require.NoError(t, syscall.Munmap(mapping))
	require.NoError(t, file.Close())
	after, err := tracker.Capture()
	require.NoError(t, err)
	require.Equal(t, []string{"7"}, before.ListChanged(after))

	require.NoError(t, before.Restore(dir, after))
	restored, err := tracker.Capture()
	require.NoError(t, err)
	require.Empty(t, before.ListChanged(restored))
	require.Same(t, before.base, restored.base)
	require.Len(t, restored.changes, 2) // "7" and its parent
}
