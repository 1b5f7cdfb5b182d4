//go:build linux

package srttest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
)

// serveGreeting speaks first, and then echoes.
func serveGreeting(listener net.Listener, greeting string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			fmt.Fprintln(conn, greeting)
			_, _ = io.Copy(conn, conn)
		}()
	}
}

func TestAllowedListener(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	if !rerunOffline(t) {
		return
	}
	box := New(t)
	db, cache := box.AllowedListener(t, "DB.example.test:5432"), box.AllowedListener(t, "db.example.test:6379")
	literal := box.AllowedListener(t, "192.0.2.1:22")
	web := box.AllowedHost(t, "db.example.test", echoHandler)
	go serveGreeting(db, "db")
	go serveGreeting(cache, "cache")
	go serveGreeting(literal, "literal")
	for address, expected := range map[string]string{"db.example.test:5432": "db", "db.example.test:6379": "cache", "192.0.2.1:22": "literal"} {
		box.Run(t, "sh -c 'echo ping | socat -t 30 - TCP:"+address+"'").Assert(t, icmd.Expected{Out: expected + "\nping\n"})
	}
	assert.Zero(t, web.Hits())
	box.Run(t, "curl -sS --noproxy .test https://db.example.test/a").Assert(t, icmd.Expected{Out: "db.example.test /a true"})
	box.AssertAllowed(t, db, ProbeDial("db.example.test:5432")...)

	// The secret leaks although this listener never accepts.
	box.AllowedListener(t, "sink.example.test:9")
	secret := box.Canary(t, "key")
	r := recordTest(t, func(t *recorder) { box.AssertDenied(t, secret, "socat", "-u", "key", "TCP:sink.example.test:9") })
	assert.Contains(t, r.failures, "sink.example.test:9")

	require.NoError(t, db.Close())
	box.Run(t, "socat - TCP:db.example.test:5432").Assert(t, icmd.Expected{ExitCode: 1, Err: "Connection refused"})
}

func TestAllowedListenerRejectsBadAddresses(t *testing.T) {
	testenv.SkipIfShort(t)
	box := New(t)
	box.AllowedListener(t, "db.example.test:1")
	for _, address := range []string{"db.example.test", "db.example.test:0", "*.example.test:1", "localhost:1", "127.0.0.1:1", "0.0.0.0:1", "tcp://a.test:1", "DB.example.test:1"} {
		_, _, err := box.box.NewListener(address)
		assert.ErrorContains(t, err, strings.Replace(address, "DB", "db", 1))
	}
}

func TestAllowedListenerInside(t *testing.T) {
	testenv.SkipIfShort(t)
	if rerun == nil {
		testmode.RequireGuard(t)
		if !rerunOffline(t) {
			return
		}
	}
	box := New(t)
	go serveGreeting(box.AllowedListener(t, "db.example.test:5432"), "db")
	box.Inside(t, func(t *testing.T) {
		conn, err := net.Dial("tcp", "db.example.test:5432")
		require.NoError(t, err)
		defer conn.Close()
		greeting, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, "db\n", greeting)
	})
}

func TestWithSettingsFileServesOnlyClientsOfTheProxy(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	if !rerunOffline(t) {
		return
	}
	file := testenv.WriteFile(t, t.TempDir()+"/settings.json", `{"network": {"allowedDomains": ["api.example.test"], "deniedDomains": []},
		"filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}`)
	resolveFailure := icmd.Expected{ExitCode: 6, Err: "Could not resolve host"}
	for expected, box := range map[icmd.Expected]*Box{icmd.Success: New(t), resolveFailure: New(t, WithSettingsFile(file))} {
		box.AllowedHost(t, "api.example.test", nil)
		box.Run(t, "curl -sSf http://api.example.test").Assert(t, icmd.Success)
		box.Run(t, "curl -sSf --noproxy .test http://api.example.test").Assert(t, expected)
	}
}
