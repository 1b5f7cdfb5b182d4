package usage

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/srtexec/settings"
)

func TestCheckLimits(t *testing.T) {
	used := settings.Usage{CPU: time.Second, PeakMemory: 2 << 20}
	for limits, expected := range map[settings.Limits]string{
		{}: "",
		{Memory: 2 << 20, CPU: time.Second, Procs: 3}: "",
		{Memory: 1 << 20}:       "memory limit is 1.0 MiB, and it used 2.0 MiB",
		{CPU: time.Millisecond}: "CPU time limit is 1ms, and it used 1s",
		{Procs: 2}:              "is 2, and it had 3",
	} {
		assert.NoError(t, ValidateLimits(limits))
		if err := CheckLimits(limits, used, 3); expected == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorIs(t, err, ErrLimit)
			assert.ErrorContains(t, err, expected)
		}
	}
	assert.Error(t, ValidateLimits(settings.Limits{Procs: -1}))
}
