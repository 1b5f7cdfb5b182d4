package guardproc

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestPeerRequests(t *testing.T) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	client := newPeer(fds[0], nil)
	server := newPeer(fds[1], func(m message, canceled <-chan struct{}) message {
		switch m.Op {
		case opApprove:
			return message{Yes: true}
		case opConnecting:
			<-canceled
			return replyWithError(unix.ECANCELED)
		}
		return replyWithError(fmt.Errorf("handle operation %d: %w", m.Op, unix.ENOSYS))
	})
	go client.serveMessages()
	go server.serveMessages()
	canceled := make(chan struct{})
	close(canceled)
	for requested, expected := range map[op]error{opApprove: nil, opConnecting: unix.ECANCELED, opStartGuard: unix.ENOSYS} {
		reply, err := client.sendRequest(message{Op: requested}, canceled)
		assert.ErrorIs(t, err, expected)
		assert.Equal(t, expected == nil, reply.Yes)
	}
	server.conn.Close()
	_, err = client.sendRequest(message{Op: opApprove}, nil)
	assert.Equal(t, ErrDied, err)
}
