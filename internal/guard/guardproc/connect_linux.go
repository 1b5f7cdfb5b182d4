package guardproc

import (
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/guard"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// forwardConnect is Events.Connecting in the guard's process.
func (g *servedGuard) forwardConnect(commandID guard.CommandID, request guard.ConnectRequest) guard.ConnectResult {
	reply, err := g.peer.sendRequest(message{Op: opConnecting, Subject: g.id, CommandID: commandID, ConnectRequest: request, fds: []int{request.Socket}}, nil)
	if err != nil { // the caller has died, or has no free descriptor
		return guard.ConnectResult{Errno: unix.ENOBUFS}
	}
	return reply.ConnectResult
}

// handleConnect passes the message from forwardConnect to the caller's events.
func handleConnect(events guard.Events, m message) guard.ConnectResult {
	m.ConnectRequest.Socket = m.fds[0]
	if m.fds[0] != wire.NoFD {
		defer unix.Close(m.fds[0])
	}
	return events.Connecting(m.CommandID, m.ConnectRequest)
}
