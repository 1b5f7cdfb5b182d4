//go:build linux || darwin

package relay

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"golang.org/x/net/proxy"

	"github.com/srtkit/srtkit/internal/network/address"
)

// A login is the user and password in a proxy URL. Both are empty for a proxy that needs none.
type login struct{ user, password string }

func parseLogin(proxyURL string) login {
	parsed, err := url.Parse(proxyURL)
	if err != nil {
		return login{}
	}
	password, _ := parsed.User.Password()
	return login{parsed.User.Username(), password}
}

// formatAuthorization returns the value of Proxy-Authorization.
func (l login) formatAuthorization() string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(l.user+":"+l.password))
}

// formatHeader returns the Proxy-Authorization line, or "".
func (l login) formatHeader() string {
	if l.user == "" {
		return ""
	}
	return "Proxy-Authorization: " + l.formatAuthorization() + "\r\n"
}

func (r *Relay) dialProxy(ctx context.Context, socks bool) (*net.TCPConn, error) {
	r.wasUsed.Store(true)
	port, err := r.config.GetProxyPort(ctx, socks)
	if err != nil {
		return nil, err
	}
	return dialLoopback(ctx, netip.AddrPortFrom(loopbackAddresses[0], uint16(port)))
}

func dialLoopback(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error) {
	dialer := net.Dialer{KeepAlive: -1}
	return dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, addr)
}

// dialTunnel asks the proxy for a tunnel to target, by SOCKS5 or by CONNECT.
func (r *Relay) dialTunnel(ctx context.Context, l login, target address.HostPort, socks bool) (*net.TCPConn, error) {
	conn, err := r.dialProxy(ctx, socks)
	if err != nil {
		return nil, err
	}
	defer closeOnCancel(ctx, conn)()
	if socks {
		dialer, _ := proxy.SOCKS5("tcp", "", &proxy.Auth{User: l.user, Password: l.password}, connectedDialer{conn}) // it never fails
		_, err = dialer.Dial("tcp", target.String())
	} else {
		err = requestTunnel(conn, l, target)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// A connectedDialer returns a connection that is already open.
type connectedDialer struct{ conn net.Conn }

func (d connectedDialer) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

// requestTunnel sends CONNECT, and reads exactly the response header, since the server may have sent data after it.
func requestTunnel(conn net.Conn, l login, target address.HostPort) error {
	if _, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", target, l.formatHeader()); err != nil {
		return err
	}
	var header []byte
	for next := make([]byte, 1); !hasHeaderEnd(header[max(0, len(header)-3):]) && len(header) < maxHeaderSize; header = append(header, next[0]) {
		if _, err := io.ReadFull(conn, next); err != nil {
			return err
		}
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(header)), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // it is in memory
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("CONNECT %s: the proxy answered %s", target, response.Status)
	}
	return err
}
