package srttest

import (
	"net"
	"testing"
)

// A Listener accepts the connections that commands make to one host and port. It is a
// [net.Listener], whose Addr is a loopback address of the host. The effect on it is a connection.
type Listener struct {
	net.Listener `json:"-"`
	fixture
}

// AllowedListener serves address, such as "db.example.test:5432", from the returned listener, and adds it
// to allowedDomains. Commands connect to that name with any TCP client. Where the guard cannot run, a
// client must use the proxy variables. The listener also accepts the connections of an assertion's
// control runs, and is closed when t ends. Once it is closed, connections are refused.
//
// As with [Box.AllowedHost], srt's proxy then resolves no name.
func (b *Box) AllowedListener(t testing.TB, address string) *Listener {
	t.Helper()
	l := recordOrReplay(t, address, func() *Listener {
		t.Helper()
		f, listener, err := b.box.NewListener(address)
		return &Listener{listener, registerFixture(t, f, err)}
	})
	if l.Listener == nil { // under Inside, the test's own accept loop runs again in the sandbox, and gets no connection
		var err error
		l.Listener, err = net.Listen("tcp", "127.0.0.1:0")
		requireNoError(t, err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}
