//go:build linux

package srtexec_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/srtexec"
)

// serveTCP returns the address of a loopback server that runs handle for each connection.
func serveTCP(t *testing.T, handle func(net.Conn)) string {
	l, _ := serveTCPAt(t, "127.0.0.1:0", handle)
	return l.Addr().String()
}

func TestAHalfClosedConnectionGetsItsReply(t *testing.T) {
	t.Parallel()
	address := serveTCP(t, func(conn net.Conn) {
		request, _ := io.ReadAll(conn)
		size, _ := strconv.Atoi(string(request))
		fmt.Fprint(conn, strings.Repeat("x", size))
	})
	r := newFixtureDirs(t).withAllowedDomains(address)
	for _, size := range []string{"5", "20000000", "300000", "300000", "300000", "300000"} {
		// The reader starts late, so that the reply's end is still on its way when the server closes.
		assert.Equal(t, size+"\n", requireSuccess(t, r.newShell(`printf $1 | socat -t 30 - TCP:$2 | (sleep 0.1; wc -c)`, size, address)))
	}
}

func TestARelayedConnectionCostsTwoDescriptors(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	address := serveTCP(t, func(conn net.Conn) {
		fmt.Fprintln(conn, "hello")
		_, _ = io.Copy(io.Discard, conn)
	})
	pipes := func() (n int) {
		for _, name := range listNames(t, "/proc/self/fd") {
			if link, _ := os.Readlink("/proc/self/fd/" + name); strings.HasPrefix(link, "pipe:") {
				n++
			}
		}
		return n
	}
	r := newIsolatedFixture(t, srtexec.Settings{Network: srtexec.Network{AllowedDomains: []string{address}}})
	script := `echo; read; for i in {1..20}; do exec {fd}<>/dev/tcp/${0/://}; read <&$fd; done; echo; read; :`
	s := startSession(t, r.newCommand("bash", "-c", script, address))
	s.readLine()
	before := pipes()
	fmt.Fprintln(s.in)
	s.readLine()
	assert.LessOrEqual(t, pipes(), before)
}

func TestThousandsOfLoopbackPorts(t *testing.T) {
	t.Parallel()
	server := newServer(t, "127.0.0.1:0", false)
	// Nothing connects to these: they are only listened on, inside the sandbox.
	var allowed []string
	for port := range 5000 {
		allowed = append(allowed, fmt.Sprint("127.0.0.1:", 10000+port))
	}
	r := newFixtureDirs(t).withAllowedDomains(append(allowed, server.addr)...)
	assert.Equal(t, "hello", requireSuccess(t, r.newCommand("curl", "-sSf", server.URL)))
}
