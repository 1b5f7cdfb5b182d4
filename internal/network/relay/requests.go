//go:build linux || darwin

package relay

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"

	"github.com/srtkit/srtkit/internal/network/address"
)

// forwardRequests sends client's plain HTTP requests, which start with prefix, to the proxy as a
// proxy-aware client would. So request rules and masks apply to them. Responses pass unchanged.
func (u *upstream) forwardRequests(client *net.TCPConn, prefix []byte) {
	proxy, err := u.relay.dialProxy(u.relay.lingering, false)
	if err != nil {
		resetConnection(client)
		return
	}
	observeClient, observeProxy := u.relay.newObservers()
	u.relay.joinConnections(client, proxy, func() int64 {
		size, err := rewriteRequests(proxy, io.MultiReader(bytes.NewReader(prefix), client), u.login, u.target, observeClient)
		endStream(proxy, err)
		return size
	}, observeProxy)
}

// rewriteRequests copies requests from source to proxy, with an absolute URL for target and with l's credential.
// It returns the total size of their bodies, and io.EOF if source ends between two requests.
func rewriteRequests(proxy io.Writer, source io.Reader, l login, target address.HostPort, observe func([]byte)) (bodySize int64, err error) {
	limited := &io.LimitedReader{R: source}
	reader := bufio.NewReader(limited)
	for {
		limited.N = 2 * maxHeaderSize
		request, err := http.ReadRequest(reader)
		if err != nil {
			return bodySize, err
		}
		limited.N = math.MaxInt64
		header := formatProxyRequest(request, l, target)
		if observe != nil {
			observe(header)
		}
		if _, err := proxy.Write(header); err != nil {
			return bodySize, err
		}
		size, err := copyBody(proxy, request)
		bodySize += size
		if err != nil {
			return bodySize, err
		}
	}
}

// formatProxyRequest returns the header of request for the proxy. Request.WriteProxy would
// take the destination from the Host header, normalize the path, and change HTTP/1.0 to 1.1.
func formatProxyRequest(request *http.Request, l login, target address.HostPort) []byte {
	path := request.RequestURI
	if !strings.HasPrefix(path, "/") {
		path = "/" + strings.TrimPrefix(request.URL.RequestURI(), "/")
	}
	var header bytes.Buffer
	fmt.Fprintf(&header, "%s http://%s%s %s\r\n%s", request.Method, target, path, request.Proto, l.formatHeader())
	request.Header.Del("Proxy-Authorization")
	request.Header.Set("Host", cmp.Or(request.Host, target.String()))
	request.Header["Transfer-Encoding"] = request.TransferEncoding
	_ = request.Header.Write(&header) // a Buffer does not fail
	header.WriteString("\r\n")
	return header.Bytes()
}

func copyBody(proxy io.Writer, request *http.Request) (size int64, err error) {
	if request.TransferEncoding == nil {
		return io.Copy(proxy, request.Body)
	}
	chunked := httputil.NewChunkedWriter(proxy)
	if size, err = io.Copy(chunked, request.Body); err != nil {
		return size, err
	}
	err = cmp.Or(chunked.Close(), request.Trailer.Write(proxy))
	_, endErr := io.WriteString(proxy, "\r\n")
	return size, cmp.Or(err, endErr)
}
