//go:build linux

package srtexec_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

func TestDefaultPolicyTakesPresetsAndExplains(t *testing.T) {
	requireSandbox(t)
	testmode.RequireGuard(t)
	dir := testenv.MakeTempDir(t)
	t.Chdir(dir)
	t.Setenv("SRTKIT_SETTINGS", testenv.WriteFile(t, testenv.MakeTempDir(t)+"/settings.json", "{}"))
	t.Setenv("SRTKIT_EXPLAIN", "1")
	log, err := os.Create(testenv.MakeTempDir(t) + "/stderr")
	require.NoError(t, err)
	defer log.Close()
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	os.Stderr = log

	cmd := srtexec.Command("touch", "file")
	require.Error(t, cmd.Run())
	assert.Regexp(t, `^denied write \S+/file: .*\n  to allow it, use -preset workdir`, srtexec.Inspect(cmd).Explain())
	assert.Contains(t, testenv.ReadFile(t, log.Name()), "srtexec: touch: denied write "+dir+"/file")

	t.Setenv("SRTKIT_PRESETS", "workdir")
	require.NoError(t, srtexec.Command("touch", "file").Run())
	t.Setenv("SRTKIT_PRESETS", "no-such-preset")
	assert.ErrorContains(t, srtexec.Command("true").Run(), "no-such-preset")
}

func TestOnViolationSeesAReadRelativeToADescriptor(t *testing.T) {
	t.Parallel()
	requireSandbox(t)
	testmode.RequireGuard(t)
	home := testenv.MakeTempDir(t)
	file := testenv.WriteFile(t, home+"/.toolrc", "")
	sandbox, err := srtexec.New(srtexec.Config{Home: home, Dir: testenv.MakeTempDir(t), OnViolation: func(*exec.Cmd, srtexec.Violation) {}})
	require.NoError(t, err)
	defer sandbox.Close()
	cmd := sandbox.Command("/usr/bin/python3", "-I", "-c", "import os; os.open('.toolrc', 0, dir_fd=os.open(os.environ['HOME'], 0))")
	assert.Contains(t, listDenials(t, cmd), "read "+file)
}
