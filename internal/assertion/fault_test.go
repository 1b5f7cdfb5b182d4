package assertion

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/internal/policy/intercept"
)

func TestApplyFaults(t *testing.T) {
	for _, c := range []struct {
		limit, size, remaining int64
		expected               intercept.Reply
		isTriggered            bool
	}{
		{0, 1, 0, intercept.Reply{Errno: syscall.ENOSPC}, true},
		{5, 5, 0, intercept.Reply{Value: 5}, false},
		{5, 6, 0, intercept.Reply{Value: 5}, true},
		{5, 2, 3, intercept.Reply{Value: 2}, false},
		{5, intercept.UnknownSize, 5, intercept.Reply{}, false},
		{0, intercept.UnknownSize, 0, intercept.Reply{Errno: syscall.ENOSPC}, true},
	} {
		wider, fault := &writeFault{errno: syscall.EIO, remaining: 100}, &writeFault{errno: syscall.ENOSPC, remaining: c.limit}
		assert.Equal(t, c.expected, applyFaults([]*writeFault{wider, fault}, c.size, true), c)
		assert.Equal(t, writeFault{errno: syscall.ENOSPC, remaining: c.remaining, isTriggered: c.isTriggered}, *fault)
		assert.Equal(t, writeFault{errno: syscall.EIO, remaining: 100 - c.expected.Value}, *wider)
	}
}
