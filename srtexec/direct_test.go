//go:build linux

package srtexec_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/srt/wrap"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srttest"
)

const (
	// pythonClient prints what the server at argv[1] and argv[2] sends, or the errno of connect. argv[3] is its timeout, or 0 to block.
	pythonClient = `import errno, socket, sys
try: s = socket.create_connection((sys.argv[1], int(sys.argv[2])), float(sys.argv[3]) or None)
except TimeoutError: sys.exit(print("timeout", end=""))
except OSError as e: sys.exit(print(errno.errorcode.get(e.errno, e), end=""))
print(s.makefile().read(), end="")`

	javaClient = `import java.net.*; import java.net.http.*;
class Client { public static void main(String[] args) throws Exception {
	var client = HttpClient.newHttpClient();
	System.out.print(client.send(HttpRequest.newBuilder(URI.create(args[0])).build(), HttpResponse.BodyHandlers.ofString()).body());
} }`

	staticGoClient = `package main
import ("io"; "net"; "os")
func main() {
	conn, err := net.Dial("tcp", os.Args[1])
	if err != nil { panic(err) }
	io.Copy(os.Stdout, conn)
}`
)

// The timeouts of pythonClient for a blocking and a nonblocking connect.
var connectModes = []string{"0", "30"}

func (r *fixture) newPython(script string, args ...string) *exec.Cmd {
	return r.newCommand(append([]string{"/usr/bin/python3", "-c", script}, args...)...)
}

func TestDirectClientsReachAnAllowedName(t *testing.T) {
	staticClient := os.Getenv("STATIC_CLIENT")
	if staticClient == "" && !testing.Short() { // the offline process has another home, and so no build cache
		staticClient = testenv.MakeTempDir(t) + "/client"
		build := exec.Command("go", "build", "-o", staticClient, testenv.WriteFile(t, staticClient+".go", staticGoClient))
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		requireSuccess(t, build)
	}
	if runOffline(t, "STATIC_CLIENT="+staticClient) == nil {
		return
	}
	serveTCPAt(t, remoteIP+":7000", sendGreeting)
	newServer(t, remoteIP+":80", false)
	// Debian's redis-tools has the server under this name, and it starts no service.
	redis := exec.Command("redis-check-rdb", "--bind", remoteIP, "--save", "", "--protected-mode", "no")
	redis.Args[0], redis.Dir = "redis-server", testenv.MakeTempDir(t)
	for server := startSession(t, redis); !strings.Contains(server.readLine(), "Ready to accept"); {
		continue
	}

	r := newFixtureDirs(t).withAllowedDomains("db.example.test")
	for name, line := range map[string][]string{
		"redis-cli":     {"redis-cli", "-h", "db.example.test", "echo", "hello"},
		"static Go":     {staticClient, "db.example.test:7000"},
		"bash":          {"bash", "-c", "cat </dev/tcp/db.example.test/7000"},
		"curl":          {"curl", "-sS", "--noproxy", "*", "db.example.test"},
		"Python":        {"/usr/bin/python3", "-c", pythonClient, "DB.example.test.", "7000", "30"},
		"Node's http":   {"node", "-e", "require('http').get('http://db.example.test', r => r.pipe(process.stdout))"},
		"Node's fetch":  {"node", "-e", "fetch('http://db.example.test').then(r => r.text()).then(console.log)"},
		"Node's c-ares": {"node", "-e", "require('dns').resolve4('db.example.test', (_, [ip]) => require('net').connect(7000, ip).pipe(process.stdout))"},
		"Java":          {"java", r.writeFile("Client.java", javaClient), "http://db.example.test"},
		"AI_ADDRCONFIG": {"sh", "-c", "socat -u TCP:$(getent ahostsv4 db.example.test | awk '{print $1; exit}'):7000 -"},
		"DNS over TCP":  {"env", "RES_OPTIONS=use-vc", "socat", "-u", "TCP:db.example.test:7000", "-"},
	} {
		assert.Equal(t, "hello", strings.TrimSpace(requireSuccess(t, r.newCommand(line...))), name)
	}
	assert.Empty(t, requireSuccess(t, r.newShell(`printf %s "$NODE_OPTIONS"`)))
}

func TestDirectConnectionsGetTheProxysResult(t *testing.T) {
	if runOffline(t) == nil {
		return
	}
	_, connectionCount := serveTCPAt(t, ":7000", sendGreeting)
	serveTCPAt(t, ":7001", sendGreeting)
	network := srtexec.Network{
		AllowedDomains: []string{"*.example.test:7000", "closed.test", "10.9.0.7:7000", "[" + remoteIPv6 + "]:7000", "hosts-file.test:7000", "short.cluster.test:7000"},
		DeniedDomains:  []string{"admin.example.test"},
	}
	const notListed = "host is not on the allow list"
	cases := []struct{ host, port, expected, reason string }{
		{"a.example.test", "7000", "hello", ""},
		{"10.9.0.7", "7000", "hello", ""},
		{"hosts-file.test", "7000", "hello", ""},
		{"short", "7000", "hello", ""},
		{"closed.test", "7002", "ECONNREFUSED", ""},
		{"a.example.test", "7001", "ECONNREFUSED", notListed},
		{"hosts-file.test", "7001", "ECONNREFUSED", notListed},
		{"other.test", "7000", "ECONNREFUSED", notListed},
		{remoteIP, "7000", "ECONNREFUSED", notListed}, // although an allowed name resolves to it
		{"admin.example.test", "7000", "ECONNREFUSED", "host is on the deny list"},
	}
	if _, err := os.Stat("/proc/sys/net/ipv6"); err == nil {
		cases = append(cases, cases[0])
		cases[0].host = remoteIPv6
	}
	withAllSockets := network // there the kernel, and not the guard, makes the last connect
	withAllSockets.AllowAllUnixSockets = true
	for _, r := range []*fixture{newFixtureDirs(t).withNetwork(network), newFixtureDirs(t).withNetwork(withAllSockets)} {
		for _, c := range cases {
			for _, mode := range connectModes {
				connectionCount.Store(0)
				cmd := r.newPython(pythonClient, c.host, c.port, mode)
				assert.Equal(t, c.expected, requireSuccess(t, cmd), "%+v", c)
				assert.EqualValues(t, strings.Count(c.expected, "hello"), connectionCount.Load(), "%+v", c)
				var reported, expected []string
				for _, v := range srtexec.Inspect(cmd).Violations {
					reported = append(reported, v.Target, v.Reason)
				}
				if c.reason != "" {
					expected = []string{c.host + ":" + c.port, c.reason}
				}
				assert.Equal(t, expected, reported)
			}
		}
	}
}

func TestADeniedNameIsReportedWithoutAnAllowedHost(t *testing.T) {
	if runOffline(t) == nil {
		return
	}
	_, connectionCount := serveTCPAt(t, remoteIP+":7000", sendGreeting)
	cmd := newFixtureDirs(t).withConfig(srtexec.Config{Monitor: true}).newCommand(srttest.ProbeDial("db.example.test:7000")...)
	assert.Contains(t, requireFailure(t, cmd), "connection refused")
	assert.Equal(t, []string{"connect db.example.test:7000"}, listViolations(cmd))
	assert.Zero(t, connectionCount.Load())
}

func listViolations(cmd *exec.Cmd) (list []string) {
	for _, v := range srtexec.Inspect(cmd).Violations {
		list = append(list, fmt.Sprint(v.Kind, " ", v.Target))
	}
	return list
}

func TestNoDatagramLeavesTheSandbox(t *testing.T) {
	host := runOffline(t)
	if host == nil {
		return
	}
	const script = `import socket
for name in "denied-name.test", "label-data.example.test": socket.gethostbyname(name)
for address in "db.example.test", "` + nameserverIP + `":
	socket.socket(type=socket.SOCK_DGRAM).sendto(b"datagram-data", (address, 53))`
	serveTCPAt(t, remoteIP+":7000", sendGreeting)
	r := newFixtureDirs(t).withAllowedDomains("*.example.test", nameserverIP)
	requireSuccess(t, r.newPython(script))
	// The proxy resolves this name, so the nameserver has received whatever was sent before.
	assert.Equal(t, "hello", requireSuccess(t, r.newPython(pythonClient, "proxy-query.example.test", "7000", "0")))
	assert.Contains(t, host.getPackets(), "proxy-query")
	assert.NotRegexp(t, "denied-name|label-data|datagram-data", host.getPackets())

	requireSuccess(t, exec.Command("/usr/bin/python3", "-c", script))
	assert.Eventually(t, func() bool {
		return regexp.MustCompile("(?s)denied-name.*label-data.*datagram-data").MatchString(strings.ToValidUTF8(host.getPackets(), ""))
	}, testTimeout, time.Millisecond, "the control run must reach the nameserver")
}

func TestASyntheticAddressIsLocalToItsSandbox(t *testing.T) {
	if runOffline(t) == nil {
		return
	}
	serveTCPAt(t, remoteIP+":7000", sendGreeting)
	r := newFixtureDirs(t).withAllowedDomains("db.example.test")
	first := r.openInstance()
	ip := requireSuccess(t, first.Command("/usr/bin/python3", "-c", `import socket; print(socket.gethostbyname("db.example.test"), end="")`))
	assert.Equal(t, "hello", requireSuccess(t, first.Command("/usr/bin/python3", "-c", pythonClient, ip, "7000", "0")))
	assert.Equal(t, "ECONNREFUSED", requireSuccess(t, r.newPython(pythonClient, ip, "7000", "0")))
}

func TestDirectConnectionsBehaveLikeRemoteOnes(t *testing.T) {
	if runOffline(t) == nil {
		return
	}
	serveTCPAt(t, remoteIP+":7000", func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	const script = `import hashlib, os, select, signal, socket, threading
def connect(): return socket.create_connection(("db.example.test", 7000))
def echo(s, data):
	threading.Thread(target=lambda: (s.sendall(data), s.shutdown(socket.SHUT_WR))).start()
	assert s.makefile("rb").read() == data
s = connect()
assert s.getpeername() == (socket.gethostbyname("db.example.test"), 7000)
assert os.get_blocking(s.fileno())
echo(s, os.urandom(8 << 20))

signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, .001, .001)
for _ in range(20): echo(connect(), b"with signals")
signal.setitimer(signal.ITIMER_REAL, 0)

sockets = [socket.socket() for _ in range(40)]
for s in sockets:
	s.setblocking(False)
	s.connect_ex(("db.example.test", 7000))
	s.connect_ex(("db.example.test", 7000))
for index, s in enumerate(sockets):
	select.select([], [s], [])
	s.setblocking(True)
	echo(s, str(index).encode())

own = socket.create_server(("0.0.0.0", 7000))
echo(connect(), b"not the sandbox's own server")
assert select.select([own], [], [], 0)[0] == []`
	requireSuccess(t, newFixtureDirs(t).withAllowedDomains("db.example.test:7000").newPython(script))
}

func TestApproveIsAskedAboutADirectConnection(t *testing.T) {
	if runOffline(t) == nil {
		return
	}
	serveTCPAt(t, remoteIP+":7000", sendGreeting)
	var mu sync.Mutex
	asked := map[string]*exec.Cmd{}
	r := newFixtureDirs(t).withConfig(srtexec.Config{Record: true, Approve: func(ctx context.Context, cmd *exec.Cmd, v srtexec.Violation) bool {
		mu.Lock()
		asked[v.Target] = cmd
		mu.Unlock()
		if strings.HasPrefix(v.Target, "never") {
			<-ctx.Done()
		}
		time.Sleep(100 * time.Millisecond) // so that a nonblocking connect is left pending
		return strings.HasPrefix(v.Target, "yes")
	}})
	instance := r.openInstance()
	startSession(t, instance.Command("cat")) // a second command, so that the sandbox alone does not identify the client
	for _, c := range []struct{ host, timeout, expected string }{
		{"yes1.test", "0", "hello"}, {"yes2.test", "30", "hello"}, {"no1.test", "0", "ECONNREFUSED"}, {"no2.test", "30", "ECONNREFUSED"}, {"never.test", "0.5", "timeout"},
	} {
		cmd := instance.Command("/usr/bin/python3", "-c", pythonClient, c.host, "7000", c.timeout)
		assert.Equal(t, c.expected, requireSuccess(t, cmd), c.host)
		assert.Equal(t, c.expected == "hello", slices.Contains(srtexec.Inspect(cmd).Footprint.Reached, c.host+":7000"), c.host)
		mu.Lock()
		assert.Same(t, cmd, asked[c.host+":7000"], c.host)
		mu.Unlock()
	}
}

func TestAClosedPortIsRefusedAndAServerMaySpeakFirst(t *testing.T) {
	if runOffline(t) == nil {
		return
	}
	for _, terminate := range []*srtexec.TLSTerminate{nil, {}} {
		r := newFixtureDirs(t).withNetwork(srtexec.Network{AllowedDomains: []string{"db.example.test", "localhost:7000"}, TLSTerminate: terminate})
		instance := r.openInstance()
		for _, host := range []string{"db.example.test", "127.0.0.1", "0.0.0.0"} {
			connect := func() string {
				return requireSuccess(t, instance.Command("/usr/bin/python3", "-c", pythonClient, host, "7000", "0"))
			}
			listener, connectionCount := serveTCPAt(t, ":7000", sendGreeting)
			assert.Equal(t, "hello", connect(), host)
			assert.EqualValues(t, 1, connectionCount.Load(), host)
			require.NoError(t, listener.Close())
			assert.Equal(t, "ECONNREFUSED", connect(), host)
		}
	}
}

func TestTheUnspecifiedAddressReachesTheSandboxsOwnServer(t *testing.T) {
	t.Parallel()
	const script = `socat TCP-LISTEN:8123,fork,reuseaddr SYSTEM:'read _; echo HTTP/1.0 200 OK; echo; printf hello; cat >/dev/null' &
		curl -fs --retry 30 --retry-connrefused --retry-delay 1 --max-filesize 5 -I 0.0.0.0:8123; kill $!`
	assert.Contains(t, requireSuccess(t, newFixture(t).newShell(script)), "200 OK")
}

// Each policy must give a direct client the result that it gives a client of the proxy.
func TestDirectAndProxiedClientsGetTheSameResult(t *testing.T) {
	if runOffline(t) == nil {
		return
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Internal", "internal")
		fmt.Fprintf(w, "served %s %s %s real=%t", r.Method, r.RequestURI, body, strings.Contains(r.Header.Get("Authorization"), "real-token"))
	})
	var certificate []byte
	for _, address := range []string{":80", ":443"} {
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err)
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}}
		t.Cleanup(server.Close)
		if address == ":80" {
			server.Start()
			continue
		}
		server.TLS, certificate = newTLSConfig(t, "api.example.test")
		server.StartTLS()
	}
	dirs := newFixtureDirs(t)
	t.Setenv("NODE_EXTRA_CA_CERTS", dirs.writeFile("ca.pem", string(certificate)))
	t.Setenv("TOKEN", "real-token")
	terminate := &srtexec.TLSTerminate{}
	mask := []srtexec.CredentialEnvVar{{Name: "TOKEN", Mode: "mask", InjectHosts: []string{"api.example.test"}}}
	admin := []srtexec.Rule{{Path: []string{"api.example.test/admin"}}}
	// Each letter is the result of one request: served, with the real token, with the header stripped, or denied.
	requests := []string{"http://api.example.test/", "http://api.example.test/admin", "-d x -H Transfer-Encoding:chunked http://api.example.test/",
		"https://api.example.test/", "https://api.example.test/admin", "-d x https://api.example.test/"}
	for name, c := range map[string]struct {
		network     srtexec.Network
		credentials srtexec.Credentials
		expected    string
	}{
		"no rule":                    {expected: "ssssss"},
		"denyRead":                   {network: srtexec.Network{TLSTerminate: terminate, DenyRead: admin}, expected: "sdssds"},
		"denyWrite":                  {network: srtexec.Network{TLSTerminate: terminate, DenyWrite: []srtexec.Rule{{Path: []string{"api.example.test"}}}}, expected: "ssdssd"},
		"mask":                       {srtexec.Network{TLSTerminate: terminate}, srtexec.Credentials{EnvVars: mask}, "sssrrr"},
		"mask without TLS":           {srtexec.Network{}, srtexec.Credentials{EnvVars: mask, AllowPlaintextInject: true}, "rrrsss"},
		"stripResponseHeaders":       {network: srtexec.Network{StripResponseHeaders: []string{"x-internal"}}, expected: "hhhsss"},
		"deniedResolvedAddresses":    {network: srtexec.Network{DeniedResolvedAddresses: []string{"10.9.0.0/16"}}, expected: "dddddd"},
		"the same with tlsTerminate": {network: srtexec.Network{TLSTerminate: terminate, DeniedResolvedAddresses: []string{"10.9.0.0/16"}}, expected: "dddddd"},
		"refuseOpaqueTunnels":        {network: srtexec.Network{RefuseOpaqueTunnels: true}, expected: "sssddd"},
		"that with tlsTerminate":     {network: srtexec.Network{TLSTerminate: terminate, RefuseOpaqueTunnels: true}, expected: "ssssss"},
	} {
		c.network.AllowedDomains = []string{"api.example.test"}
		config := srtexec.Config{Settings: srtexec.Settings{Network: c.network, Credentials: c.credentials}, AllowEnv: []string{"TOKEN"}}
		if c.credentials.EnvVars == nil {
			config.AllowEnv = nil
		}
		if c.network.DenyRead != nil || c.network.DenyWrite != nil {
			if !hasRequestRules(t) {
				continue
			}
		}
		r := dirs.withConfig(config)
		instance := r.openInstance()
		for _, noProxy := range []string{"", "*"} {
			var results string
			for _, request := range requests {
				cmd := instance.Command("sh", "-c", `curl -sk -i --noproxy "$0" -H "Authorization: Bearer $TOKEN" $1; true`, noProxy, request)
				result := classifyResponse(requireSuccess(t, cmd))
				assert.Equal(t, result == "d", len(listViolations(cmd)) > 0, "%s: %s: --noproxy %q", name, request, noProxy)
				results += result
			}
			assert.Equal(t, c.expected, results, "%s: --noproxy %q", name, noProxy)
		}
		// A stream that is neither HTTP nor TLS gets net/http's 400, unless the proxy must read it.
		cmd := instance.Command("sh", "-c", `printf 'opaque data\r\n\r\n' | socat -t 30 - TCP:api.example.test:80; true`)
		isPermitted := !strings.Contains(c.expected, "d") && !c.network.RefuseOpaqueTunnels
		assert.Equal(t, isPermitted, strings.Contains(requireSuccess(t, cmd), "400 Bad Request"), name)
		require.NoError(t, r.Close())
	}
}

func classifyResponse(response string) string {
	switch {
	case !strings.Contains(response, "served "):
		return "d"
	case strings.Contains(response, "real=true"):
		return "r"
	case !strings.Contains(response, "internal"):
		return "h"
	}
	return "s"
}

// newTLSConfig returns a server's configuration, and its self-signed certificate for name in PEM.
func newTLSConfig(t *testing.T, name string) (*tls.Config, []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(cryptorand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// hasRequestRules is false for srt 0.0.81.
func hasRequestRules(t *testing.T) bool {
	return paths.Exists(filepath.Dir(paths.ResolveExisting(testenv.GetCLIPath(t))) + "/sandbox/network-rules.js")
}

func TestConnectionsPastTheLimitFailAndLeaveNothing(t *testing.T) {
	if runOffline(t) == nil {
		return
	}
	serveTCPAt(t, ":7000", func(conn net.Conn) {
		sendGreeting(conn)
		_, _ = io.Copy(io.Discard, conn)
	})
	const script = `import socket, sys
sockets = []
try:
	while len(sockets) < 600:
		s = socket.create_connection((sys.argv[1], 7000))
		assert s.recv(1)
		sockets.append(s)
except OSError: print(len(sockets), end="")`
	r := newIsolatedFixture(t, srtexec.Settings{Network: srtexec.Network{AllowedDomains: []string{"db.example.test", "127.0.0.1:7000"}}})
	requireSuccess(t, r.newCommand("true"))
	for _, host := range []string{"db.example.test", "127.0.0.1"} {
		assert.Equal(t, "512", requireSuccess(t, r.newPython(script, host)), host)
	}
	require.NoError(t, r.Close())
	requireNothingLeft(t)
	assert.Eventually(t, func() bool { return len(listNames(t, "/proc/self/fd")) < 20 }, testTimeout, 10*time.Millisecond)
}

func TestSrtsOwnMaskOfSSHConfigIsNotAViolation(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withConfig(srtexec.Config{Monitor: true})
	assert.Empty(t, listDenials(t, r.newCommand("ls", wrap.SSHConfig)))
}
