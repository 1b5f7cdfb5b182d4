//go:build linux

package srtexec_test

import (
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
)

// The addresses of an offline test's servers. They are routed to its loopback without being assigned to
// an interface, so srt takes them for remote hosts.
const (
	remoteIP     = "10.9.0.1"
	remoteIPv6   = "fd09::1"
	nameserverIP = "10.9.0.53"
	hostsFileIP  = "10.9.0.2" // hosts-file.test
)

// runOffline is runIsolated in a network namespace that has only loopback, as the same user and
// without capabilities. There it returns the nameserver, which resolves every name to remoteIP.
func runOffline(t *testing.T, env ...string) *nameserver {
	t.Helper()
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	isOffline := rerunTest(t, func(cmd *exec.Cmd) error {
		dir := testenv.MakeTempDir(t)
		testenv.WriteFile(t, dir+"/resolv.conf", "nameserver "+nameserverIP+"\nsearch cluster.test\noptions ndots:5\n")
		testenv.WriteFile(t, dir+"/hosts", "127.0.0.1 localhost\n"+hostsFileIP+" hosts-file.test\n")
		const setup = `PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && ip route add local 10.9.0.0/16 dev lo &&
			{ ip -6 route add local fd09::/64 dev lo && echo 1 >/proc/sys/net/ipv6/ip_nonlocal_bind || true; } &&
			echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start &&
			mount -n --bind "$0/resolv.conf" /etc/resolv.conf && mount -n --bind "$0/hosts" /etc/hosts &&
			exec setpriv --ambient-caps=-all --inh-caps=-all "$@"`
		outer := exec.Command("unshare", append([]string{"-Unm", "--map-current-user", "--keep-caps", "sh", "-c", setup, dir}, cmd.Args...)...)
		outer.Env = slices.Concat(cmd.Env, env, []string{"HTTP_PROXY=", "http_proxy=", "HTTPS_PROXY=", "https_proxy="})
		outer.Stdout, outer.Stderr = cmd.Stdout, cmd.Stderr
		return outer.Run()
	})
	if !isOffline {
		return nil
	}
	interfaces, err := net.Interfaces()
	require.NoError(t, err)
	for _, i := range interfaces {
		require.True(t, i.Flags&net.FlagLoopback != 0 || i.Flags&net.FlagUp == 0, "interface %s is up", i.Name)
	}
	return startNameserver(t)
}

// A nameserver is the host's DNS server in an offline test.
type nameserver struct {
	mu      sync.Mutex
	packets []byte // every datagram that it has received
}

func startNameserver(t *testing.T) *nameserver {
	conn, err := net.ListenPacket("udp", nameserverIP+":53")
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	n := new(nameserver)
	go func() {
		for buffer := make([]byte, 1500); ; {
			size, client, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			n.mu.Lock()
			n.packets = append(n.packets, buffer[:size]...)
			n.mu.Unlock()
			var m dnsmessage.Message
			if m.Unpack(buffer[:size]) != nil || len(m.Questions) != 1 {
				continue
			}
			m.Response, m.RecursionAvailable = true, true
			if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
				m.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: netip.MustParseAddr(remoteIP).As4()},
				}}
			}
			response, _ := m.Pack()
			_, _ = conn.WriteTo(response, client)
		}
	}()
	return n
}

func (n *nameserver) getPackets() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return string(n.packets)
}

// serveTCPAt runs handle for each connection to address, and returns their count.
func serveTCPAt(t *testing.T, address string, handle func(net.Conn)) (listener net.Listener, count *atomic.Int32) {
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	count = new(atomic.Int32)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			count.Add(1)
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener, count
}

func sendGreeting(conn net.Conn) { fmt.Fprint(conn, "hello") }
