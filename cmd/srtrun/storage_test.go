//go:build linux || darwin

package main

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestListAndClean(t *testing.T) {
	u := newUser(t)
	elsewhere := u.withDir(testenv.MakeTempDir(t))
	assert.Equal(t, "KIND  SIZE  PROJECT  FOR  PATH\n", u.requireSuccess("-list"))
	u.requireSuccess("-preset", "python", "-c", "mkdir -p $PIP_CACHE_DIR; cd $PIP_CACHE_DIR; head -c 3145728 /dev/zero >a; chmod 555 .")
	kept := parseKeptPath(t, u, u.requireStatus(0, "-branch", "draft", "-c", "echo work > file"))
	unfinished := testenv.WriteFile(t, filepath.Dir(filepath.Dir(kept))+"/killed/checkout/a", "")

	listed := elsewhere.requireSuccess("-list")
	assert.Regexp(t, `(?m)^cache +3.0 MiB +`+u.Path+` +python +`+u.home, listed)
	assert.Regexp(t, `(?m)^checkout +\d+ KiB +`+u.Path+` +draft +`+kept+`$`, listed)

	if runtime.GOOS == "linux" {
		elsewhere.startSrtrun("-private-home", "-c", "touch ~/a; echo ready; sleep 600")
		assert.Contains(t, u.requireStatus(0, "-clean"), "are in use, and stay")
		assert.Contains(t, u.requireSuccess("-list"), "private-home")
	}
	u.requireStatus(0, "-clean")
	assert.NotContains(t, u.requireSuccess("-list"), "MiB")
	assert.NoFileExists(t, unfinished)
	assert.Contains(t, u.requireStatus(125, "-clean", "true"), "run nothing")

	// Earlier versions kept no record.
	require.NoError(t, os.Remove(filepath.Dir(kept)+"/record.json"))
	assert.Regexp(t, u.Path+` +draft `, elsewhere.requireSuccess("-list"))
	assert.Equal(t, "work\n", u.runSrtrun("-branch", "draft", "cat", "file").stdout)
}

func TestDiscardRemovesKeptOutput(t *testing.T) {
	u := newUser(t)
	const script = "echo results >.gitignore; git add -A; git commit -qm ignore; mkdir results; echo 42 >results/score"
	stderr := u.requireStatus(0, "-branch", "job", "-c", script)
	assert.Contains(t, stderr, "-discard job")
	kept := parseKeptPath(t, u, stderr)
	assert.Equal(t, "42\n", testenv.ReadFile(t, kept+"/results/score"))

	assert.Contains(t, u.requireStatus(125, "-discard", "other"), `no kept checkout of branch "other"`)
	assert.Contains(t, u.requireStatus(125, "-discard", "job", "-merge"), "goes alone")
	assert.Contains(t, u.requireStatus(0, "-discard", "job"), kept)
	assert.NoDirExists(t, kept)
	assert.Equal(t, "ignore", u.Git(t, "log", "-1", "--format=%s", "job"))

	u.startSrtrun("-branch", "job", "-c", "echo ready; sleep 600")
	assert.Contains(t, u.requireStatus(125, "-discard", "job"), "another run is working")
}
