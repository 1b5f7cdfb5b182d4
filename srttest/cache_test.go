//go:build linux

package srttest

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestGoTestCachesNoStaleResult(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	m, outside := newModule(t, "testdata/cached"), testenv.MakeTempDir(t)
	m.env = append(m.env, "OUTSIDE="+outside)
	runInputs := func(passes bool, env string) string {
		t.Helper()
		return m.runCommand(passes, env, "go", "test", "-vet=off", "-run=Inputs", ".")
	}
	writeInputs := func() {
		testenv.WriteFile(t, m.dir+"/data/inside", "good")
		testenv.WriteFile(t, m.dir+"/data/command", "good")
		testenv.WriteFile(t, outside+"/settings.json", "{}")
		testenv.WriteScript(t, outside+"/tool", "#!/bin/sh\n")
	}
	writeInputs()
	assert.NotContains(t, runInputs(true, ""), "(cached)")
	assert.Contains(t, runInputs(true, ""), "(cached)")
	runInputs(false, "FORWARDED=1")
	for path, content := range map[string]string{
		m.dir + "/data/inside": "evil", m.dir + "/data/command": "evil", outside + "/settings.json": "[]", outside + "/tool": "#!/bin/sh\nexit 1",
	} {
		original, info := testenv.ReadFile(t, path), mustStat(t, path)
		testenv.WriteFile(t, path, content)
		runInputs(false, "")
		testenv.WriteFile(t, path, original)
		require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
		require.Contains(t, runInputs(true, ""), "(cached)", "after %s was restored", path)
	}
	testenv.WriteFile(t, m.dir+"/data/missing", "")
	runInputs(false, "")

	env := "SRTKIT_REQUIRE=,SRTKIT_CLI=" + outside + "/srt"
	assert.Contains(t, m.runCommand(true, env, "go", "test", "-vet=off", "-v", "-run=Skips", "."), "--- SKIP")
	require.NoError(t, os.Symlink(testenv.GetCLIPath(t), outside+"/srt"))
	assert.Contains(t, m.runCommand(false, env, "go", "test", "-vet=off", "-v", "-run=Skips", "."), "the host works")
}

func mustStat(t *testing.T, path string) os.FileInfo {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info
}
