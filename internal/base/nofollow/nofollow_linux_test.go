package nofollow

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOpen(t *testing.T) {
	dir := t.TempDir()
	tree, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer tree.Close()
	longPath := strings.Repeat("/"+strings.Repeat("d", 200), 25)
	require.NoError(t, tree.MkdirAll(longPath[1:], 0o755))
	require.NoError(t, tree.MkdirAll("a/b", 0o755))
	require.NoError(t, tree.Symlink("a", "link"))
	require.NoError(t, tree.Symlink(".", longPath[1:]+"/link"))
	root, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(root)

	for path, expected := range map[string]error{
		"/":                                     nil,
		"/a/b":                                  nil,
		longPath:                                nil,
		"/link":                                 unix.ELOOP,
		"/link/b":                               unix.ELOOP,
		longPath + "/link":                      unix.ELOOP,
		"/missing":                              unix.ENOENT,
		"/..":                                   unix.EXDEV,
		"/" + strings.Repeat("n", unix.PathMax): unix.ENAMETOOLONG,
	} {
		fd, err := Open(root, path, 0)
		assert.Equal(t, expected, err, "%.40s (%d bytes)", path, len(path))
		if err == nil {
			require.NoError(t, unix.Close(fd))
		}
	}
}
