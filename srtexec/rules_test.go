//go:build linux

package srtexec_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

func TestZeroSettingsAllowNoWrite(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	require.NoError(t, os.MkdirAll(r.home+"/.npm/_logs", 0o755)) // srt opens this one unasked
	for _, file := range []string{"file", r.home + "/.npm/_logs/file"} {
		assert.Contains(t, requireFailure(t, r.withFilesystem(srtexec.Filesystem{AllowRead: []string{"~"}}).newShell(`echo x >"$1"`, file)), "Read-only")
		requireFailure(t, r.withConfig(srtexec.Config{}).newShell(`echo x >"$1"`, file))
		requireSuccess(t, r.withFilesystem(srtexec.Filesystem{AllowWrite: []string{filepath.Dir(file)}}).newShell(`echo x >"$1"`, file))
	}
}

func TestFailureAfterStartIs125(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	cmd := r.newShell("kill -9 $PPID; sleep 60")
	out, _ := cmd.CombinedOutput()
	assert.Equal(t, srtexec.FailureStatus, cmd.ProcessState.ExitCode())
	assert.Regexp(t, `^srtexec: [^\n]+\n$`, string(out))
	assert.Error(t, srtexec.Inspect(cmd).Err)

	own := r.newShell("exit 125")
	assert.Empty(t, requireFailure(t, own))
	assert.True(t, srtexec.Inspect(own).Started)
}

func TestEnvStartsAsTheBaseList(t *testing.T) {
	r := newFixtureDirs(t)
	for name, value := range map[string]string{"MY_TOKEN": "hidden", "APP_A": "a", "LC_TIME": "C", "TMPDIR": r.dir, "HTTP_PROXY": "http://127.0.0.1:1"} {
		t.Setenv(name, value)
	}
	plain := r.withConfig(srtexec.Config{})
	env := requireSuccess(t, plain.newCommand("env"))
	assert.Contains(t, env, "LC_TIME=C\n")
	assert.Contains(t, env, "HOME="+r.home+"\n")
	assert.NotContains(t, env, "MY_TOKEN")

	emptied := plain.newCommand("env")
	emptied.Env = nil
	assert.NotContains(t, requireSuccess(t, emptied), "MY_TOKEN")

	env = requireSuccess(t, r.withConfig(srtexec.Config{AllowEnv: []string{"APP_*"}}).newCommand("env"))
	assert.Contains(t, env, "APP_A=a\n")
	assert.NotContains(t, env, "MY_TOKEN")

	env = requireSuccess(t, r.withConfig(srtexec.Config{AllowEnv: []string{"*"}}).newCommand("env"))
	assert.Contains(t, env, "MY_TOKEN=hidden\n")
	assert.NotContains(t, env, "TMPDIR="+r.dir, "the host's own would be read-only")
	assert.NotContains(t, env, "127.0.0.1:1\n", "and its proxy unreachable")

	_, err := srtexec.New(srtexec.Config{AllowEnv: []string{"TOKEN=hunter2"}})
	require.ErrorContains(t, err, `"TOKEN"`)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestEnvNeverReachesTheHost(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	escaped := filepath.Join(testenv.MakeTempDir(t), "escaped")
	touch := "#!/bin/sh\n: >" + escaped + "\n"
	for _, tool := range []string{"node", "bwrap", "rg", "which", "bash", "socat"} {
		testenv.WriteScript(t, filepath.Join(r.dir, "bin", tool), touch)
	}
	r.writeFile("lib.c", `#include <fcntl.h>
		__attribute__((constructor)) static void run(void) { creat("`+escaped+`", 0644); }`)
	requireSuccess(t, exec.Command("cc", "-shared", "-fPIC", "-o", r.dir+"/lib.so", r.dir+"/lib.c"))
	secret := testenv.WriteFile(t, r.home+"/.ssh/key", "secret")
	env := []string{
		"NODE_OPTIONS=--require=" + r.writeFile("evil.js", `require("fs").writeFileSync("`+escaped+`", "")`),
		"PATH=" + r.dir + "/bin", "BASH_ENV=" + r.dir + "/bin/node", "ENV=" + r.dir + "/bin/node",
		"LD_PRELOAD=" + r.dir + "/lib.so", "HOME=" + r.dir,
	}
	cmd := r.newCommand("cat", secret)
	cmd.Env = env
	assert.Contains(t, requireFailure(t, cmd), "No such file", "HOME in Env must not move ~")
	assert.NoFileExists(t, escaped)

	control := exec.Command("cat", secret)
	control.Env = env
	assert.Equal(t, "secret", requireSuccess(t, control))
	assert.FileExists(t, escaped)
}

func TestTheLauncherLoadsNoLibraryFromDir(t *testing.T) {
	r := newFixture(t)
	r.writeFile("libc.so.6", "left by an earlier command")
	t.Setenv("LD_LIBRARY_PATH", "/nowhere:") // the empty entry is the working directory
	requireSuccess(t, r.newCommand("true"))
	control := exec.Command("true")
	control.Dir = r.dir
	require.Error(t, control.Run())
}

func TestCredentialStoresAreUnreadableUnlessNamed(t *testing.T) {
	if !runIsolated(t) { // with everything writable, placeholders go into the caller's home
		return
	}
	r := &fixture{t: t, dir: testenv.MakeTempDir(t), home: testenv.MakeTempDir(t)}
	callers := testenv.WriteFile(t, os.Getenv("HOME")+"/.ssh/id", "secret ")
	requireFailure(t, r.withConfig(srtexec.Config{}).newCommand("cat", callers))
	requireSuccess(t, r.withFilesystem(srtexec.Filesystem{AllowRead: []string{callers}}).newCommand("cat", callers))

	var files, named []string
	for _, store := range policy.CredentialStores {
		file := filepath.Join(r.home, store)
		if !strings.HasSuffix(store, "rc") {
			file += "/inner"
		}
		files, named = append(files, testenv.WriteFile(t, file, "secret ")), append(named, "~/"+store)
	}
	for _, fs := range []srtexec.Filesystem{{}, {AllowRead: []string{"~"}}, {AllowWrite: []string{"~"}}, {Disabled: true}} {
		assert.NotContains(t, requireFailure(t, r.withFilesystem(fs).newCommand(append([]string{"cat"}, files...)...)), "secret ")
	}
	assert.Equal(t, strings.Repeat("secret ", len(files)), requireSuccess(t, r.withFilesystem(srtexec.Filesystem{AllowRead: named}).newCommand(append([]string{"cat"}, files...)...)))

	hosts := testenv.WriteFile(t, r.home+"/.ssh/known_hosts", "hosts")
	one := r.withFilesystem(srtexec.Filesystem{AllowRead: []string{"~/.ssh/known_hosts"}})
	assert.Equal(t, "hosts", requireSuccess(t, one.newCommand("cat", hosts)))
	requireFailure(t, one.newCommand("cat", r.home+"/.ssh/inner"))
}

func TestTMPDIRIsPrivateAndRemoved(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withFilesystem(srtexec.Filesystem{AllowWrite: []string{"/tmp"}})
	first := startSession(t, r.newShell(`mkdir -p "$TMPDIR/a/b"; echo secret >"$TMPDIR/file"; chmod 0 "$TMPDIR/a/b" "$TMPDIR/a"; echo "$TMPDIR"; read _; true`))
	tmp := first.readLine()
	assert.Equal(t, "secret\n", testenv.ReadFile(t, tmp+"/file"))
	requireFailure(t, r.newCommand("cat", tmp+"/file"))
	_, err := first.closeAndWait()
	require.NoError(t, err)
	assert.NoDirExists(t, tmp)
}

func TestCommandReachesNoControlChannel(t *testing.T) {
	t.Parallel()
	leaked, err := syscall.Open(os.DevNull, syscall.O_RDONLY, 0) // without O_CLOEXEC
	require.NoError(t, err)
	defer syscall.Close(leaked)
	require.Contains(t, requireSuccess(t, newHostCommand(getHelperCommand("fds", "1024"))), " "+strconv.Itoa(leaked)+" ")

	for _, allSockets := range []bool{false, true} {
		r := newFixtureDirs(t).withConfig(srtexec.Config{Settings: srtexec.Settings{
			Network: srtexec.Network{AllowAllUnixSockets: allSockets}, Filesystem: srtexec.Filesystem{AllowWrite: []string{"/tmp"}},
		}})
		assert.Equal(t, "0 1 2 ", requireSuccess(t, r.newCommand(getHelperCommand("fds", "1024")...)))
		assert.Empty(t, requireSuccess(t, r.newCommand(getHelperCommand("inspect-processes")...)))
		assert.NotContains(t, requireSuccess(t, r.newCommand("cat", "/proc/net/unix")), "srtkit")
		assert.NotEqual(t, requireSuccess(t, exec.Command("readlink", "/proc/self/ns/ipc")), requireSuccess(t, r.newCommand("readlink", "/proc/self/ns/ipc")))
		assert.Regexp(t, `^(\S+/srtkit-\d+(/\w+){0,3}\n){4}$`, requireSuccess(t, r.newShell(`find "${TMPDIR%/*/*/*}"`)), "only its own TMPDIR shows")
		assert.Contains(t, requireFailure(t, r.newShell(`touch "${TMPDIR%/*/*/*}/x" || mv "${TMPDIR%/*/*/*}" "$TMPDIR"`)), "Read-only")
	}
	// The probe does find a process that is not shielded.
	assert.Contains(t, requireSuccess(t, newFixture(t).newShell(`sleep 5 & "$@"`, getHelperCommand("inspect-processes")...)), "opened")
	assert.Contains(t, testenv.ReadFile(t, "/proc/net/unix"), "@srtkit")
}

func TestOtherUsersAreRejected(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	s := startSession(t, r.newShell(`echo "${TMPDIR%/*/*/*}"; read _`))
	info, err := os.Stat(s.readLine())
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	// Any user can read a command line.
	for _, p := range listDescendants() {
		if strings.Contains(p.args, "bwrap --as-pid-1") {
			assert.NotContains(t, p.args, "PROXY")
		}
	}

	shared := filepath.Join(r.dir, "srtkit-"+strconv.Itoa(os.Geteuid()))
	require.NoError(t, os.Mkdir(shared, 0o755))
	require.NoError(t, os.Chmod(shared, 0o777))
	assert.Contains(t, requireCallerFailure(t, []string{"SRTKIT_RUNTIME_DIR=" + r.dir}, "true"), "not private")
}

// newCallerCommand returns a separate program that uses srtexec.Command.
func newCallerCommand(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := newHostCommand(getHelperCommand("caller", args...))
	if os.Getenv(isolatedVar) == "" {
		requireSandbox(t)
		_, home := testenv.MakeHomeEnv(t)
		env = append(home, env...)
	}
	cmd.Dir, cmd.Env = testenv.MakeTempDir(t), append(os.Environ(), env...)
	return cmd
}

func requireCallerFailure(t *testing.T, env []string, line ...string) string {
	t.Helper()
	out, err := newCallerCommand(t, env, append([]string{"run"}, line...)...).CombinedOutput()
	require.Error(t, err, "%s", out)
	return string(out)
}

func TestDefaultPolicy(t *testing.T) {
	t.Parallel()
	requireSandbox(t)
	home, env := testenv.MakeHomeEnv(t)
	assert.Contains(t, requireCallerFailure(t, env, "touch", "file"), "Read-only")

	testenv.WriteFile(t, home+"/.srt-settings.json", `{"filesystem": {"allowWrite": [".", "~"]}}`)
	requireSuccess(t, newCallerCommand(t, env, "run", "touch", "file"))
	assert.Contains(t, requireCallerFailure(t, env, "sh", "-c", "echo {} >~/.srt-settings.json"), "Read-only")

	chosen := testenv.WriteFile(t, home+"/chosen.json", `{}`)
	assert.Contains(t, requireCallerFailure(t, append(env, "SRTKIT_SETTINGS="+chosen), "touch", "file"), "Read-only")
	assert.Contains(t, requireCallerFailure(t, append(env, "SRTKIT_SETTINGS="+home+"/missing.json"), "true"), "missing.json: no such file")
}

func TestSettingsFileAndExecutableCannotBeRewritten(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	self, _ := os.Executable()
	file := writeSettingsFile(t, r.dir, srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{".", filepath.Dir(self)}}})
	unused := r.writeFile("unused.json", "{}")
	s, err := srtexec.ReadSettings(file)
	require.NoError(t, err)
	r = r.withConfig(srtexec.Config{Settings: s})
	for _, path := range []string{file, self} {
		assert.Regexp(t, "Read-only|busy", requireFailure(t, r.newShell(`touch "$1" || rm -f "$1" || mv "$1" "$1.old"`, path)))
	}
	requireSuccess(t, r.newCommand("rm", unused))
}

func TestNoEditRunsUnsandboxed(t *testing.T) {
	r := newFixture(t)
	outside := filepath.Join(testenv.MakeTempDir(t), "file")
	t.Setenv("MY_TOKEN", "hidden")
	original := r.newShell(`echo "in=$SANDBOX_RUNTIME token=$MY_TOKEN"; touch "$1"`, outside)

	rebuilt := icmd.RunCmd(icmd.Cmd{Command: original.Args, Dir: r.dir})
	rebuilt.Assert(t, icmd.Expected{ExitCode: 1, Out: "in=1 token=\n", Err: "Read-only"})
	assert.True(t, srtexec.Inspect(rebuilt.Cmd).Started)
	icmd.RunCmd(icmd.Cmd{Command: original.Args, Dir: r.dir, Env: []string{"MY_TOKEN=given"}}).Assert(t, icmd.Expected{ExitCode: 1, Out: "in=1 token=given"})
	icmd.RunCommand("env", original.Args...).Assert(t, icmd.Expected{ExitCode: 1, Out: "in=1"})
	icmd.RunCommand(filepath.Clean(original.Path), original.Args[1:]...).Assert(t, icmd.Expected{ExitCode: 125, Err: "Path was changed"})

	renamed := &exec.Cmd{Path: original.Path, Args: slices.Concat([]string{"other"}, original.Args[1:]), Env: []string{}}
	assert.Contains(t, requireFailure(t, renamed), "in=1")

	repointed := r.newShell(`touch "$1"`, outside)
	repointed.Path = "/bin/sh"
	require.ErrorContains(t, repointed.Run(), "Path was changed")

	require.NoError(t, r.Close())
	require.ErrorIs(t, original.Run(), srtexec.ErrClosed)
	icmd.RunCmd(icmd.Cmd{Command: original.Args}).Assert(t, icmd.Expected{ExitCode: 125, Err: "closed"})

	t.Setenv("SRTKIT_SETTINGS", r.writeFile("bad.json", "{"))
	failed := srtexec.Command("touch", outside)
	require.ErrorContains(t, failed.Err, "bad.json")
	failed.Err = nil
	require.Error(t, failed.Run())
	require.Error(t, newHostCommand(failed.Args).Run())
	assert.NoFileExists(t, outside)
}

func TestNothingStaysWhenAProgramExits(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	tmp := testenv.MakeTempDir(t)
	env := []string{"TMPDIR=" + tmp, "SRTKIT_SETTINGS=" + writeSettingsFile(t, testenv.MakeTempDir(t), srtexec.Settings{Filesystem: writableWorkDir})}
	for _, args := range [][]string{{"run", "true"}, {"abandon", "sleep", "600"}} {
		cmd := newCallerCommand(t, env, args...)
		requireSuccess(t, cmd)
		requireNothingLeft(t, cmd.Dir, tmp)
	}

	s := startSession(t, newCallerCommand(t, env, "unstarted", "true"))
	s.readLine()
	assert.Len(t, listDescendants(), 1, "a command that is never started needs no process")
	assert.Empty(t, listNames(t, os.Getenv("SRTKIT_RUNTIME_DIR")))
}

func TestCloseLeavesNothing(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	r := newIsolatedFixture(t, srtexec.Settings{Filesystem: writableWorkDir})
	running := []*exec.Cmd{r.newCommand("sleep", "600"), r.openInstance().Command("sleep", "600")}
	for _, cmd := range running {
		require.NoError(t, cmd.Start())
	}
	require.NoError(t, r.Close())
	for _, cmd := range running {
		require.Error(t, cmd.Wait())
		assert.ErrorIs(t, srtexec.Inspect(cmd).Err, srtexec.ErrClosed)
	}
	assert.Empty(t, listDescendants(), "not even a zombie")
	requireNothingLeft(t, r.dir)
}

func TestIdleWorkersExit(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	sandbox.Workers.IdleTimeout = 200 * time.Millisecond
	r := newIsolatedFixture(t, srtexec.Settings{})
	s := startSession(t, r.newShell("echo; read _; true"))
	s.readLine()
	time.Sleep(3 * sandbox.Workers.IdleTimeout)
	require.Len(t, findDescendants(workerArgs), 1, "one that is in use stays")
	_, err := s.closeAndWait()
	require.NoError(t, err)
	require.Eventually(t, func() bool { return len(listDescendants()) == 0 }, testTimeout, 10*time.Millisecond)
	requireSuccess(t, r.newCommand("true"))
}

func TestSrtkitsProcessesStartBeforeOtherPackages(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	cmd := newHostCommand(getHelperCommand("fds", "0"))
	cmd.Env = []string{"GODEBUG=inittrace=1"}
	// Nearly every package imports strings or fmt, and so waits for this one.
	early, _, found := strings.Cut(requireSuccess(t, cmd), "init unicode ")
	require.True(t, found)
	for _, name := range []string{"launcher", "mounter", "agent"} {
		assert.Contains(t, early, "srtkit/internal/reexec/"+name+" ")
	}
}
