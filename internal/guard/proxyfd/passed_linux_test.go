package proxyfd

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestClassifyDescriptor(t *testing.T) {
	dir := testenv.MakeTempDir(t)
	file := testenv.WriteFile(t, dir+"/file", "content")
	for _, row := range []struct {
		path                 string
		flags, number        int
		isHarmless, isOutput bool
	}{
		{"/dev/null", unix.O_RDWR, 1, true, true},
		{"/dev/null", unix.O_PATH, 3, false, false},
		{dir, unix.O_RDONLY, 3, false, false},
		{file, unix.O_RDONLY, 0, false, false},
		{file, unix.O_WRONLY, 3, false, true},
		{file, unix.O_RDWR, 2, false, true},
		{file, unix.O_RDWR, 3, false, false},
		{file, unix.O_RDWR | unix.O_APPEND, 3, false, true},
	} {
		fd, err := unix.Open(row.path, row.flags|unix.O_CLOEXEC, 0)
		require.NoError(t, err)
		passed, err := inspectDescriptor(row.number, fd)
		require.NoError(t, err)
		assert.Equal(t, row.isHarmless, passed.isHarmless(), "%+v", row)
		assert.Equal(t, row.isOutput, passed.isOutput(), "%+v", row)
		require.NoError(t, unix.Close(fd))
	}
}
