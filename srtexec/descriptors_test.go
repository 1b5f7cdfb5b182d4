//go:build linux

package srtexec_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

func openFile(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, flags, 0o644)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// passFile makes file the command's descriptor of that number.
func passFile(cmd *exec.Cmd, number int, file *os.File) {
	switch number {
	case 0:
		cmd.Stdin = file
	case 1:
		cmd.Stdout = file
	case 2:
		cmd.Stderr = file
	default:
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
}

// forEachMode runs test with os/exec, in a fresh sandbox and in an instance. The
// sandboxes allow no writes, and hide the mode's "hidden" directory.
func forEachMode(t *testing.T, test func(w commandMode, sandboxed bool)) {
	r := newFixtureDirs(t)
	r.writeFile("hidden/key", "TOKEN")
	r = r.withFilesystem(srtexec.Filesystem{DenyRead: []string{filepath.Join(r.dir, "hidden")}})
	for name, construct := range map[string]constructor{"plain": exec.CommandContext, "fresh": r.CommandContext, "instance": r.openInstance().CommandContext} {
		t.Run(name, func(t *testing.T) { test(commandMode{t, construct, r.dir}, name != "plain") })
	}
}

func TestADescriptorGrantsNoMoreThanItself(t *testing.T) {
	t.Parallel()
	const appending = os.O_WRONLY | os.O_APPEND
	forEachMode(t, func(w commandMode, sandboxed bool) {
		for _, c := range []struct {
			number, flags int
			script        string
		}{
			{0, os.O_RDONLY, "echo lost >/dev/stdin"},
			{0, os.O_RDONLY, "chmod 777 /dev/stdin; echo lost >/dev/stdin"},
			{0, os.O_RDWR, "chmod 777 /dev/stdin"},
			{3, os.O_RDONLY, "echo lost >>/dev/fd/3"},
			{3, os.O_RDWR, "chmod 777 /dev/fd/3"},
			{1, appending, ": >/dev/stdout"},
			{1, os.O_RDWR, "chmod 777 /dev/stdout"},
			{2, appending, "dd if=/dev/fd/3 iflag=nonblock 3>&2 2>/dev/null"},
			{3, os.O_RDWR | os.O_APPEND, ": >/dev/fd/3"},
		} {
			for _, name := range []string{"file", "hidden/file"} {
				path := testenv.WriteFile(w, filepath.Join(w.dir, name), "precious")
				require.NoError(w, os.Chmod(path, 0o644))
				var out strings.Builder
				cmd := w.newShell(c.script)
				cmd.Stdout = &out
				passFile(cmd, c.number, openFile(w.T, path, c.flags))
				_ = cmd.Run()
				isRejected := sandboxed && !testmode.IsGuarded() && c.number == 3 && c.flags == os.O_RDWR
				require.Equal(w, isRejected, cmd.ProcessState.ExitCode() == srtexec.FailureStatus)
				info, err := os.Stat(path)
				require.NoError(w, err)
				whole := testenv.ReadFile(w.T, path) == "precious" && info.Mode() == 0o644 && out.Len() == 0
				assert.Equal(w, sandboxed, whole, "%s: %s", name, c.script)
			}
		}
	})
}

func TestADirectoryLeadsNoFurtherThanThePolicy(t *testing.T) {
	t.Parallel()
	forEachMode(t, func(w commandMode, sandboxed bool) {
		testenv.WriteFile(w, filepath.Join(w.dir, "open/file"), "shown ")
		cmd := w.newShell("cat /dev/fd/3/file /dev/fd/3/../hidden/key; touch /dev/fd/3/made && echo wrote")
		passFile(cmd, 3, openFile(w.T, filepath.Join(w.dir, "open"), os.O_RDONLY))
		out, _ := cmd.Output()
		assert.Equal(w, map[bool]string{true: "shown ", false: "shown TOKENwrote\n"}[sandboxed], string(out))

		cmd = w.newShell("cat /dev/fd/3/key")
		passFile(cmd, 3, openFile(w.T, filepath.Join(w.dir, "hidden"), os.O_RDONLY))
		out, _ = cmd.CombinedOutput()
		assert.Contains(w, string(out), map[bool]string{true: "hidden (descriptor 3): the sandbox cannot see it", false: "TOKEN"}[sandboxed])
	})
}

func TestAnInputFileStaysSeekable(t *testing.T) {
	t.Parallel()
	forEachMode(t, func(w commandMode, _ bool) {
		for _, name := range []string{"file", "hidden/file", "removed"} {
			for _, flags := range []int{os.O_RDONLY, os.O_RDWR} {
				if flags == os.O_RDWR && !testmode.IsGuarded() {
					continue // only the guard can protect such a file's mode
				}
				path := testenv.WriteFile(w, filepath.Join(w.dir, name), "0\n1\n2\n3\n")
				file, apart := openFile(w.T, path, flags), openFile(w.T, path, flags)
				if name == "removed" {
					require.NoError(w, os.Remove(path))
				}
				_, _ = file.Seek(2, io.SeekStart)
				// head reads ahead, and then seeks back to the end of its line.
				cmd := w.newShell("head -n1; head -n1 <&3; head -n1 <&4")
				cmd.Stdin, cmd.ExtraFiles = file, []*os.File{file, apart}
				assert.Equal(w, "1\n2\n0\n", requireSuccess(w.T, cmd), name)
				rest, _ := io.ReadAll(file)
				assert.Equal(w, "3\n", string(rest), name)
			}
		}
		large := openFile(w.T, filepath.Join(w.dir, "hidden/large"), os.O_RDWR|os.O_CREATE)
		_, err := large.WriteAt([]byte("end"), 65<<20)
		require.NoError(w, err)
		cmd := w.newCommand("tail", "-c3")
		cmd.Stdin = openFile(w.T, large.Name(), os.O_RDONLY)
		assert.Equal(w, "end", requireSuccess(w.T, cmd))
	})
}

func TestOutputIsInItsFileWhenWaitReturns(t *testing.T) {
	t.Parallel()
	forEachMode(t, func(w commandMode, _ bool) {
		path := testenv.WriteFile(w, filepath.Join(w.dir, "log"), "old\n")
		cmd := w.newShell("for i in $(seq 300); do echo out; echo err >&2; done; head -c 1000000 /dev/zero")
		cmd.Stdout, cmd.Stderr = openFile(w.T, path, os.O_WRONLY|os.O_APPEND), openFile(w.T, path, os.O_WRONLY|os.O_APPEND)
		require.NoError(w, cmd.Run())
		expected := "old\n" + strings.Repeat("out\nerr\n", 300) + strings.Repeat("\x00", 1000000)
		assert.True(w, expected == testenv.ReadFile(w.T, path))

		cmd = w.newShell("echo before the kill >&3; echo; exec sleep 600")
		passFile(cmd, 3, openFile(w.T, path, os.O_WRONLY|os.O_TRUNC))
		s := startSession(w.T, cmd)
		s.readLine()
		require.NoError(w, cmd.Process.Kill())
		require.Error(w, cmd.Wait())
		assert.Equal(w, "before the kill\n", testenv.ReadFile(w.T, path))
	})
}

func TestChangesToAReadWriteFileComeBack(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	forEachMode(t, func(w commandMode, _ bool) {
		filler := strings.Repeat(".", 200<<10)
		for script, expected := range map[string]string{
			":":                            "abc" + filler + "HOST",
			"printf X >&3":                 "Xbc" + filler + "HOST",
			"truncate -s 2 /dev/fd/3":      "ab",
			"printf new >/dev/fd/3":        "new",
			"truncate -s 300000 /dev/fd/3": ("abc" + filler + "host" + strings.Repeat("\x00", 300000))[:300000],
		} {
			path := testenv.WriteFile(w, filepath.Join(w.dir, "file"), "abc"+filler+"host")
			file := openFile(w.T, path, os.O_RDWR)
			cmd := w.newShell("echo; read line; " + script)
			passFile(cmd, 3, file)
			s := startSession(w.T, cmd)
			s.readLine()
			if strings.HasSuffix(expected, "HOST") {
				_, _ = file.WriteAt([]byte("HOST"), int64(3+len(filler)))
			}
			_, err := s.closeAndWait()
			require.NoError(w, err)
			assert.True(w, expected == testenv.ReadFile(w.T, path), script)
		}
		cmd := w.newShell("truncate -s 1T /dev/fd/3 && printf end >>/dev/fd/3")
		sparse := openFile(w.T, filepath.Join(w.dir, "sparse"), os.O_RDWR|os.O_CREATE|os.O_TRUNC)
		passFile(cmd, 3, sparse)
		requireSuccess(w.T, cmd)
		end := make([]byte, 3)
		_, _ = sparse.ReadAt(end, 1<<40)
		assert.Equal(w, "end", string(end))
	})
}

func TestFIFOsAndDevices(t *testing.T) {
	t.Parallel()
	forEachMode(t, func(w commandMode, sandboxed bool) {
		for _, name := range []string{"fifo", "hidden/fifo"} {
			path := filepath.Join(w.dir, name)
			_ = os.Remove(path)
			require.NoError(w, syscall.Mkfifo(path, 0o600))
			reader := openFile(w.T, path, os.O_RDONLY|syscall.O_NONBLOCK)
			writer := openFile(w.T, path, os.O_WRONLY)
			cmd := w.newShell("echo through; chmod 777 /dev/stdout; :")
			cmd.Stdout = writer
			require.NoError(w, cmd.Run())
			require.NoError(w, writer.Close())
			cmd = w.newCommand("cat")
			cmd.Stdin = reader
			assert.Equal(w, "through\n", requireSuccess(w.T, cmd))

			cmd = w.newShell("echo both >&3; read line <&3; echo $line; chmod 777 /dev/fd/3 2>/dev/null; :")
			passFile(cmd, 3, openFile(w.T, path, os.O_RDWR))
			assert.Equal(w, "both\n", requireSuccess(w.T, cmd))
			info, _ := os.Stat(path)
			assert.Equal(w, sandboxed, info.Mode().Perm() == 0o600)

			// Nobody reads what this writes.
			ctx, cancel := context.WithCancel(w.Context())
			cmd = w.make(ctx, "sh", "-c", "head -c 60000 /dev/zero >&3; echo; exec cat /dev/zero >&3")
			passFile(cmd, 3, openFile(w.T, path, os.O_WRONLY))
			startSession(w.T, cmd).readLine()
			cancel()

			require.Error(w, cmd.Wait())
		}
		cmd := w.newShell("test -c /dev/stdin && head -c3 | wc -c")
		cmd.Stdin = openFile(w.T, "/dev/zero", os.O_RDONLY)
		assert.Equal(w, "3\n", requireSuccess(w.T, cmd))
	})
}

func TestABackgroundChildKeepsItsLog(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	instance, log := r.openInstance(), r.writeFile("log", "")
	cmd := instance.Command("sh", "-c", "(until [ -e go ]; do sleep 0.01; done; echo late; exec sleep 600) & echo early")
	cmd.Stdout = openFile(t, log, os.O_WRONLY)
	require.NoError(t, cmd.Run())
	assert.Equal(t, "early\n", testenv.ReadFile(t, log))
	r.writeFile("go", "")
	require.Eventually(t, func() bool { return testenv.ReadFile(t, log) == "early\nlate\n" }, testTimeout, 5*time.Millisecond)
	require.NoError(t, instance.Close())
}

func TestOutputThatCannotBeStoredIsAFailure(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	const limit = 1 << 30
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: limit}))
	r := newIsolatedFixture(t, srtexec.Settings{})
	var stderr strings.Builder
	log := openFile(t, r.writeFile("log", ""), os.O_WRONLY|os.O_APPEND)
	require.NoError(t, log.Truncate(limit))
	cmd := r.newCommand("echo", "lost")
	cmd.Stdout, cmd.Stderr = log, &stderr
	require.Error(t, cmd.Run())
	assert.Equal(t, srtexec.FailureStatus, cmd.ProcessState.ExitCode())
	assert.ErrorIs(t, srtexec.Inspect(cmd).Err, syscall.EFBIG)
	assert.Contains(t, stderr.String(), fmt.Sprintf("srtexec: %s (stdout): ", log.Name()))
}
