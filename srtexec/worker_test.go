//go:build linux

package srtexec_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func findOnlyWorker(t *testing.T) int {
	t.Helper()
	workers := findDescendants(workerArgs)
	require.Len(t, workers, 1)
	return workers[0].pid
}

func runInBackground(do func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- do() }()
	return result
}

// makeManyDomains is a grant of more than a pipe holds, which is sent to the worker for each command.
func makeManyDomains() (domains []string) {
	for i := range 3000 {
		domains = append(domains, fmt.Sprintf("127.0.%d.%d", i/250, 1+i%250))
	}
	return domains
}

func TestAConnectionDoesNotOvertakeItsGrant(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	server := newServer(t, "127.0.0.1:0", false)
	r := newIsolatedFixture(t, srtexec.Settings{Network: srtexec.Network{AllowedDomains: append(makeManyDomains(), server.addr)}})
	instance := r.openInstance()
	requireSuccess(t, r.newCommand("curl", "-sSf", server.URL))
	worker := findOnlyWorker(t)
	require.NoError(t, syscall.Kill(worker, syscall.SIGSTOP))
	for range 100 {
		requireSuccess(t, instance.Command("true"))
	}
	s := startSession(t, instance.Command("sh", "-c", `curl -v -f --noproxy '' "$0" 2>&1 | grep --line-buffered -e '^> GET' -e hello`, server.URL))
	s.readLine() // the request has been sent
	require.NoError(t, syscall.Kill(worker, syscall.SIGCONT))
	rest, err := s.closeAndWait()
	require.NoError(t, err)
	assert.Contains(t, rest, "hello")
}

func TestStoppedWorkerIsReplaced(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	r := newIsolatedFixture(t, srtexec.Settings{Network: srtexec.Network{AllowedDomains: makeManyDomains()}})
	instance := r.openInstance()
	require.NoError(t, syscall.Kill(findOnlyWorker(t), syscall.SIGSTOP))
	for range 5 {
		requireSuccess(t, instance.Command("true"))
	}
	first, second := runInBackground(r.newCommand("true").Run), runInBackground(r.newCommand("true").Run)
	require.NoError(t, <-first)
	require.NoError(t, <-second)
	assert.Len(t, findDescendants(workerArgs), 2)
	require.NoError(t, r.Close())
	requireNothingLeft(t)
}

// busySrt returns an srt that never finishes a wrap that hides a file in a directory named "trap",
// as with a glob that backtracks. It makes the file "began" there first.
func busySrt(t *testing.T) string {
	cli := copySrt(t, host.PinnedVersion)
	file := filepath.Join(cli, "../sandbox/sandbox-manager.js")
	testenv.WriteFile(t, file, testenv.ReadFile(t, file)+`
import { writeFileSync as mark } from 'node:fs'
const realWrap = SandboxManager.wrapWithSandbox
SandboxManager.wrapWithSandbox = (...args) => {
  const trap = /"([^"]*\/trap)\/file"/.exec(JSON.stringify(args))
  if (trap) for (mark(trap[1] + '/began', ''); ; );
  return realWrap(...args)
}`)
	return cli
}

// copySrt returns the script of a copy of the real srt that claims another version.
func copySrt(t *testing.T, version string) string {
	script, err := filepath.EvalSymlinks(testenv.GetCLIPath(t))
	require.NoError(t, err)
	srt, dir := filepath.Join(script, "../.."), testenv.MakeTempDir(t)
	requireSuccess(t, exec.Command("cp", "-R", srt, dir+"/srt"))
	require.NoError(t, os.Symlink(filepath.Join(srt, "../.."), dir+"/node_modules"))
	testenv.WriteFile(t, dir+"/srt/package.json", fmt.Sprintf(`{"name": %q, "version": %q, "type": "module"}`, host.Package, version))
	return dir + "/srt/dist/cli.js"
}

func TestBusyWorkerBlocksOnlyItsOwnCommand(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	r := (&fixture{t: t, dir: testenv.MakeTempDir(t), home: os.Getenv("HOME")}).withConfig(srtexec.Config{
		CLIPath: busySrt(t), Settings: srtexec.Settings{Filesystem: srtexec.Filesystem{DenyRead: []string{"file"}}},
	})
	cause := r.newCommand("true")
	cause.Dir = filepath.Dir(r.writeFile("trap/file", ""))
	ended := runInBackground(cause.Run)
	require.Eventually(t, func() bool { return len(listNames(t, cause.Dir)) == 2 }, testTimeout, time.Millisecond)
	assert.Equal(t, "unrelated\n", requireSuccess(t, r.newCommand("echo", "unrelated")))
	require.NoError(t, r.Close())
	assert.ErrorIs(t, <-ended, srtexec.ErrClosed)
	requireNothingLeft(t)
}

func TestContextBoundsWorkerStart(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	// This srt works once, and hangs from then on.
	mark := testenv.MakeTempDir(t) + "/ran"
	cli := testenv.WriteScript(t, mark+".sh", fmt.Sprintf("#!/bin/sh\n[ -e %s ] && exec sleep 600\n: >%[1]s\nexec %s \"$@\"\n", mark, testenv.GetCLIPath(t)))
	r := (&fixture{t: t, dir: testenv.MakeTempDir(t), home: os.Getenv("HOME")}).withConfig(srtexec.Config{CLIPath: cli})
	require.NoError(t, syscall.Kill(findOnlyWorker(t), syscall.SIGKILL))
	ctx, cancel := context.WithCancel(t.Context())
	cancelled, closed := runInBackground(r.CommandContext(ctx, "true").Run), runInBackground(r.newCommand("true").Run)
	require.Eventually(t, func() bool { return findDescendants("^sleep 600") != nil }, testTimeout, time.Millisecond)
	cancel()
	assert.ErrorIs(t, <-cancelled, context.Canceled)
	assert.NotEmpty(t, findDescendants("^sleep 600"), "Start waited for the worker")
	require.NoError(t, r.Close())
	assert.ErrorIs(t, <-closed, srtexec.ErrClosed)
	requireNothingLeft(t)
}

func TestARemovedRuntimeDirectoryIsMadeAgain(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	server := newServer(t, "127.0.0.1:0", false)
	r := newIsolatedFixture(t, srtexec.Settings{Network: srtexec.Network{AllowedDomains: []string{server.addr}}})
	for _, pattern := range []string{"*/*/*/*.sock", "*/*/*", "*"} {
		r.openInstance() // this keeps the old worker in use
		found, _ := filepath.Glob(filepath.Join(os.Getenv("SRTKIT_RUNTIME_DIR"), pattern))
		require.NotEmpty(t, found)
		for _, path := range found {
			require.NoError(t, os.RemoveAll(path))
		}
		assert.Equal(t, "hello", requireSuccess(t, r.newCommand("curl", "-sSf", server.URL)), pattern)
	}
	require.NoError(t, r.Close())
	requireNothingLeft(t)
}

func TestANewerSrtRunsItsOwnTools(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	server := newServer(t, "127.0.0.1:0", false)
	for version, known := range map[string]bool{host.PinnedVersion: true, "0.99.0": false} {
		r := (&fixture{t: t, dir: testenv.MakeTempDir(t), home: os.Getenv("HOME")}).withConfig(srtexec.Config{
			CLIPath:  copySrt(t, version),
			Settings: srtexec.Settings{Filesystem: writableWorkDir, Network: srtexec.Network{AllowedDomains: []string{server.addr}}},
		})
		assert.Equal(t, "hello", requireSuccess(t, r.newCommand("curl", "-sSf", server.URL)))
		requireFailure(t, r.newShell("echo x >.mcp.json"))
		assert.Equal(t, known, findDescendants(`^\S*socat `) == nil)
		require.NoError(t, r.Close())
		requireNothingLeft(t, r.dir)
	}
}

// The node here stands for one that is broken, or too old.
func TestACrashingNodeBlocks(t *testing.T) {
	requireSandbox(t)
	shim := testenv.WriteScript(t, testenv.MakeTempDir(t)+"/srt", "#!/bin/sh\n'"+testenv.GetCLIPath(t)+"' \"$@\"\n")
	for _, script := range []string{"ulimit -c 0; kill -SEGV $$", "echo '--import= is not allowed in NODE_OPTIONS' >&2; exit 9"} {
		t.Run(script, func(t *testing.T) {
			testenv.WriteScript(t, makePathWithout(t, "node")+"/node", "#!/bin/sh\n"+script+"\n")
			for _, cli := range []string{"", shim} {
				_, err := srtexec.New(srtexec.Config{CLIPath: cli})
				requireBlocked(t, settings.NodeFailed, err)
			}
		})
	}
}

func TestAFailedForkFreesItsSandbox(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	r := newIsolatedFixture(t, srtexec.Settings{})
	cmd := r.newCommand("true")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: 1000} // only the fork itself refuses this
	require.ErrorIs(t, cmd.Start(), syscall.EINVAL)
	require.Eventually(t, func() bool { return findDescendants(bwrapArgs) == nil }, testTimeout, time.Millisecond)
}

func TestAShortageOfDescriptorsIsNamed(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	r := newIsolatedFixture(t, srtexec.Settings{})
	instance := r.openInstance()
	extra := openFile(t, os.DevNull, os.O_RDONLY)
	for _, construct := range []constructor{r.CommandContext, instance.CommandContext} {
		failures := 0
		for room := 0; ; room++ {
			ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
			cmd := construct(ctx, "true")
			cmd.ExtraFiles = slices.Repeat([]*os.File{extra}, 20)
			release := limitFreeDescriptors(t, room)
			out, err := cmd.CombinedOutput()
			release()
			cancel()
			if err == nil && room > len(cmd.ExtraFiles) {
				break
			} else if err == nil {
				continue // pooled sandboxes have made room
			}
			failures++
			require.NotErrorIs(t, err, srtexec.ErrEnvironmentBlocked)
			require.Contains(t, fmt.Sprint(err, string(out)), "too many open files", "with room for %d", room)
		}
		assert.Greater(t, failures, 10)
	}
}

// limitFreeDescriptors uses up all but a few of the process's descriptors.
func limitFreeDescriptors(t *testing.T, room int) (release func()) {
	require.NoError(t, unix.Prlimit(0, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 256, Max: 256}, nil))
	var held []int
	for {
		fd, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			break
		}
		held = append(held, fd)
	}
	// With the highest numbers free instead, Go's fork would copy past the limit, and say EBADF.
	wire.CloseAll(held[:room])
	return func() { wire.CloseAll(held[room:]) }
}

func init() {
	if len(os.Args) == 2 && os.Args[1] == "srtexec-test-not-dumpable" {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
		out, err := srtexec.Command("printenv", "SANDBOX_RUNTIME").CombinedOutput()
		fmt.Print(string(out), err)
		syscall.Exit(0)
	}
}

func TestACallerThatIsNotDumpable(t *testing.T) {
	t.Parallel()
	cmd := newCallerCommand(t, nil)
	cmd.Args = []string{cmd.Path, "srtexec-test-not-dumpable"}
	// Root could follow the links in /proc regardless. The thread ends with the test.
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SYS_PTRACE, 0, 0, 0)
	assert.Equal(t, "1\n<nil>", requireSuccess(t, cmd))
}

func TestSetIDProgramRunsNoReexecRole(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	self, _ := os.Executable()
	program := testenv.MakeTempDir(t) + "/program"
	requireSuccess(t, exec.Command("cp", self, program))
	play := func() string {
		cmd := exec.Command(program)
		cmd.Env = []string{"SRTKIT_INTERNAL_ROLE=agent"}
		out, _ := cmd.CombinedOutput()
		return strings.TrimSpace(string(out))
	}
	assert.Empty(t, play())
	// Only root can give a file to a group that it is not in.
	if os.Chown(program, -1, 65533) == nil {
		require.NoError(t, os.Chmod(program, 0o700|0o010|os.ModeSetgid))
		assert.Contains(t, play(), "cannot run sandboxes")
	}
}
