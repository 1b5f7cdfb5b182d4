//go:build unix

package paths

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIsWithin(t *testing.T) {
	for _, c := range []struct {
		path, dir string
		expected  bool
	}{{"/a", "/a", true}, {"/a/b", "/a", true}, {"/a", "/", true}, {"/ab", "/a", false}, {"/a", "/a/b", false}, {"/a", "", false}} {
		assert.Equal(t, c.expected, IsWithin(c.path, c.dir), "%+v", c)
	}
}

func TestExpand(t *testing.T) {
	for entry, expected := range map[string]string{"~": "/home", "~/a": "/home/a", "~a": "/dir/~a", "a/../b": "/dir/b", "/a//b/": "/a/b"} {
		assert.Equal(t, expected, Expand(entry, "/dir", "/home"), entry)
	}
}

func TestResolve(t *testing.T) {
	root := ResolveExisting(t.TempDir())
	for name, target := range map[string]string{"relative": "a/b", "absolute": root + "/relative", "loop": "loop"} {
		require.NoError(t, os.Symlink(target, root+"/"+name))
	}
	for _, c := range []struct {
		path, expected string
		linkCount      int
	}{{"/missing", "/missing", 0}, {"/relative/../c", "/a/c", 1}, {"/absolute", "/a/b", 2}, {"/loop", "/loop", 40}} {
		resolved, links := Resolve(root + c.path)
		assert.Equal(t, root+c.expected, resolved)
		assert.Len(t, links, c.linkCount, c.path)
	}
}

func TestFindRoot(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.MkdirAll(root+"/a/marker/b", 0o755))
	for dir, expected := range map[string]string{root + "/a/marker/b": root + "/a", root + "/a": root + "/a", root: ""} {
		assert.Equal(t, expected, FindRoot(dir, "marker"), dir)
	}
}
