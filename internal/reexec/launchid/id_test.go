package launchid_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/reexec/launchid"
)

func FuzzParse(f *testing.F) {
	f.Add(uint16(1), uint16(6), uint16(1000), "/proc/self/exe")
	f.Fuzz(func(t *testing.T, caller, broker, program uint16, other string) {
		want := launchid.ID{Caller: int(caller), Broker: int(broker), Program: int(program)}
		got, ok := launchid.Parse(want.Path())
		require.True(t, ok)
		require.Equal(t, want, got)
		_, ok = launchid.Parse("./" + other)
		require.False(t, ok)
		launchid.Parse("/proc/" + other) // must not panic
	})
}
