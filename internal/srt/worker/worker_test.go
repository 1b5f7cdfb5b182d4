//go:build linux || darwin

package worker

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestResponseCacheRejectsModifiedFiles(t *testing.T) {
	for name, c := range map[string]struct {
		modify            func([]byte) []byte
		installation, key string
		isHit             bool
	}{
		"unchanged":            {slices.Clone[[]byte], "a", "key", true},
		"another key":          {slices.Clone[[]byte], "a", "other", false},
		"another installation": {slices.Clone[[]byte], "b", "key", false},
		"truncated":            {func(data []byte) []byte { return data[:3] }, "a", "key", false},
		"edited":               {func(data []byte) []byte { return append(data, '0') }, "a", "key", false},
	} {
		dir := t.TempDir()
		newCache := func(installation string) *responseCache {
			return &responseCache{dir: dir, installation: installation, entries: map[string][]byte{}}
		}
		storeCached(newCache("a"), "key", 42)
		path := filepath.Join(dir, newCache("a").getEntryName("key"))
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, c.modify(data), 0o600))
		var response int
		assert.Equal(t, c.isHit, loadCached(newCache(c.installation), c.key, &response), name)
		assert.Equal(t, c.isHit, response == 42, name)
	}
}

func TestRetryRepeatsOnlyWorkerFailures(t *testing.T) {
	for cause, expectedCount := range map[error]int{nil: 1, io.EOF: 1, ErrDied: 4, errStalled: 4} {
		count := 0
		_, err := Retry(func() (int, error) {
			count++
			return 0, cause
		})
		assert.Equal(t, cause, err)
		assert.Equal(t, expectedCount, count, cause)
	}
}
