//go:build linux

package srtexec_test

import (
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

func TestPlaceholdersLastUntilTheLastWait(t *testing.T) {
	if !runIsolatedWithMounts(t) {
		return
	}
	r := newFixture(t)
	busy := startSession(t, newFixture(t).newShell("echo; read _")) // keeps the worker in use elsewhere
	busy.readLine()
	first := startSession(t, r.newShell("echo; read _; true"))
	first.readLine()
	second := startSession(t, r.newShell("echo; read _; echo x >.mcp.json || mkdir .claude/commands"))
	second.readLine()

	_, err := first.closeAndWait()
	require.NoError(t, err)
	assert.Contains(t, listNames(t, r.dir), ".mcp.json")
	_, err = second.closeAndWait()
	require.Error(t, err)
	assert.Contains(t, second.stderr.String(), "Read-only")
	assert.Empty(t, listNames(t, r.dir))

	killed := startSession(t, r.newShell("echo; read _"))
	killed.readLine()
	require.NoError(t, killed.Process.Kill())
	require.Error(t, killed.Wait())
	assert.Empty(t, listNames(t, r.dir), "even after a kill")
}

func TestAUsersOwnFilesAreNeverRemoved(t *testing.T) {
	if !runIsolatedWithMounts(t) {
		return
	}
	r := newFixture(t)
	r.writeFile(".bashrc", "")
	require.NoError(t, os.Chmod(r.writeFile(".profile", ""), 0o444)) // as srt's own look
	require.NoError(t, os.Mkdir(r.dir+"/.vscode", 0o700))
	require.NoError(t, os.Mkdir(r.dir+"/.claude", 0o755))
	s := startSession(t, r.newShell("echo; read _; true"))
	s.readLine()
	r.writeFile(".claude/commands/mine", "made meanwhile, in a placeholder")
	_, err := s.closeAndWait()
	require.NoError(t, err)
	assert.Equal(t, []string{".bashrc", ".claude", ".profile", ".vscode"}, listNames(t, r.dir))
	assert.Equal(t, []string{"commands"}, listNames(t, r.dir+"/.claude"))
}

func TestGitDoesNotSeePlaceholders(t *testing.T) {
	if !runIsolatedWithMounts(t) {
		return
	}
	r := newFixtureDirs(t).withFilesystem(srtexec.Filesystem{AllowWrite: []string{"."}, DenyWrite: []string{".env", "conf/prod.json"}})
	testenv.WriteFile(t, r.home+"/.config/git/ignore", "*.log\n")
	requireSuccess(t, exec.Command("git", "init", "-q", r.dir))
	r.writeFile("kept", "")
	r.writeFile("ignored.log", "")
	s := startSession(t, r.newShell("git status --porcelain && read _; true"))
	assert.Equal(t, "?? kept", s.readLine())
	onHost := exec.Command("git", "-C", r.dir, "status", "--porcelain")
	onHost.Env = s.Env
	assert.Equal(t, "?? kept\n", requireSuccess(t, onHost))
	rest, err := s.closeAndWait()
	require.NoError(t, err)
	assert.Empty(t, rest+s.stderr.String())
}

func TestInvalidatedProtectionStopsTheCommand(t *testing.T) {
	if !runIsolatedWithMounts(t) {
		return
	}
	for name, lift := range map[string]func(dir string) error{
		".mcp.json": func(dir string) error { return os.Remove(dir + "/.mcp.json") },
		".claude":   func(dir string) error { return os.Rename(dir+"/.claude", dir+"/moved") },
		"secret": func(dir string) error {
			return os.Rename(testenv.WriteFile(t, dir+"/new", "saved by an editor"), dir+"/secret")
		},
	} {
		r := newFixtureDirs(t).withFilesystem(srtexec.Filesystem{AllowWrite: []string{"."}, DenyRead: []string{"secret"}})
		r.writeFile("secret", "")
		s := startSession(t, r.newShell("echo; read _"))
		s.readLine()
		require.NoError(t, lift(r.dir))
		require.Error(t, s.Wait())
		assert.Equal(t, srtexec.FailureStatus, s.ProcessState.ExitCode())
		assert.Regexp(t, name+`\S* was moved, removed or replaced`, s.stderr.String())
	}
}

func TestTheNextRunClearsWhatACrashLeft(t *testing.T) {
	if !runIsolatedWithMounts(t) {
		return
	}
	env := []string{"SRTKIT_SETTINGS=" + writeSettingsFile(t, testenv.MakeTempDir(t), srtexec.Settings{Filesystem: writableWorkDir})}
	crashed := startSession(t, newCallerCommand(t, env, "run", "sh", "-c", "echo; sleep 600"))
	crashed.readLine()
	require.NoError(t, syscall.Kill(findDescendants(guardArgs)[0].pid, syscall.SIGKILL))
	require.NoError(t, crashed.Process.Kill())
	require.Error(t, crashed.Wait())
	require.Contains(t, listNames(t, crashed.Dir), ".mcp.json")

	requireSuccess(t, newCallerCommand(t, nil, "run", "true")) // in another directory
	requireNothingLeft(t, crashed.Dir)
}

// `make stress` sets SRTKIT_OVERLAPS to 1,000.
func TestOverlappingRunsInOneDirectory(t *testing.T) {
	if !runIsolatedWithMounts(t) {
		return
	}
	const processes = 4
	r := newFixtureDirs(t)
	runs := getTestSize(t, "SRTKIT_OVERLAPS", 160)
	_, env := testenv.MakeHomeEnv(t)
	file := writeSettingsFile(t, r.home, srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{"."}, DenyWrite: []string{".env"}}})
	var wg sync.WaitGroup
	for range processes {
		cmd := newHostCommand(getHelperCommand("overlap", strconv.Itoa(runs/processes)))
		cmd.Dir, cmd.Env = r.dir, append(append(os.Environ(), env...), "SRTKIT_SETTINGS="+file)
		wg.Go(func() {
			out, err := cmd.CombinedOutput()
			assert.NoError(t, err, "%s", out)
		})
	}
	wg.Wait()
	assert.Empty(t, listNames(t, r.dir))
	t.Logf("%d runs from %d processes", runs, processes)
}
