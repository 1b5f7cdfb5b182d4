//go:build linux || darwin

package agent

import (
	"syscall"

	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// makeSockets returns an unbound socket for each address, or NoFD if its family is disabled. The caller binds
// them: as the owner of the user namespace it may use ports below 1024, and the agent may not.
func makeSockets(addresses []wire.Address) (sockets []int) {
	for _, address := range addresses {
		family, _ := address.Sockaddr()
		fd, err := wire.NewSocket(family)
		if err != nil {
			fd = wire.NoFD
		}
		sockets = append(sockets, fd)
	}
	return sockets
}

// makeSocket runs on the thread that starts commands, so none can inherit the socket.
func makeSocket(m *wire.MakeSocket) wire.Message {
	fd, err := syscall.Socket(m.Domain, m.Type, m.Protocol)
	if err != nil {
		return newFailure(m.ID, err)
	}
	return &wire.Dialed{ID: m.ID, Socket: fd}
}

// makePair runs on the thread that starts commands, so none can inherit the sockets.
func makePair(id wire.ID) wire.Message {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET, 0)
	if err != nil {
		return newFailure(id, err)
	}
	return &wire.Paired{ID: id, Sockets: pair}
}

func dialAddress(m *wire.Dial) wire.Message {
	family, addr := m.To.Sockaddr()
	fd, err := wire.NewSocket(family)
	if err != nil {
		return newFailure(m.ID, err)
	}
	for err = syscall.EINTR; err == syscall.EINTR; {
		err = syscall.Connect(fd, addr)
	}
	if err != nil && err != syscall.EISCONN {
		_ = syscall.Close(fd)
		return newFailure(m.ID, err)
	}
	return &wire.Dialed{ID: m.ID, Socket: fd}
}
