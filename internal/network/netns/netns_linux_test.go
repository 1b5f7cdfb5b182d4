package netns

import (
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOpenRefusesTheCallersOwnNamespace(t *testing.T) {
	_, err := Open(unix.Socket)
	assert.ErrorContains(t, err, "does not distinguish it from the caller's")
}

func TestHasListener(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	local := listener.Addr().(*net.TCPAddr).AddrPort()
	assert.True(t, HasListener(local))
	assert.False(t, HasListener(netip.AddrPortFrom(local.Addr().Next(), local.Port())))
	require.NoError(t, listener.Close())
	assert.False(t, HasListener(local))
}
