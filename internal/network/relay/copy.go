//go:build linux || darwin

package relay

import (
	"io"
	"net"
	"sync"
	"time"
)

const (
	// smallUploadLinger replaces lingerTimeout for a connection that sent at most smallUploadSize bytes.
	// Its server may never close it, and each command's exit would wait for that.
	smallUploadLinger = 250 * time.Millisecond
	smallUploadSize   = 64 << 10

	// spliceThreshold is how many bytes a stream carries before it gets a pipe, which costs two descriptors.
	spliceThreshold = 256 << 10
)

// joinConnections runs upload, which returns its byte count, and concurrently copies server to client. It
// closes server once both have ended. observe, if not nil, is called with each chunk from server.
func (r *Relay) joinConnections(client, server *net.TCPConn, upload func() int64, observe func([]byte)) {
	defer server.Close()
	defer closeOnCancel(r.lingering, server)()
	downloaded := make(chan struct{})
	go func() {
		defer close(downloaded)
		copyStream(client, server, observe)
	}()
	if upload() <= smallUploadSize {
		select {
		case <-downloaded:
		case <-r.running.Done():
			defer time.AfterFunc(smallUploadLinger, func() { _ = server.Close() }).Stop()
		}
	}
	<-downloaded
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// copyStream copies one direction of a connection, propagates its end, and returns its byte count.
// observe, if not nil, is called with each chunk.
func copyStream(destination, source *net.TCPConn, observe func([]byte)) (total int64) {
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	var readErr, writeErr error
	for canSplice := observe == nil; readErr == nil && writeErr == nil; {
		if canSplice && total >= spliceThreshold {
			canSplice = false
			readErr, writeErr = spliceStream(destination, source)
			continue
		}
		var size int
		size, readErr = source.Read(buffer[:])
		if size > 0 {
			if observe != nil {
				observe(buffer[:size])
			}
			total += int64(size)
			_, writeErr = destination.Write(buffer[:size])
		}
	}
	endStream(destination, readErr) // the other direction detects a failed write
	return total
}

// endStream sends FIN to destination, or RST if readErr shows that the stream was truncated.
func endStream(destination *net.TCPConn, readErr error) {
	if readErr != nil && readErr != io.EOF {
		resetConnection(destination)
	} else {
		_ = destination.CloseWrite()
	}
}

// resetConnection closes conn with RST, so that its peer does not mistake a failure for EOF.
func resetConnection(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
