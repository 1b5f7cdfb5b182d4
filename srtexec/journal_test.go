//go:build linux

package srtexec_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/testutil/filelock"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/internal/testutil/treestate"
	"github.com/srtkit/srtkit/srtexec"
)

func newJournalFixture(t *testing.T) *fixture {
	testmode.RequireGuard(t)
	return newFixtureDirs(t).withConfig(srtexec.Config{Journal: true, Settings: srtexec.Settings{Filesystem: writableWorkDir}})
}

func runJournaled(t *testing.T, cmd *exec.Cmd) *srtexec.Journal {
	t.Helper()
	requireSuccess(t, cmd)
	return srtexec.Inspect(cmd).Journal
}

func TestJournalListsAndUndoesChanges(t *testing.T) {
	r := newJournalFixture(t)
	for _, name := range []string{"edited", "mapped", "removed", "dir/file", "touched"} {
		r.writeFile(name, "original\n")
	}
	require.NoError(t, os.Link(r.dir+"/removed", r.dir+"/hardlink"))
	lock := filelock.Acquire(t, r.dir+"/edited")
	describeTree := func() (tree map[string]string) {
		require.NoError(t, privatefd.Run(func() error { tree = treestate.Describe(t, r.dir); return nil }))
		return tree
	}
	expected := describeTree()
	j := runJournaled(t, r.newShell(`echo more >>edited; rm removed; mv dir moved; touch touched temporary; rm temporary; mkfifo fifo
		python3 -c 'import mmap; f = open("mapped", "r+b"); m = mmap.mmap(f.fileno(), 0); f.close(); m[0] = 79'`))
	var changes []string
	for _, change := range j.Changes() {
		changes = append(changes, string(change.Kind)+" "+strings.TrimPrefix(change.Path, r.dir+"/"))
	}
	assert.Equal(t, []string{
		"removed dir", "removed dir/file", "modified edited", "created fifo", "modified mapped", "created moved", "created moved/file", "removed removed",
	}, changes)
	var patch strings.Builder
	require.NoError(t, j.WriteDiff(&patch))
	assert.Contains(t, patch.String(), "--- a/mapped\n+++ b/mapped\n@@ -1 +1 @@\n-original\n+Original\n")
	require.NoError(t, j.Undo())
	assert.Equal(t, expected, describeTree())
	assert.True(t, lock.IsHeld(), "the caller keeps its POSIX locks")
	assert.ErrorContains(t, j.Undo(), "already been undone")
}

func TestJournalOfEachCommandInAnInstance(t *testing.T) {
	r := newJournalFixture(t)
	file := r.writeFile("file", "0\n")
	instance := r.openInstance()
	first := runJournaled(t, instance.Command("sh", "-c", "echo 1 >>file"))
	empty := runJournaled(t, instance.Command("cat", "file"))
	second := runJournaled(t, instance.Command("sh", "-c", "echo 2 >>file"))
	assert.Empty(t, empty.Changes())
	assert.NoError(t, empty.Undo())
	assert.ErrorIs(t, first.Undo(), srtexec.ErrConflict)
	assert.ErrorIs(t, first.WriteDiff(io.Discard), srtexec.ErrConflict)
	require.NoError(t, second.Undo())
	assert.Equal(t, "0\n1\n", testenv.ReadFile(t, file))
	require.NoError(t, instance.Close())
	require.NoError(t, first.Undo())
	assert.Equal(t, "0\n", testenv.ReadFile(t, file))
}

func TestJournalEndsWithItsSandbox(t *testing.T) {
	testmode.RequireGuard(t)
	if !runIsolated(t) {
		return
	}
	r := (&fixture{t: t, dir: testenv.MakeTempDir(t), home: os.Getenv("HOME")}).withConfig(srtexec.Config{Journal: true, Settings: srtexec.Settings{Filesystem: writableWorkDir}})
	j := runJournaled(t, r.newCommand("touch", "file"))
	logs, _ := filepath.Glob(os.Getenv("SRTKIT_RUNTIME_DIR") + "/*/*/*journal*/log")
	require.Len(t, logs, 1)
	requireFailure(t, r.newCommand("cat", logs[0]))
	require.NoError(t, r.Close())
	assert.Len(t, j.Changes(), 1)
	assert.ErrorIs(t, j.Undo(), srtexec.ErrClosed)
	requireNothingLeft(t)
}

func TestJournalIncludesGitsRollback(t *testing.T) {
	r := newJournalFixture(t)
	r.writeFile("file", "first\n")
	r.writeFile(".mcp.json", "first\n")
	setup := exec.Command("sh", "-ec", `git init -q; git config user.name A; git config user.email a@example.invalid; git add .; git commit -qm first
		git branch first; echo second | tee file .mcp.json; git commit -qam second`)
	setup.Dir = r.dir
	requireSuccess(t, setup)
	expected := treestate.Describe(t, r.dir)
	j := runJournaled(t, r.newShell("touch added; ! git checkout first && grep second file"))
	assert.Equal(t, []srtexec.Change{{Path: r.dir + "/added", Kind: srtexec.Created}}, j.Changes())
	require.NoError(t, j.Undo())
	assert.Equal(t, expected, treestate.Describe(t, r.dir))
}

func TestJournalNeedsItsOptionAndTheGuard(t *testing.T) {
	if runIsolatedWithMounts(t) {
		_, err := srtexec.New(srtexec.Config{Journal: true})
		assert.ErrorIs(t, err, srtexec.ErrEnvironmentBlocked)
		assert.ErrorContains(t, runJournaled(t, newIsolatedFixture(t, srtexec.Settings{}).newCommand("true")).Undo(), "set Config.Journal")
	}
}
