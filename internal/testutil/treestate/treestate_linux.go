package treestate

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Describe returns, by relative path, all that an undo restores below root: the type, mode, owner, modification
// time, content, link target, user attribute "user.test", and the first path that names the same inode.
func Describe(t testing.TB, root string) map[string]string {
	t.Helper()
	tree, firstPaths := map[string]string{}, map[uint64]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		name, stat := strings.TrimPrefix(path, root), info.Sys().(*syscall.Stat_t)
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			if firstPaths[stat.Ino] == "" {
				firstPaths[stat.Ino] = name
			}
			content = fmt.Sprintf("%d %.4x %s", len(data), sha256.Sum256(data), firstPaths[stat.Ino])
		}
		attribute := make([]byte, 64)
		size, _ := unix.Lgetxattr(path, "user.test", attribute)
		tree[name] = fmt.Sprint(info.Mode(), stat.Uid, stat.Gid, info.ModTime().UnixNano(), " ", content, " ", string(attribute[:max(0, size)]))
		return nil
	}))
	return tree
}
