//go:build linux || darwin

package relay

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newTCPPair(t *testing.T) (client, server *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	client, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	require.NoError(t, err)
	server, err = listener.AcceptTCP()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func TestCopyStreamPropagatesEOFAndReset(t *testing.T) {
	for _, size := range []int{1, 10 * spliceThreshold} {
		for _, expected := range []error{io.EOF, syscall.ECONNRESET} {
			sender, source := newTCPPair(t)
			destination, receiver := newTCPPair(t)
			go copyStream(destination, source, nil)
			sent, received := make([]byte, size), make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
			go sender.Write(sent) //nolint:errcheck // ReadFull fails too
			_, err := io.ReadFull(receiver, received)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(sent, received))
			endStream(sender, expected)
			_, err = receiver.Read(received)
			assert.ErrorIs(t, err, expected)
		}
	}
}
