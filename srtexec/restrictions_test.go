//go:build linux

package srtexec_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/guard"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// attemptScript defines a Python function that prints how a call ends.
const attemptScript = `import ctypes, errno, resource, signal, struct
libc = ctypes.CDLL(None, use_errno=True)
def attempt(call, *args):
    try: call(*args); print("ok", flush=True)
    except OSError as e: print(errno.errorcode[e.errno], flush=True)
`

// Each script must print, and leave, the same in a sandbox as it does natively.
func TestTheGuardKeepsToTheCommandsOwnRestrictions(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"no descriptor is free": `resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
attempt(os.open, "file", os.O_WRONLY | os.O_TRUNC); attempt(os.open, "new", os.O_WRONLY | os.O_CREAT)`,
		"a file size limit": `signal.signal(signal.SIGXFSZ, lambda *_: print("signal")); resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
attempt(os.truncate, "file", 101); attempt(os.truncate, "file", 100)`,
		"Landlock": `writes = 1 << 1 | 1 << 5 | 1 << 7 | 1 << 8
def restrict(directory):
    ruleset = libc.syscall(444, struct.pack("Q", writes), 8, 0)
    libc.syscall(445, ruleset, 1, struct.pack("=Qi", writes, os.open(directory, os.O_PATH)), 0)
    libc.prctl(38, 1, 0, 0, 0); libc.syscall(446, ruleset, 0)
def write_all():
    for name in "file", "new", "sub/new", "sub/deep/new": attempt(open, name, "a")
    attempt(os.mkdir, "made"); attempt(os.unlink, "sub/deep/new")
if os.fork() == 0:
    restrict("sub"); write_all()
    if os.fork() == 0: restrict("sub/deep"); write_all(); os._exit(0)
    os.wait(); os._exit(0)
os.wait(); write_all()`,
		"a root directory": `attempt(os.chroot, "sub")
for name in "/at-root", "/../above", "/deep/link/through": attempt(open, name if os.geteuid() == 0 else "file", "w")`,
		"a path longer than PATH_MAX": `for _ in range(25): os.mkdir("d" * 200); os.chdir("d" * 200)
attempt(open, "file", "w"); attempt(os.rename, "file", "moved"); attempt(os.unlink, "moved")
for _ in range(25): os.chdir(".."); os.rmdir("d" * 200)`,
		"a call that does not exist": `print(libc.syscall(-1), ctypes.get_errno())`,
	} {
		t.Run(name, func(t *testing.T) {
			var outputs []string
			var trees [][]string
			for _, isSandboxed := range []bool{false, true} {
				r := newFixture(t)
				r.writeFile("file", "precious")
				r.writeFile("sub/deep/file", "")
				require.NoError(t, os.Symlink("/deep", r.dir+"/sub/deep/link"))
				cmd := r.runHostScript(`exec "$@"`, r.newPythonCommand(attemptScript+script)...)
				if isSandboxed {
					cmd = r.newCommand(r.newPythonCommand(attemptScript + script)...)
				}
				outputs, trees = append(outputs, requireSuccess(t, cmd)), append(trees, describeTree(t, r.dir))
			}
			assert.Equal(t, outputs[0], outputs[1])
			assert.Equal(t, trees[0], trees[1])
		})
	}
}

func TestAWriteFromANestedMountNamespaceIsDenied(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withMonitor(srtexec.Settings{Filesystem: writableWorkDir, AllowNestedUserNamespaces: true})
	requireSuccess(t, r.newShell(`mkdir covered && unshare -Urm sh -c 'mount -t tmpfs none covered && touch covered/private'`))
	assert.Empty(t, listNames(t, r.dir+"/covered"))
	assert.Equal(t, []string{"write " + r.dir + "/file"}, listDenials(t, r.newShell(`unshare -Urm touch file`)))
	assert.NoFileExists(t, r.dir+"/file")
	requireSuccess(t, r.newShell(`unshare -Ur touch file`))
}

func TestACommandGivesNoOtherUserRights(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	const script = attemptScript + `entries = [(1, 6, -1), (2, 6, int(sys.argv[1])), (4, 4, -1), (16, 6, -1), (32, 4, -1)]
attempt(os.setxattr, "file", "system.posix_acl_access", struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *e) for e in entries))`
	r.writeFile("file", "")
	assert.Equal(t, "EINVAL\n", requireSuccess(t, r.newCommand(r.newPythonCommand(script, "12345")...)))
	assert.Equal(t, "ok\n", requireSuccess(t, r.runHostScript(`exec "$@"`, r.newPythonCommand(script, "12345")...)))
}

func TestFakerootWorks(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	assert.Equal(t, "12\n12\n", requireSuccess(t, newFixture(t).newCommand("fakeroot", "sh", "-c", `for f in file $TMPDIR/file; do touch $f && chown 12 $f && stat -c %u $f; done`)))
}

func TestKeyringIsInaccessible(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	const search = `import ctypes; print(ctypes.CDLL(None).syscall(int(sys.argv[1]), 10, -3, b"user", b"mine", 0) > 0)`
	const plant = `import ctypes, subprocess
libc = ctypes.CDLL(None)
libc.syscall(int(sys.argv[1]), 1, None); libc.syscall(int(sys.argv[2]), b"user", b"mine", b"hunter2", 7, -3)
sys.exit(subprocess.call(sys.argv[3:]))`
	keyctl, addKey := strconv.Itoa(unix.SYS_KEYCTL), strconv.Itoa(unix.SYS_ADD_KEY)
	for expected, line := range map[string][]string{
		"True\n": r.newPythonCommand(search, keyctl), "False\n": getHelperCommand("caller", append([]string{"run"}, r.newPythonCommand(search, keyctl)...)...),
	} {
		cmd := newCallerCommand(t, nil)
		cmd.Args = r.newPythonCommand(plant, append([]string{keyctl, addKey}, line...)...)
		cmd.Path = cmd.Args[0]
		assert.Equal(t, expected, requireSuccess(t, cmd))
	}
}

// describePair prints whether a datagram pair is of the sandbox's network namespace, and whether it has its type.
const describePair = `a, b = socketpair(AF_UNIX, SOCK_DGRAM)
SO_NETNS_COOKIE = 71
print(a.getsockopt(SOL_SOCKET, SO_NETNS_COOKIE, 8) == socket().getsockopt(SOL_SOCKET, SO_NETNS_COOKIE, 8), a.getsockopt(SOL_SOCKET, SO_TYPE) == SOCK_DGRAM)`

func TestSocketsBehaveAsUnderTheCLI(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	all := r.withConfig(srtexec.Config{Settings: srtexec.Settings{Filesystem: writableWorkDir, Network: srtexec.Network{AllowAllUnixSockets: true}}})
	r.writeFile("run/file", "")
	assert.Equal(t, "run/socket\n", requireSuccess(t, all.newCommand(r.newPythonCommand(`s = socket(AF_UNIX); s.bind("run/socket"); s.listen()
socket(AF_UNIX).connect("run/socket"); print(s.getsockname())`)...)))
	requireFailure(t, all.newCommand(r.newPythonCommand(`socket(AF_UNIX).bind(".mcp.json")`)...))

	output := strings.Fields(requireSuccess(t, r.withMonitor(srtexec.Settings{}).newCommand(r.newPythonCommand(describePair)...)))
	assert.Equal(t, "True", output[0])
	assert.Equal(t, guard.GetSupport().Datagrams, output[1] == "True")
}

func TestConnectTreatsHiddenNameAsMissing(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withMonitor(srtexec.Settings{})
	testenv.WriteFile(t, r.home+"/.config/there", "")
	const script = attemptScript + `for name in "there", "missing": attempt(socket(AF_UNIX).connect, os.path.expanduser("~/.config/" + name))`
	assert.Equal(t, "ENOENT\nENOENT\n", requireSuccess(t, r.newCommand(r.newPythonCommand(script)...)))
}

func TestTMPDIRLeavesRoomForASocket(t *testing.T) {
	t.Parallel()
	assert.LessOrEqual(t, len(requireSuccess(t, newFixture(t).newShell(`printf %s "$TMPDIR"`))), 36)
}

// race-open opens a path that another thread keeps changing between two names, and prints what it can read.
var _ = addHelper("race-open", func([]string) error {
	var path atomic.Uint64
	go func() {
		for {
			for _, name := range []string{"private\x00", "foreign\x00"} {
				path.Store(binary.NativeEndian.Uint64([]byte(name)))
			}
		}
	}()
	content := make([]byte, 100)
	for cwd, tries := unix.AT_FDCWD, 0; tries < 20_000; tries++ {
		if fd, _, errno := unix.Syscall(unix.SYS_OPENAT, uintptr(cwd), uintptr(unsafe.Pointer(&path)), unix.O_RDWR); errno == 0 {
			n, _ := unix.Read(int(fd), content)
			fmt.Print(string(content[:max(0, n)]))
			_ = unix.Close(int(fd))
		}
	}
	return nil
})

// Root's command may open its own read-only file, for which the guard takes root's capabilities.
func TestARaceGivesRootsCommandNoOtherUsersFile(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	require.NoError(t, os.Chmod(r.writeFile("private", ""), 0o400))
	require.NoError(t, os.Chmod(r.writeFile("foreign", "hunter2"), 0))
	isRoot := os.Chown(r.dir+"/foreign", 12345, 12345) == nil
	assert.Empty(t, requireSuccess(t, r.newCommand(getHelperCommand("race-open")...)))
	assert.Equal(t, isRoot, strings.Contains(requireSuccess(t, r.runHostScript(`exec "$@"`, getHelperCommand("race-open")...)), "hunter2"), "without a sandbox")
}

// This kernel is told to take the paths for those that lack Landlock's socket rules, and that can repeat a call.
func TestThePathsForOlderKernels(t *testing.T) {
	testmode.RequireGuard(t)
	if !runIsolated(t) {
		return
	}
	older := guard.GetSupport()
	older.Datagrams, older.RepeatsCalls = false, true
	guard.GetSupport = func() guard.Support { return older }
	server := listenUnix(t, "unixgram")
	r := (&fixture{t: t, dir: testenv.MakeTempDir(t), home: os.Getenv("HOME")}).withConfig(srtexec.Config{Settings: srtexec.Settings{Filesystem: writableWorkDir}, Monitor: true})
	assert.Equal(t, "True False\n", requireSuccess(t, r.newCommand(r.newPythonCommand(describePair)...)))
	requireSuccess(t, r.newCommand(r.newPythonCommand(`a, b = socketpair(AF_UNIX, SOCK_DGRAM); a.sendto(b"x", sys.argv[1]); assert b.recv(9) == b"x"`, server.path)...))
	assert.Zero(t, server.hits.Load())
	assert.Equal(t, "0\n", requireSuccess(t, r.newCommand(r.newPythonCommand(countFailedCalls, "2000")...)))
}
