package cached

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/srttest"
)

func TestInputs(t *testing.T) {
	module, err := os.Getwd()
	require.NoError(t, err)
	box := srttest.New(t, srttest.WithAllowEnv("FORWARDED"), srttest.WithSettingsFile(os.Getenv("OUTSIDE")+"/settings.json"))
	box.Inside(t, func(t *testing.T) {
		content, err := os.ReadFile("data/inside")
		require.NoError(t, err)
		require.Equal(t, "good", string(content))
	})
	box.Run(t, `sh -c 'grep good "$0/command" && ! test -e "$0/missing" && test -z "$FORWARDED"' `+module+"/data").Assert(t, icmd.Success)
	box.Run(t, os.Getenv("OUTSIDE")+"/tool").Assert(t, icmd.Success)
}

func TestSkips(t *testing.T) {
	srttest.Require(t)
	t.Error("the host works")
}
