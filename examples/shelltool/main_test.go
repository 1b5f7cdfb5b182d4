//go:build linux

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srttest"
)

func TestShellTool(t *testing.T) {
	testenv.SkipIfShort(t)
	srttest.Require(t)
	testmode.RequireGuard(t)
	outside := testenv.MakeTempDir(t)
	_, env := testenv.MakeHomeEnv(t)
	cmd := exec.Command(testenv.BuildProgram(t, "github.com/srtkit/srtkit/examples/shelltool"),
		"echo kept >file", "touch "+outside+"/yes", "touch "+outside+"/no", "for i in $(seq 80); do sleep 20 & done; wait", "cat file")
	cmd.Dir, cmd.Env, cmd.Stdin = testenv.MakeTempDir(t), append(os.Environ(), env...), strings.NewReader("y\nn\n")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.FileExists(t, outside+"/yes")
	assert.NoFileExists(t, outside+"/no")
	assert.Regexp(t, `(?s)allow write .*/yes.*\[denied write .*/no: .*exit status 1.*a runaway was stopped.*kept\n\[exit status 0\]\n$`, string(out))
}
