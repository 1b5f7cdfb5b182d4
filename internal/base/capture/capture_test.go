package capture

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBufferLimit(t *testing.T) {
	for _, c := range []struct {
		limit               int
		keepEnd, overflowed bool
		expected            string
	}{{6, false, false, "abcdef"}, {4, false, true, "abcd"}, {4, true, true, "cdef"}, {0, true, true, ""}} {
		buffer := &Buffer{Limit: c.limit, KeepEnd: c.keepEnd}
		for _, chunk := range []string{"abc", "def"} {
			n, err := buffer.Write([]byte(chunk))
			require.NoError(t, err)
			assert.Equal(t, len(chunk), n)
		}
		assert.Equal(t, c.expected, buffer.String())
		assert.Equal(t, c.overflowed, buffer.Overflowed())
	}
}
