//go:build linux

package srtexec_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srttest"
)

type countingServer struct {
	*httptest.Server
	addr, port    string
	hits          atomic.Int32
	authorization atomic.Value
}

func newServer(t *testing.T, address string, useTLS bool) *countingServer {
	t.Helper()
	l, err := net.Listen("tcp", address)
	require.NoError(t, err)
	s := &countingServer{addr: l.Addr().String()}
	_, s.port, _ = net.SplitHostPort(s.addr)
	s.Server = &httptest.Server{Listener: l, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.hits.Add(1)
		s.authorization.Store(r.Header.Get("Authorization"))
		fmt.Fprint(w, "hello")
	})}}
	if useTLS {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(s.Close)
	return s
}

func (s *countingServer) writeCertificate() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
}

func (r *fixture) withNetwork(n srtexec.Network) *fixture {
	r.t.Helper()
	return r.withConfig(srtexec.Config{Settings: srtexec.Settings{Network: n}})
}

func (r *fixture) withAllowedDomains(domains ...string) *fixture {
	r.t.Helper()
	return r.withNetwork(srtexec.Network{AllowedDomains: domains})
}

func TestAllowedLoopbackPorts(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ listen, allow, dial string }{
		{"127.0.0.1", "127.0.0.1", "127.0.0.1"},
		{"127.0.0.1", "127.0.0.1", "localhost"},
		{"127.0.0.1", "localhost", "localhost"},
		{"127.0.0.1", "localhost", "127.0.0.1"},
		{"[::1]", "[::1]", "[::1]"},
	} {
		t.Run(c.allow+" as "+c.dial, func(t *testing.T) {
			server, other := newServer(t, c.listen+":0", false), newServer(t, c.listen+":0", false)
			entry, url := c.allow+":"+server.port, "http://"+c.dial+":"+server.port
			r := newFixtureDirs(t).withAllowedDomains(entry)
			assert.Equal(t, "hello", requireSuccess(t, r.newCommand("curl", "-sSf", url)))
			assert.Equal(t, "hello", requireSuccess(t, r.newCommand(srttest.ProbeGet(url)...)))
			assert.Equal(t, "hello", requireSuccess(t, r.openInstance().Command("curl", "-sSf", url)))

			requireFailure(t, r.newCommand("curl", "-sSf", other.URL))
			assert.Contains(t, requireFailure(t, r.newCommand(srttest.ProbeProxyGet(other.URL)...)), "403")
			assert.Zero(t, other.hits.Load())

			denied := r.withNetwork(srtexec.Network{AllowedDomains: []string{entry}, DeniedDomains: []string{entry}}).newCommand("curl", "-sSf", url)
			requireFailure(t, denied)
			assert.Equal(t, []srtexec.Violation{{Kind: srtexec.DeniedConnect, Target: strings.NewReplacer("[", "", "]", "").Replace(entry), Reason: "host is on the deny list"}}, withoutFixes(denied))
			assert.EqualValues(t, 3, server.hits.Load())
		})
	}
}

// Only root could serve this port, so a deny rule keeps the proxy from dialling
// it. That the proxy was asked shows that the relay listens there.
func TestALowPortIsRelayed(t *testing.T) {
	t.Parallel()
	low := []string{"127.0.0.1:999"}
	cmd := newFixtureDirs(t).withNetwork(srtexec.Network{AllowedDomains: low, DeniedDomains: low}).newCommand("curl", "-sS", low[0])
	requireFailure(t, cmd)
	assert.Equal(t, []srtexec.Violation{{Kind: srtexec.DeniedConnect, Target: low[0], Reason: "host is on the deny list"}}, withoutFixes(cmd))
}

func TestTLSToALoopbackServer(t *testing.T) {
	t.Parallel()
	server := newServer(t, "127.0.0.1:0", true)
	r := newFixtureDirs(t).withAllowedDomains(server.addr)
	cmd := r.newCommand(srttest.ProbeGet(server.URL)...)
	cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+r.writeFile("ca.pem", server.writeCertificate()))
	assert.Equal(t, "hello", requireSuccess(t, cmd))
}

func TestRawTCPLosesNothingAtExit(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	received := make(chan int64)
	go func() {
		if conn, err := l.Accept(); assert.NoError(t, err) {
			defer conn.Close()
			fmt.Fprint(conn, "hello")
			n, _ := io.Copy(io.Discard, conn)
			received <- n
		}
	}()
	cmd := newFixtureDirs(t).withAllowedDomains(l.Addr().String()).newCommand(getHelperCommand("talk", l.Addr().String())...)
	cmd.Stdin = strings.NewReader(strings.Repeat("x", 8<<20))
	assert.Equal(t, "hello", requireSuccess(t, cmd))
	assert.EqualValues(t, 8<<20, <-received)
}

// Nothing is sent: the client only says where it would send it.
func TestPrivateAddressesGoToTheProxy(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withAllowedDomains("10.1.2.3:8080")
	assert.Equal(t, "localhost:3128", requireSuccess(t, r.newCommand(getHelperCommand("proxy-for", "http://10.1.2.3:8080")...)))
}

func TestRequestRules(t *testing.T) {
	t.Parallel()
	server := newServer(t, "127.0.0.1:0", false)
	r, rules := newFixtureDirs(t), srtexec.Network{
		AllowedDomains: []string{server.addr}, TLSTerminate: &srtexec.TLSTerminate{},
		DenyRead: []srtexec.Rule{{Path: []string{server.addr + "/admin"}, Reason: "not the admin pages"}},
	}
	info, err := command.CheckHost(t.Context(), policy.Config{KeepWorker: true})
	require.NoError(t, err)
	if !paths.Exists(info.Dir + "/dist/sandbox/network-rules.js") { // an older srt would ignore them
		_, err := srtexec.New(srtexec.Config{Settings: srtexec.Settings{Network: rules}})
		require.ErrorContains(t, err, "network.denyRead: the installed srt has no such key")
		return
	}
	r = r.withNetwork(rules)
	assert.Equal(t, "hello", requireSuccess(t, r.newCommand(srttest.ProbeProxyGet(server.URL+"/public")...)))
	denied := r.newCommand(srttest.ProbeProxyGet(server.URL + "/admin")...)
	requireFailure(t, denied)
	assert.Equal(t, []srtexec.Violation{{Kind: srtexec.DeniedRequest, Target: "GET " + server.URL + "/admin", Reason: "not the admin pages"}}, withoutFixes(denied))
	requireFailure(t, r.newCommand(srttest.ProbeGet(server.URL+"/admin")...)) // nor does the relay get round the rule
	assert.EqualValues(t, 1, server.hits.Load())
}
