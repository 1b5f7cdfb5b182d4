package privatefd

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/testutil/filelock"
)

func TestReadKeepsTheProcesssLocks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	require.NoError(t, os.WriteFile(path, []byte("rows"), 0o600))
	lock := filelock.Acquire(t, path)
	var readers sync.WaitGroup
	for range 200 {
		readers.Go(func() {
			data, err := ReadFile(path)
			assert.NoError(t, err)
			assert.Equal(t, "rows", string(data))
			data, _ = ReadRegular(path, 2)
			assert.Equal(t, "ro", string(data))
			assert.NoError(t, Run(func() error { runtime.GC(); return nil }))
		})
	}
	readers.Wait()
	assert.True(t, lock.IsHeld())
	_, _ = os.ReadFile(path)
	assert.False(t, lock.IsHeld(), "an ordinary read drops the lock")
}

func TestRunHoldsNoPipeOpen(t *testing.T) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	started, released := make(chan struct{}), make(chan struct{})
	defer close(released)
	go func() {
		_ = Run(func() error {
			close(started)
			<-released
			return nil
		})
	}()
	<-started
	require.NoError(t, writer.Close())
	require.NoError(t, reader.SetReadDeadline(time.Now().Add(30*time.Second)))
	_, err = io.ReadAll(reader)
	assert.NoError(t, err)
}

func TestReadRegularRejectsAFIFO(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, unix.Mkfifo(path, 0o600))
	_, err := ReadRegular(path, 1)
	assert.ErrorContains(t, err, "not a regular file")
}
