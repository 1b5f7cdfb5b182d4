//go:build linux || darwin

package relay

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/network/address"
)

func TestDetectProtocol(t *testing.T) {
	for prefix, expected := range map[string]protocol{
		"":                                       undecidedProtocol,
		"GE":                                     undecidedProtocol,
		"GET /a HTTP/1.1\r":                      undecidedProtocol,
		"GET /a HTTP/1.1\r\nHost: a\r\n":         undecidedProtocol,
		"GET /a HTTP/1.1\r\nHost: a\r\n\r\n":     httpProtocol,
		"POST / HTTP/1.0\n\nbody":                httpProtocol,
		"GET / HTTP/1.1\r\nUpgrade: h2c\r\n\r\n": httpProtocol,
		"GET / HTTP/1.1\r\nUpgrade: WebSocket\r\n\r\n": opaqueProtocol,
		"PRI * HTTP/2.0\r\n\r\n":                       opaqueProtocol,
		"SSH-2.0-OpenSSH\r\n":                          opaqueProtocol,
		"GET /key\r\n":                                 opaqueProtocol,
		"\x00\x00\x00\x08":                             opaqueProtocol,
		"\x16\x03\x01":                                 tlsProtocol,
	} {
		assert.Equal(t, expected, detectProtocol([]byte(prefix)), "%q", prefix)
	}
}

func rewriteText(input string) (string, error) {
	var output strings.Builder
	_, err := rewriteRequests(&output, strings.NewReader(input), login{"u", "p"}, address.Parse("a.test:80"), nil)
	return output.String(), err
}

func TestRewriteRequests(t *testing.T) {
	const authorization = "\r\nProxy-Authorization: Basic dTpw\r\n"
	for input, expected := range map[string]string{
		"GET /a/../%62?c HTTP/1.0\r\n\r\n":                               "GET http://a.test:80/a/../%62?c HTTP/1.0" + authorization + "Host: a.test:80\r\n\r\n",
		"GET http://b.test/c HTTP/1.1\r\nProxy-Authorization: x\r\n\r\n": "GET http://a.test:80/c HTTP/1.1" + authorization + "Host: b.test\r\n\r\n",
		"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nab":       "PUT http://a.test:80/ HTTP/1.1" + authorization + "Content-Length: 2\r\nHost: a\r\n\r\nab",
		"PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nX: y\r\n\r\n": "PUT http://a.test:80/ HTTP/1.1" + authorization +
			"Host: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nX: y\r\n\r\n",
	} {
		output, err := rewriteText(input + input)
		assert.Equal(t, io.EOF, err)
		assert.Equal(t, expected+expected, output)
	}
	output, err := rewriteText("GET / HTTP/1.1\r\nX: " + strings.Repeat("a", 4*maxHeaderSize) + "\r\n\r\n")
	assert.Empty(t, output)
	assert.NotErrorIs(t, err, io.EOF)
}

func FuzzRewriteRequests(f *testing.F) {
	f.Add("GET / HTTP/1.1\r\nHost: b.test\r\n\r\nPUT //b.test HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\nCONNECT b.test:1 HTTP/1.1\r\n\r\n")
	f.Fuzz(func(t *testing.T, input string) {
		detectProtocol([]byte(input))
		output, _ := rewriteText(input)
		for reader := bufio.NewReader(strings.NewReader(output)); ; {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			require.True(t, strings.HasPrefix(request.RequestURI, "http://a.test:80/"), output)
			if _, err := io.Copy(io.Discard, request.Body); err != nil {
				return
			}
		}
	})
}
