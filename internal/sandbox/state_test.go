package sandbox

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLifecycleTransitions(t *testing.T) {
	for name, c := range map[string]struct {
		steps    []state
		expected state
	}{
		"in order":                 {[]state{stateReady, stateRunning, stateStopping, stateStopped, stateRemoved}, stateRemoved},
		"stopped while starting":   {[]state{stateStopping}, stateStopping},
		"handshake ends afterward": {[]state{stateStopping, stateReady}, stateStopping},
		"a second command":         {[]state{stateReady, stateRunning, stateRunning}, stateRunning},
	} {
		l := newLifecycle()
		for _, next := range c.steps {
			l.advanceTo(next)
		}
		for s := range stateRemoved + 1 {
			select {
			case <-l.onState(s):
				assert.LessOrEqual(t, s, c.expected, name)
			default:
				assert.Greater(t, s, c.expected, name)
			}
		}
	}
	for _, skipping := range []state{stateRunning, stateStopped, stateRemoved} {
		assert.Panics(t, func() { newLifecycle().advanceTo(skipping) })
	}
}
