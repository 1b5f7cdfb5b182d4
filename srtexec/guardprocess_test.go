//go:build linux

package srtexec_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/testutil/filelock"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

const guardArgs = `^srtkit-guard`

func TestTheCallerKeepsItsLocks(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).initRepository()
	settings := srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{"granted"}, DenyRead: []string{"hidden"}}}
	files := []string{r.writeFile("granted/file", ""), r.writeFile("shown", ""), r.writeFile("hidden/file", "")}
	program, settingsPath := testenv.WriteScript(t, r.dir+"/program", "#!/bin/sh\necho x >>granted/file; cat granted/file shown >/dev/null\n"), writeSettingsFile(t, r.dir, settings)
	locks := map[string]filelock.Lock{}
	for _, path := range append([]string{program, settingsPath, r.home + "/.gitconfig", r.dir + "/.git/config"}, files...) {
		locks[path] = filelock.Acquire(t, path)
	}
	settings, err := srtexec.ReadSettings(settingsPath)
	require.NoError(t, err)
	r = r.withConfig(srtexec.Config{Settings: settings, Record: testmode.IsGuarded()})
	for _, construct := range []func(string, ...string) *exec.Cmd{r.Command, r.openInstance().Command} {
		for _, path := range files {
			for number, flags := range []int{os.O_RDWR, os.O_WRONLY, os.O_WRONLY | os.O_APPEND, os.O_RDONLY} {
				cmd := construct(program)
				cmd.Dir = r.dir
				passFile(cmd, number, openFile(t, path, flags))
				require.NoError(t, cmd.Run())
			}
		}
	}
	for path, lock := range locks {
		assert.True(t, lock.IsHeld(), path)
	}
}

func TestADatabaseThatTheCallerHasOpenLosesNoRow(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	cmd := newCallerCommand(t, []string{host.SettingsVar + "=" + writeSettingsFile(t, r.home, srtexec.Settings{Filesystem: writableWorkDir})})
	cmd.Path, cmd.Args, cmd.Dir = testenv.BuildProgram(t, "./testdata/sqlitecaller"), []string{"sqlitecaller"}, r.dir
	requireSuccess(t, cmd)
	count := r.newPythonCommand(`import sqlite3; print(*sqlite3.connect(sys.argv[1]).execute("select writer, count(*) from t group by 1"))`, filepath.Join(r.dir, "db"))
	assert.Equal(t, "('caller', 100) ('command', 5)\n", requireSuccess(t, newHostCommand(count)))
}

func TestADeadGuardStopsItsSandboxesAndIsReplaced(t *testing.T) {
	testmode.RequireGuard(t)
	if !runIsolated(t) {
		return
	}
	r := newIsolatedFixture(t, srtexec.Settings{Filesystem: writableWorkDir})
	for range 3 {
		// Each would end with status 0, if its writes merely failed.
		const script = "echo; while touch file 2>/dev/null; do :; done"
		instance := r.openInstance()
		sessions := []*session{startSession(t, r.newShell(script)), startSession(t, instance.Command("sh", "-c", script))}
		for _, s := range sessions {
			s.readLine()
		}
		guards := findDescendants(guardArgs)
		require.Len(t, guards, 1)
		require.NoError(t, syscall.Kill(guards[0].pid, syscall.SIGKILL))
		for _, s := range sessions {
			require.Error(t, s.Wait())
			assert.Equal(t, srtexec.FailureStatus, s.ProcessState.ExitCode())
			assert.ErrorIs(t, srtexec.Inspect(s.Cmd).Err, srtexec.ErrSandboxStopped)
		}
		assert.ErrorIs(t, instance.Close(), srtexec.ErrSandboxStopped)
		requireSuccess(t, r.newCommand("rm", "-f", "file"))
		assert.Empty(t, listNames(t, r.dir))
	}
	require.NoError(t, r.Close())
	requireNothingLeft(t)
}

func TestASandboxEndsBeforeARemovedRuntimeDirectoryIsMadeAgain(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	const spy = `echo; until grep -rs '^hunter2' "${TMPDIR%/*/*/*}"; do sleep 0.01; done`
	old := startSession(t, newCallerCommand(t, nil, "run", "sh", "-c", spy))
	old.readLine()
	roots, _ := filepath.Glob(os.Getenv("SRTKIT_RUNTIME_DIR") + "/*")
	require.NoError(t, os.RemoveAll(roots[0]))
	requireSuccess(t, newCallerCommand(t, nil, "run", "sh", "-c", `echo hunter2 >$TMPDIR/secret; sleep 0.1`))
	output, err := old.closeAndWait()
	assert.Error(t, err)
	assert.Empty(t, output)
}

// The bwrap here stands for a broken one. It runs in namespaces of the test's own, so that no mount could reach the host.
func TestABwrapThatMakesNoNamespaceMountsNothing(t *testing.T) {
	t.Parallel()
	fake := testenv.WriteScript(t, testenv.MakeTempDir(t)+"/bwrap", "#!/bin/sh\nwhile [ $# -gt 0 ] && [ \"$1\" != -- ]; do shift; done; shift; exec \"$@\" 4>&-\n")
	inner := newCallerCommand(t, []string{"PATH=" + filepath.Dir(fake) + ":" + os.Getenv("PATH"), "SRTKIT_RUNTIME_DIR=" + testenv.MakeTempDir(t)}, "run", "touch", "ran")
	const script = `before=$(cat /proc/self/mountinfo); "$@"; [ "$before" = "$(cat /proc/self/mountinfo)" ] && echo unchanged`
	cmd := exec.Command("unshare", append([]string{"-Urm", "sh", "-c", script, "sh"}, inner.Args...)...)
	cmd.Dir, cmd.Env = inner.Dir, inner.Env
	output := requireSuccess(t, cmd)
	assert.Contains(t, output, "in the caller's namespace mnt:")
	assert.NoFileExists(t, inner.Dir+"/ran")
}
