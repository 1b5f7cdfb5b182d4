//go:build linux || darwin

package rundir

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIsOwnedByUser(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, errors.Join(os.Mkdir(root+"/private", 0o700), os.Mkdir(root+"/shared", 0o700), os.Chmod(root+"/shared", 0o750), os.Symlink("private", root+"/link")))
	for name, expected := range map[string]bool{"private": true, "shared": false, "link": false, "missing": false} {
		assert.Equal(t, expected, isOwnedByUser(root+"/"+name), name)
	}
}

func TestRemoveStaleDirsKeepsLockedOnes(t *testing.T) {
	root := t.TempDir()
	lock, err := createLockedDir(root+"/live", syscall.LOCK_EX)
	require.NoError(t, err)
	defer lock.Close()
	require.NoError(t, errors.Join(os.MkdirAll(root+"/stale/a/b", 0o700), os.Chmod(root+"/stale/a", 0)))
	removeStaleDirs(root)
	assert.DirExists(t, root+"/live")
	assert.NoDirExists(t, root+"/stale")
}
