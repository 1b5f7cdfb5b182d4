package placeholder

import (
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLastReleaseRemovesThePlaceholder(t *testing.T) {
	for _, fileType := range []FileType{Socket, File, Dir} {
		dir := t.TempDir()
		path := dir + "/missing"
		var sets []*Set
		for _, record := range []string{"/first", "/second"} {
			set, err := NewSet(dir+"/lock", dir+record)
			require.NoError(t, err)
			_, isPlaceholder, err := set.Acquire(path, fileType)
			require.NoError(t, err)
			assert.True(t, isPlaceholder)
			sets = append(sets, set)
		}
		sets[0].Release()
		assert.True(t, Is(path), "type %d", fileType)
		sets[1].Release()
		_, err := os.Lstat(path)
		assert.ErrorIs(t, err, fs.ErrNotExist)
	}
}

func TestAnExistingFileIsKept(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/file", nil, 0o400))
	set, err := NewSet(dir+"/lock", dir+"/record")
	require.NoError(t, err)
	_, isPlaceholder, err := set.Acquire(dir+"/file", File)
	require.NoError(t, err)
	assert.False(t, isPlaceholder)
	set.Release()
	assert.True(t, IsOccupied(dir+"/file"))
}
