//go:build linux

package srtexec_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

func TestMain(m *testing.M) {
	testenv.SkipExamplesIfUnavailable(func() error {
		sandbox, err := srtexec.New(srtexec.Config{})
		if err != nil {
			return err
		}
		return sandbox.Close()
	})
	m.Run()
}

// These examples have no Output comment: one reads the user's settings, and the other needs the guard.
func TestExamples(t *testing.T) {
	testmode.RequireGuard(t)
	if !runIsolated(t) {
		return
	}
	out, err := os.Create(t.TempDir() + "/out")
	require.NoError(t, err)
	stdout := os.Stdout
	os.Stdout = out
	ExampleCommand()
	ExampleInspect()
	os.Stdout = stdout
	assert.Equal(t, "hello from the sandbox\nexit status 1\nwrite not under allowWrite\n", testenv.ReadFile(t, out.Name()))
}
