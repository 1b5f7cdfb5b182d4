package weakproof

import (
	"bytes"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srttest"
)

func TestBad(t *testing.T) {
	box := srttest.New(t)
	require.Error(t, box.Command("cat", "key").Run())           // want "does not prove containment"
	if err := srtexec.Command("cat", "key").Run(); err == nil { // want "AssertDenied"
		t.Fatal("read the key")
	}
	cmd := box.Command("cat", "key")
	out, err := cmd.CombinedOutput()
	assert.Error(t, err, "%s", out)          // want "AssertDenied"
	if out, err = cmd.Output(); err != nil { // want "AssertDenied"
		t.Log(err)
	} else {
		t.Errorf("read %s", out)
	}
	box.Run(t, "cat key").Assert(t, icmd.Expected{ExitCode: 1}) // want "AssertDenied"
}

func TestGood(t *testing.T) {
	box := srttest.New(t)
	require.NoError(t, box.Command("make").Run())
	if err := box.Command("make").Run(); err != nil {
		t.Fatal(err)
	}
	require.Error(t, exec.Command("cat", "key").Run())
	require.Error(t, box.Command("sh", "-c", "exit 3").Run())

	out, err := box.Command("cat", "key").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "Permission denied")

	err = box.Command("absent").Run()
	require.Error(t, err)
	assert.ErrorIs(t, err, exec.ErrNotFound)

	var stderr bytes.Buffer
	cmd := box.Command("cat", "key")
	cmd.Stderr = &stderr
	require.Error(t, cmd.Run())
	assert.Contains(t, stderr.String(), "Permission denied")

	box.Run(t, "cat key").Assert(t, icmd.Expected{ExitCode: 1, Err: "Permission denied"})
}

func TestEffect(t *testing.T) {
	require.Error(t, srtexec.Command("touch", "x").Run())
	assert.NoFileExists(t, "x")
}
