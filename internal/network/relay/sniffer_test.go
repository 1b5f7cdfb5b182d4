//go:build linux || darwin

package relay

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// runSniffer replays a conversation in which the client and the proxy take turns.
func runSniffer(turns ...string) string {
	var reached []string
	s := &sniffer{onConnect: func(user, target string) { reached = append(reached, user+"@"+target) }}
	for i, turn := range turns {
		[]func([]byte){s.observeClient, s.observeProxy}[i%2]([]byte(turn))
	}
	return strings.Join(reached, " ")
}

const (
	loginHeader = " HTTP/1.1\r\nProxy-Authorization: Basic dTpw\r\n\r\n" // u:p
	success     = "HTTP/1.1 200 OK\r\n\r\n"
)

func TestSniffer(t *testing.T) {
	const refusal = "HTTP/1.1 403 Forbidden\r\nX-Proxy-Error: blocked\r\n\r\n"
	assert.Equal(t, "u@127.0.0.1:80 u@127.0.0.3:81", runSniffer("GET http://127.0.0.1/"+loginHeader, success, "GET http://127.0.0.2/"+loginHeader, refusal,
		"GET http://127.0.0.3:81/"+loginHeader, "HTTP/1.1 403 Forbidden\r\n\r\n"))
	assert.Equal(t, "u@localhost:443", runSniffer("CONNECT LocalHost:443"+loginHeader, success, "GET http://127.0.0.2/"+loginHeader, success))
	assert.Empty(t, runSniffer("CONNECT localhost:443"+loginHeader, "HTTP/1.1 502 Bad Gateway\r\n\r\n"))
	greeting := []string{"\x05\x02\x00\x02", "\x05\x02", "\x01\x01u\x01p", "\x01\x00"}
	assert.Equal(t, "u@localhost:80", runSniffer(append(greeting, "\x05\x01\x00\x03\x09localhost\x00\x50", "\x05\x00\x00")...))
	assert.Empty(t, runSniffer(append(greeting, "\x05\x01\x00\x01\x7f\x00\x00\x01\x00\x50", "\x05\x02\x00")...))
}

func FuzzSniffer(f *testing.F) {
	f.Add("CONNECT localhost:443" + loginHeader)
	f.Add("\x05\x01\x00\x03\x09localhost\x00\x50")
	f.Fuzz(func(t *testing.T, request string) {
		assert.Empty(t, runSniffer(request, "HTTP/1.1 407 Proxy Authentication Required\r\n\r\n"))
	})
}
