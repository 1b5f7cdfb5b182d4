package fake

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestModeSelectsWhatIsCounted(t *testing.T) {
	for _, c := range []struct {
		mode                             Mode
		hitCount, recordCount, callCount int
	}{{NormalRun, 1, 1, 1}, {ControlRun, 1, 0, 1}, {RepeatRun, 0, 0, 1}, {ProbeRun, 0, 0, 0}} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		calls := make(chan bool, 1)
		server := Listen(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls <- true }), false)
		server.StartRecording(c.mode)
		response, err := http.Post("http://"+listener.Addr().String()+"/path?query", "text/plain", strings.NewReader("body"))
		require.NoError(t, err)
		_, _ = io.Copy(io.Discard, response.Body)
		require.NoError(t, response.Body.Close())
		traffic := server.StopRecording()
		assert.Equal(t, 1, traffic.Requests)
		assert.Contains(t, traffic.Received, "body")
		requests, err := server.ListRequests()
		require.NoError(t, err)
		assert.Equal(t, []int{c.hitCount, c.recordCount, c.callCount}, []int{server.Hits(), len(requests), len(calls)}, "mode %d", c.mode)
		for _, r := range requests {
			assert.Equal(t, Request{"POST", listener.Addr().String(), "/path", "query", r.Header, []byte("body")}, r)
		}
		server.Close()
	}
}
