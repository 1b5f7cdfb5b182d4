package inotify

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestDrainReadsEveryQueuedEvent(t *testing.T) {
	dir := t.TempDir()
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(fd)
	watch, err := unix.InotifyAddWatch(fd, dir, unix.IN_CREATE)
	require.NoError(t, err)
	var expected, actual []Event
	for length := 1; length < 256; length += 5 { // more than one read buffer
		name := strings.Repeat("a", length)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		expected = append(expected, Event{watch, unix.IN_CREATE, name})
	}
	Drain(fd, func(event Event) { actual = append(actual, event) })
	assert.Equal(t, expected, actual)
}
