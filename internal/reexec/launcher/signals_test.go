//go:build linux || darwin

package launcher

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGroupProbeReportsOnlySignalsThatItReceived(t *testing.T) {
	f := &forwarder{probe: startGroupProbe()}
	require.NotNil(t, f.probe)
	defer f.close()
	f.probe.waitUntilReady()
	require.NoError(t, syscall.Kill(f.probe.pid, syscall.SIGUSR1))
	assert.False(t, f.wasSentToGroup(syscall.SIGUSR2))
	assert.Eventually(t, func() bool { return f.wasSentToGroup(syscall.SIGUSR1) }, 10*time.Second, time.Millisecond)
	assert.False(t, f.wasSentToGroup(syscall.SIGUSR1), "one signal was reported twice")
}
