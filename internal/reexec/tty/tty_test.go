//go:build linux || darwin

package tty

import (
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCopySize(t *testing.T) {
	var slaves [2]int
	for i := range slaves {
		master, slave, err := Open()
		require.NoError(t, err)
		defer syscall.Close(master)
		defer syscall.Close(slave)
		assert.True(t, IsTerminal(slave))
		slaves[i] = slave
	}
	require.NoError(t, Ioctl(slaves[0], syscall.TIOCSWINSZ, unsafe.Pointer(&[4]uint16{24, 80})))
	assert.True(t, CopySize(slaves[1], slaves[0]))
	assert.False(t, CopySize(slaves[1], slaves[0]), "the sizes are already equal")
	assert.False(t, IsTerminal(-1))
}
