//go:build linux || darwin

package relay

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
)

// A sniffer finds the targets that one connection to srt's proxy reaches, by passively parsing
// both directions. It expects each request and response to start a read, as with ordinary clients.
type sniffer struct {
	onConnect func(user, target string)

	mu           sync.Mutex
	user, target string // of the request that has no answer yet
	isTunnel     bool
	done         bool // all the rest is a tunnel's
}

// newObservers returns the two inputs of a new sniffer, or nils unless connections are reported.
func (r *Relay) newObservers() (observeClient, observeProxy func([]byte)) {
	if r.config.OnConnect == nil {
		return nil, nil
	}
	s := &sniffer{onConnect: r.config.OnConnect}
	return s.observeClient, s.observeProxy
}

const socks5, socksConnect, socksLogin = 5, 1, 1

func (s *sniffer) observeClient(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.done || s.target != "" || len(data) < 4:
	case data[0] == socksLogin && len(data) > 2+int(data[1]):
		s.user = string(data[2 : 2+int(data[1])])
	case data[0] == socks5 && data[1] == socksConnect:
		s.target, s.isTunnel = parseSOCKSTarget(data[3:]), true
	default:
		s.parseRequest(data)
	}
}

// parseSOCKSTarget reads an address type, an address and a port: see RFC 1928.
func parseSOCKSTarget(data []byte) string {
	const byName = 3
	if len(data) < 4 {
		return ""
	}
	address, port := data[1:len(data)-2], binary.BigEndian.Uint16(data[len(data)-2:])
	if data[0] == byName {
		return net.JoinHostPort(string(address[1:]), strconv.Itoa(int(port)))
	}
	ip, _ := netip.AddrFromSlice(address)
	return netip.AddrPortFrom(ip, port).String()
}

func (s *sniffer) parseRequest(data []byte) {
	request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(data)))
	if err != nil || request.URL.Host == "" {
		return
	}
	s.isTunnel = request.Method == http.MethodConnect
	s.target = request.URL.Host
	if request.URL.Port() == "" {
		s.target += map[string]string{"http": ":80", "https": ":443"}[request.URL.Scheme]
	}
	decoded, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(request.Header.Get("Proxy-Authorization"), "Basic "))
	s.user, _, _ = strings.Cut(string(decoded), ":")
}

func (s *sniffer) observeProxy(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.target == "" {
		return
	}
	succeeded := bytes.HasPrefix(data, []byte{socks5, 0})
	if response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(data)), nil); err == nil { //nolint:bodyclose // it is in memory
		succeeded = response.Header.Get("X-Proxy-Error") == "" &&
			response.StatusCode != http.StatusProxyAuthRequired && response.StatusCode != http.StatusBadGateway &&
			(!s.isTunnel || response.StatusCode == http.StatusOK)
	}
	if succeeded {
		s.onConnect(s.user, strings.ToLower(s.target))
	}
	s.done = succeeded && s.isTunnel
	s.target = ""
}
