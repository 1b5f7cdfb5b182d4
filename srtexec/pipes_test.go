//go:build linux

package srtexec_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

func openPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	return reader, writer
}

// readRest closes writer, and returns what is left in its pipe.
func readRest(t *testing.T, reader, writer *os.File) string {
	require.NoError(t, writer.Close())
	rest, err := io.ReadAll(reader)
	require.NoError(t, err)
	return string(rest)
}

func TestAPipeIsOneWay(t *testing.T) {
	t.Parallel()
	forEachMode(t, func(w commandMode, sandboxed bool) {
		reader, writer := openPipe(w.T)
		cmd := w.newShell("chmod 600 /dev/stdin; echo injected >/proc/self/fd/0; :")
		cmd.Stdin = reader
		require.NoError(w, cmd.Run())
		assert.Equal(w, sandboxed, readRest(w.T, reader, writer) == "")

		reader, writer = openPipe(w.T)
		_, _ = writer.WriteString("another writer's")
		cmd = w.newShell("dd if=/dev/fd/3 iflag=nonblock count=1; :")
		cmd.ExtraFiles = []*os.File{writer}
		assert.Equal(w, !sandboxed, strings.Contains(requireSuccess(w.T, cmd), "another writer's"))
		assert.Equal(w, sandboxed, readRest(w.T, reader, writer) == "another writer's")
	})
}

func TestUnreadInputStaysUnread(t *testing.T) {
	t.Parallel()
	input := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	forEachMode(t, func(w commandMode, _ bool) {
		for _, name := range []string{"", "fifo", "hidden/fifo"} {
			reader, writer := openPipe(w.T)
			if name != "" {
				path := filepath.Join(w.dir, name)
				_ = os.Remove(path)
				require.NoError(w, syscall.Mkfifo(path, 0o600))
				both := openFile(w.T, path, os.O_RDWR)
				reader, writer = openFile(w.T, path, os.O_RDONLY), openFile(w.T, path, os.O_WRONLY)
				require.NoError(w, both.Close())
			}
			go func() { _, _ = writer.Write(input); _ = writer.Close() }()
			var output bytes.Buffer
			for _, count := range []int{0, 1, 4097, 300_001} {
				cmd := w.newCommand("head", "-c", strconv.Itoa(count))
				cmd.Stdin, cmd.Stdout = reader, &output
				require.NoError(w, cmd.Run())
			}
			assert.Equal(w, 304_099, output.Len())
			_, _ = io.Copy(&output, reader)
			assert.True(w, bytes.Equal(input, output.Bytes()), name)
		}
	})
}

func TestOutputThatFitsInAPipeNeedsNoReader(t *testing.T) {
	t.Parallel()
	forEachMode(t, func(w commandMode, _ bool) {
		reader, writer := openPipe(w.T)
		cmd := w.newShell(`for i in $(seq 40); do echo line; sleep 0.001; done; for i in $(seq 12); do head -c 4096 /dev/zero; done`)
		cmd.Stdout = writer
		require.NoError(w, cmd.Run())
		assert.Len(w, readRest(w.T, reader, writer), 200+12*4096)
	})
}

func TestInputThatTwoProcessesReadIsAFailure(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	reader, writer := openPipe(t)
	_, _ = writer.WriteString("first second")
	cmd := r.newShell("head -c2 >taken; until [ -e done ]; do sleep 0.01; done")
	cmd.Stdin = reader
	require.NoError(t, cmd.Start())
	require.Eventually(t, func() bool { content, _ := os.ReadFile(r.dir + "/taken"); return len(content) == 2 }, testTimeout, 1e6)
	_, err := reader.Read(make([]byte, 6))
	require.NoError(t, err)
	r.writeFile("done", "")
	require.Error(t, cmd.Wait())
	assert.ErrorContains(t, srtexec.Inspect(cmd).Err, "another process read from the same pipe")
	assert.Equal(t, "second", readRest(t, reader, writer))
}

func TestAPassedFileIsTheFile(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	forEachMode(t, func(w commandMode, _ bool) {
		for _, name := range []string{"file", "hidden/file"} {
			path := testenv.WriteFile(w, filepath.Join(w.dir, name), "")
			file, other := openFile(w.T, path, os.O_RDWR), openFile(w.T, path, os.O_RDWR)
			cmd := w.newShell("flock 3; printf a >&3; echo; read _; printf c >&3; cat <&3")
			passFile(cmd, 3, file)
			s := startSession(w.T, cmd)
			s.readLine()
			assert.ErrorIs(w, unix.Flock(int(other.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
			_, _ = file.WriteString("b")
			_, _ = other.WriteAt([]byte("tail"), 3)
			output, err := s.closeAndWait()
			require.NoError(w, err)
			assert.Equal(w, "tail", output)
			assert.Equal(w, "abctail", testenv.ReadFile(w.T, path))
		}
	})

	r := newFixture(t)
	var stderr strings.Builder
	cmd := r.newShell("ulimit -f 1000; cat log")
	cmd.Stdout, cmd.Stderr = openFile(t, r.writeFile("log", "line\n"), os.O_WRONLY|os.O_APPEND), &stderr
	require.Error(t, cmd.Run())
	assert.Contains(t, stderr.String(), "input file is output file")
}

// race-chmod changes the mode of a descriptor, and of a path, that another thread keeps pointing at descriptor 3.
var _ = addHelper("race-chmod", func([]string) error {
	own, err := os.CreateTemp("", "")
	if err != nil {
		return err
	}
	const number = 200
	go func() {
		for {
			_, _ = unix.Dup3(3, number, 0), unix.Dup3(int(own.Fd()), number, 0)
		}
	}()
	for range 3000 {
		_, _ = unix.Fchmod(number, 0o777), unix.Chmod("/proc/self/fd/200", 0o777)
	}
	return errors.Join(own.Chmod(0o400), os.Chtimes(own.Name(), time.Now(), time.Now()))
})

func TestARaceChangesNoModeOfAPassedFile(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	forEachMode(t, func(w commandMode, sandboxed bool) {
		path := testenv.WriteFile(w, filepath.Join(w.dir, "file"), "")
		require.NoError(w, os.Chmod(path, 0o600))
		cmd := w.newCommand(getHelperCommand("race-chmod")...)
		if !sandboxed {
			cmd.Env = append(cmd.Environ(), "TMPDIR="+w.dir)
		}
		passFile(cmd, 3, openFile(w.T, path, os.O_RDWR))
		requireSuccess(w.T, cmd)
		info, _ := os.Stat(path)
		assert.Equal(w, sandboxed, info.Mode() == 0o600)
	})
}

func TestChildrenGetTimeToFinish(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	for _, reader := range []string{"tee log", "sleep 0.5; tee log", "sleep 0.02; sort | tee log"} {
		cmd := r.newCommand("bash", "-c", "exec > >("+reader+"); echo DONE")
		assert.Equal(t, "DONE\n", requireSuccess(t, cmd))
		assert.Equal(t, "DONE\n", testenv.ReadFile(t, r.dir+"/log"))
		assert.Empty(t, srtexec.Inspect(cmd).Killed)
	}
	for script, killed := range map[string]string{"sleep 600 &": "sleep 600", "yes >/dev/null &": "yes"} {
		cmd := r.newShell(script)
		requireSuccess(t, cmd)
		assert.Equal(t, []string{killed}, srtexec.Inspect(cmd).Killed)
	}
}
