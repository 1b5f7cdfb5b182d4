//go:build linux || darwin

package agent

import (
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/internal/reexec/wire"
)

func TestNewFailureKeepsTheErrno(t *testing.T) {
	for err, errno := range map[error]syscall.Errno{syscall.ENOENT: syscall.ENOENT, os.NewSyscallError("socket", syscall.EMFILE): syscall.EMFILE, io.EOF: 0} {
		assert.Equal(t, &wire.Failed{ID: 7, Reason: err.Error(), Errno: errno}, newFailure(7, err))
	}
}
