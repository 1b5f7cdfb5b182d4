//go:build unix

package atomicfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWriteKeepsTheExistingMode(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	for _, c := range []struct {
		content string
		mode    os.FileMode
	}{{"first", 0o640}, {"second", 0o600}} {
		require.NoError(t, Write(path, []byte(c.content), c.mode))
		data, _ := os.ReadFile(path)
		assert.Equal(t, c.content, string(data))
		info, _ := os.Stat(path)
		assert.EqualValues(t, 0o640, info.Mode())
	}
	entries, _ := os.ReadDir(dir)
	assert.Len(t, entries, 1, "a temporary file remains")
}
