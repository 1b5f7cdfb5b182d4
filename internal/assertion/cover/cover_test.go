package cover

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMergeFiles(t *testing.T) {
	own, other := strings.Repeat("a", 32), strings.Repeat("b", 32)
	newMetadata := func(mode string) string { return "\x00cvm" + strings.Repeat("\x00", 44) + mode }
	for _, c := range []struct {
		name, content, expected string
		isError                 bool
	}{
		{"covmeta." + own, newMetadata("\x01"), "covmeta." + own, false},
		{"covmeta." + other, newMetadata("\x01"), "covmeta." + other + "-" + own, false},
		{"covcounters." + other + ".7.123", "", "covcounters." + other + "-" + own + ".7.123", false},
		{"covmeta." + other, newMetadata("\x03"), "", true},
		{"covmeta." + other, "short", "", true},
		{"tmp.covcounters." + other + ".7.123", "", "", false},
		{"metafiles.txt", "", "", false},
	} {
		dir, outputDir := t.TempDir(), t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, c.name), []byte(c.content), 0o644))
		entries, _ := os.ReadDir(dir)
		assert.Equal(t, c.isError, mergeFiles(dir, entries, outputDir, metadata{own, 1}) != nil, c.name)
		actual := ""
		merged, _ := os.ReadDir(outputDir)
		for _, entry := range merged {
			actual += entry.Name()
		}
		assert.Equal(t, c.expected, actual)
	}
}
