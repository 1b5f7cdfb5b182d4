package resolver

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
)

// maxQuerySize is more than a header and one question. The rest of a query is ignored.
const maxQuerySize = 512

// ServePackets answers UDP queries until conn is closed.
func (r *Resolver) ServePackets(conn net.PacketConn) {
	for query := make([]byte, maxQuerySize); ; {
		size, client, err := conn.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if response := r.Answer(query[:size]); response != nil {
			_, _ = conn.WriteTo(response, client) // the client retries
		}
	}
}

// ServeStream answers the length-prefixed queries of one TCP connection, until it fails or ends.
func (r *Resolver) ServeStream(conn io.ReadWriter) {
	for {
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		response := r.Answer(query)
		if response == nil {
			return
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(response))), response...)); err != nil {
			return
		}
	}
}
