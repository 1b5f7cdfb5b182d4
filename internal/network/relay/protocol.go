//go:build linux || darwin

package relay

import (
	"bytes"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

// A protocol is what the first bytes from a client indicate. It only selects how the
// proxy is asked. A wrong result is safe: the proxy applies its rules either way.
type protocol int

const (
	undecidedProtocol protocol = iota // more bytes are needed
	opaqueProtocol
	tlsProtocol
	httpProtocol
)

const (
	maxHeaderSize = 64 << 10
	// firstByteTimeout equals the proxy's own default, for a client that sends nothing.
	firstByteTimeout = 10 * time.Second
	// headerTimeout bounds the wait for the rest of a prefix that may be an HTTP request.
	headerTimeout = time.Second
)

var (
	partialRequestLine = lazy.Regexp(`^[A-Z-]{0,20}( (/\S*( [HTP/1.0]{0,8}\r?)?)?)?$`)
	requestLine        = lazy.Regexp(`^[A-Z-]{1,20} /\S* HTTP/1\.[01]\r?\n`)
	// The proxy drops Upgrade, so a proxy-aware client opens a WebSocket in a tunnel.
	webSocketUpgrade = lazy.Regexp(`(?im)^upgrade:\s*websocket`)
)

func hasHeaderEnd(data []byte) bool {
	return bytes.Contains(data, []byte("\n\r\n")) || bytes.Contains(data, []byte("\n\n"))
}

func detectProtocol(prefix []byte) protocol {
	const tlsHandshakeRecord = 0x16
	switch {
	case len(prefix) > 0 && prefix[0] == tlsHandshakeRecord:
		return tlsProtocol
	case partialRequestLine().Match(prefix):
		return undecidedProtocol
	case !requestLine().Match(prefix) || webSocketUpgrade().Match(prefix):
		return opaqueProtocol
	case hasHeaderEnd(prefix):
		return httpProtocol
	}
	return undecidedProtocol
}

// readPrefix reads from client until its protocol is known, a timeout expires, or server, which may be nil, becomes readable.
func readPrefix(client, server *net.TCPConn) (prefix []byte, detected protocol) {
	defer client.SetReadDeadline(time.Time{}) //nolint:errcheck // a closed connection fails at its next read
	var serverIsReadable atomic.Bool
	if server == nil {
		_ = client.SetReadDeadline(time.Now().Add(firstByteTimeout))
	} else {
		defer notifyWhenReadable(server, func() {
			serverIsReadable.Store(true)
			_ = client.SetReadDeadline(time.Now())
		})()
	}
	// maxReads bounds the cost of matching the whole prefix after each read.
	const maxReads = 1024
	buffer := make([]byte, maxHeaderSize)
	for range maxReads {
		size, err := client.Read(buffer[len(prefix):])
		if len(prefix) == 0 && !serverIsReadable.Load() {
			_ = client.SetReadDeadline(time.Now().Add(headerTimeout))
		}
		prefix = buffer[:len(prefix)+size]
		detected = detectProtocol(prefix)
		if detected != undecidedProtocol {
			return prefix, detected
		}
		if err != nil || len(prefix) == len(buffer) {
			break
		}
	}
	return prefix, opaqueProtocol
}

// notifyWhenReadable calls notify once conn has data or EOF, which it does not consume, or once stop is called.
func notifyWhenReadable(conn *net.TCPConn, notify func()) (stop func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		raw, _ := conn.SyscallConn()
		_ = raw.Read(func(fd uintptr) bool {
			// Peeking would consume a pending socket error, so that a reset would look like EOF.
			count, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return count > 0 || err != nil
		})
		notify()
	}()
	return func() {
		_ = conn.SetReadDeadline(time.Now())
		<-done
		_ = conn.SetReadDeadline(time.Time{})
	}
}
