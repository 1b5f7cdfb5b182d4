package launchid

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This is the form that macOS uses, but it works on any Unix.
func TestAPathByNameEncodesTheIDAndLeadsToTheExecutable(t *testing.T) {
	self, _ := os.Executable()
	running, err := os.Stat(self)
	require.NoError(t, err)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, want := range []ID{{Caller: 77, Broker: 1, Program: 6}, {Caller: 1, Broker: 2, Program: 3, Dir: dir}} {
		got, ok := parseByName(want.encodeByName())
		assert.True(t, ok)
		assert.Equal(t, want, got)
		there, _ := os.Stat(want.encodeByName())
		assert.True(t, os.SameFile(running, there))
	}
	_, ok := parseByName("/../../../.." + self)
	assert.False(t, ok)
}
