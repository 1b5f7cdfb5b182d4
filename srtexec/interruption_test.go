//go:build linux

package srtexec_test

import (
	"cmp"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// runUnderTimer starts a 5 kHz timer whose handler restarts no call. ctypes, unlike Python's own functions, does not retry either.
// An emulated machine cannot handle signals at that rate, so SRTKIT_TIMER_SECONDS sets another interval.
var runUnderTimer = `import ctypes, errno, signal
libc = ctypes.CDLL(None, use_errno=True)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, *[` + cmp.Or(os.Getenv("SRTKIT_TIMER_SECONDS"), ".0002") + `] * 2)
import atexit; atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)
`

// countFailedCalls makes as many calls as its argument says. One that took effect twice would fail with EEXIST or ENOENT.
var countFailedCalls = runUnderTimer + `
client = socket(AF_INET, SOCK_DGRAM); client.bind(("127.0.0.1", 0))
address = b"\2\0" + client.getsockname()[1].to_bytes(2, "big") + inet_aton("127.0.0.1") + bytes(8)
calls = [
    lambda: libc.mkdir(b"d", 0o755), lambda: libc.close(libc.open(b"d/a", os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o644)),
    lambda: libc.access(b"d/a", os.W_OK), lambda: libc.chmod(b"d/a", 0o600), lambda: libc.rename(b"d/a", b"d/b"),
    lambda: libc.close(libc.open(b"d/b", os.O_RDONLY)), lambda: libc.close(libc.open(b"/dev/null", os.O_WRONLY)),
    lambda: libc.unlink(b"d/b"), lambda: libc.rmdir(b"d"), lambda: libc.connect(client.fileno(), address, 16),
]
print(sum(calls[i % len(calls)]() != 0 for i in range(int(sys.argv[1]))))`

// `make stress` sets SRTKIT_CALLS to 100,000.
func TestNoSignalFailsOrRepeatsACall(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	for _, monitor := range []bool{false, true} {
		r := r.withConfig(srtexec.Config{Settings: srtexec.Settings{Filesystem: writableWorkDir}, Monitor: monitor})
		assert.Equal(t, "0\n", requireSuccess(t, r.newCommand(r.newPythonCommand(countFailedCalls, strconv.Itoa(getTestSize(t, "SRTKIT_CALLS", 5000)))...)), "Monitor: %v", monitor)
	}
}

func TestACallThatBlocksNativelyCanBeInterrupted(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	script := runUnderTimer + `
os.mkfifo("fifo")
for result in libc.open(b"fifo", os.O_WRONLY), libc.open(os.path.abspath("fifo").encode(), os.O_RDONLY), libc.read(os.pipe()[0], b" ", 1):
    print(result, errno.errorcode[ctypes.get_errno()])`
	assert.Equal(t, "-1 EINTR\n-1 EINTR\n-1 EINTR\n", requireSuccess(t, r.newCommand(r.newPythonCommand(script)...)))
}

func TestAnIgnoredSignalInterruptsNoWait(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	const script = `import ctypes, time
libc = ctypes.CDLL(None)
if os.fork() == 0: time.sleep(.05); os._exit(0)
print(libc.epoll_wait(libc.epoll_create(1), bytes(12), 1, 300))`
	assert.Equal(t, "0\n", requireSuccess(t, r.newCommand(r.newPythonCommand(script)...)))
}

func TestDebuggersAndSanitizersWork(t *testing.T) {
	t.Parallel()
	// Under srt's own helper, root's /proc numbers processes otherwise than its calls do, which no debugger expects.
	r := newFixtureDirs(t).withMonitor(srtexec.Settings{Filesystem: writableWorkDir})
	r.writeFile("leak.c", "#include <stdlib.h>\nint main(void) { return !malloc(77); }\n")
	requireSuccess(t, r.runHostScript("gcc -g -o plain leak.c && gcc -fsanitize=leak -o sanitized leak.c"))
	assert.Regexp(t, `mkdir(at)?\(.*"made".* = 0`, requireSuccess(t, r.newShell(`strace -f -e trace=/mkdir sh -c 'mkdir made; :'`)))
	assert.Contains(t, requireSuccess(t, r.newShell(`gdb -nx -batch -ex 'break main' -ex run -ex continue ./plain`)), "exited normally")
	assert.Contains(t, requireFailure(t, r.newCommand("./sanitized")), "77 byte(s) leaked")
	// The shell becomes the debugger, since Yama may let a process trace only its descendants.
	assert.Contains(t, requireSuccess(t, r.newShell(`sleep 600 & exec gdb -nx -batch -p $! -ex kill`)), "killed")
}

func TestAWriteWaitsForALeaseAndStallsNothingElse(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newFixture(t)
	for _, write := range []string{`open("leased", "w").close()`, `os.truncate("leased", 0)`} {
		holder := openFile(t, r.writeFile("leased", "old"), os.O_RDONLY)
		require.Eventually(t, func() bool { // a parallel test's fork may still have the file open for writing
			_, err := unix.FcntlInt(holder.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
			return err == nil
		}, testTimeout, time.Millisecond)
		waiting, terminated := startSession(t, r.newCommand(r.newPythonCommand("print(flush=True); "+write)...)), startSession(t, r.newCommand(r.newPythonCommand("print(flush=True); "+write)...))
		waiting.readLine()
		terminated.readLine()
		require.Eventually(t, func() bool {
			lease, _ := unix.FcntlInt(holder.Fd(), unix.F_GETLEASE, 0)
			return lease == unix.F_UNLCK // it is being broken
		}, testTimeout, time.Millisecond)
		requireSuccess(t, r.newShell("touch a && mv a b"))
		require.NoError(t, terminated.Process.Signal(syscall.SIGTERM))
		assert.EqualError(t, terminated.Wait(), "signal: terminated")
		info, _ := holder.Stat()
		assert.EqualValues(t, 3, info.Size())

		_, err := unix.FcntlInt(holder.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
		require.NoError(t, err)
		_, err = waiting.closeAndWait()
		require.NoError(t, err, waiting.stderr.String())
		info, _ = holder.Stat()
		assert.Zero(t, info.Size())
		require.NoError(t, holder.Close())
	}
}
