//go:build linux

package srtexec_test

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// A unixServer is a socket on the host that counts what arrives.
type unixServer struct {
	path string
	hits atomic.Int32
}

func listenUnix(t *testing.T, network string) *unixServer {
	dir, err := os.MkdirTemp("/tmp", "s") // t.TempDir may be too long for a socket
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &unixServer{path: dir + "/socket"}
	if network == "unixgram" {
		conn, err := net.ListenPacket(network, s.path)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		go func() {
			for _, _, err := conn.ReadFrom(make([]byte, 9)); err == nil; _, _, err = conn.ReadFrom(make([]byte, 9)) {
				s.hits.Add(1)
			}
		}()
		return s
	}
	listener, err := net.Listen(network, s.path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.hits.Add(1)
			_ = conn.Close()
		}
	}()
	return s
}

func (r *fixture) withSockets(allowed ...string) *fixture {
	r.t.Helper()
	return r.withConfig(srtexec.Config{Settings: srtexec.Settings{Filesystem: writableWorkDir, Network: srtexec.Network{AllowUnixSockets: allowed}}})
}

func (r *fixture) newPythonCommand(script string, args ...string) []string {
	return append([]string{"/usr/bin/python3", "-c", "import os, sys\nfrom socket import *\n" + script}, args...)
}

func TestUnixSocketsAreAllowedByPath(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	named, other := listenUnix(t, "unix"), listenUnix(t, "unix")
	r := newFixtureDirs(t)
	r.dir = strings.TrimSuffix(listenUnix(t, "unix").path, "/socket")
	r.writeFile("run/file", "")
	const connect = "s = socket(AF_UNIX); s.connect(sys.argv[1]); s.recv(1)"
	const own = `path = os.path.expandvars(sys.argv[1]).replace("@", "\0")
server = socket(AF_UNIX); server.bind(path); server.listen()
client = socket(AF_UNIX); client.connect(server.getsockname() if path[0] == "/" else path); client.send(b"x")
assert server.accept()[0].recv(1) == b"x"`

	allowing := r.withSockets(named.path, "run")
	requireSuccess(t, allowing.newCommand(r.newPythonCommand(connect, named.path)...))
	for _, path := range []string{"$TMPDIR/own", "@abstract", "run/relative", r.dir + "/run/absolute"} {
		requireSuccess(t, allowing.newCommand(r.newPythonCommand(own, path)...))
		requireFailure(t, r.withFilesystem(writableWorkDir).newCommand(r.newPythonCommand(own, path+"2")...))
		requireFailure(t, r.withMonitor(srtexec.Settings{Filesystem: writableWorkDir}).newCommand(r.newPythonCommand(own, path+"3")...))
	}
	requireFailure(t, allowing.newCommand(r.newPythonCommand(own, "elsewhere")...))
	requireFailure(t, allowing.newCommand(r.newPythonCommand(connect, other.path)...))
	requireFailure(t, allowing.newCommand(r.newPythonCommand("os.symlink(sys.argv[2], sys.argv[1]); "+connect, "run/link", other.path)...))
	requireFailure(t, allowing.newCommand(r.newPythonCommand("os.rename(sys.argv[2], sys.argv[1]); "+connect, "run/moved", "socket")...))
	assert.Zero(t, other.hits.Load())
	requireSuccess(t, r.withSockets(other.path).newCommand(r.newPythonCommand(connect, other.path)...))

	requireSuccess(t, r.withConfig(srtexec.Config{Presets: []srtexec.Preset{srtexec.PresetPython}, Dir: r.dir}).newCommand(r.newPythonCommand(`import multiprocessing as m
with m.get_context("forkserver").Manager() as manager: assert manager.list([1])[0] == 1`)...))
}

func TestNoDatagramLeavesWhereSocketsAreAllowed(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	server := listenUnix(t, "unixgram")
	r := newFixtureDirs(t).withSockets("run")
	for _, socket := range []string{"socket(AF_UNIX, SOCK_DGRAM)", "socket(AF_UNIX, SOCK_RAW)", "socketpair(AF_UNIX, SOCK_DGRAM)[0]"} {
		_ = r.newCommand(r.newPythonCommand(socket+`.sendto(b"x", sys.argv[1])`, server.path)...).Run()
	}
	requireSuccess(t, r.newCommand(r.newPythonCommand(`a, b = socketpair(AF_UNIX, SOCK_DGRAM); a.send(b"x"); a.send(b"y"); assert b.recv(9) == b"x"`)...))
	requireSuccess(t, newHostCommand(r.newPythonCommand(`socket(AF_UNIX, SOCK_DGRAM).sendto(b"x", sys.argv[1])`, server.path)))
	require.Eventually(t, func() bool { return server.hits.Load() > 0 }, testTimeout, 1e6)
	assert.EqualValues(t, 1, server.hits.Load(), "only the host's own")
}

// race-connect changes both the socket and the address of a connect that is under way.
var _ = addHelper("race-connect", func(args []string) error {
	var address unix.RawSockaddrUnix
	const number = 200
	go func() {
		for {
			for _, path := range args {
				address.Family = unix.AF_UNIX
				copy(unsafe.Slice((*byte)(unsafe.Pointer(&address.Path)), len(address.Path)), path+"\x00")
				runtime.Gosched()
			}
			address.Family = unix.AF_INET
		}
	}()
	go func() {
		for {
			for _, family := range []int{unix.AF_UNIX, unix.AF_INET} {
				fd, _ := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
				_ = unix.Dup3(fd, number, 0)
				_ = unix.Close(fd)
			}
		}
	}()
	for connected, tries := 0, 0; connected < 50 && tries < 200_000; tries++ {
		if _, _, errno := unix.Syscall(unix.SYS_CONNECT, number, uintptr(unsafe.Pointer(&address)), unix.SizeofSockaddrUnix); errno == 0 {
			connected++
		}
	}
	return nil
})

func TestARaceOnConnectReachesNothingOutside(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	named, other := listenUnix(t, "unix"), listenUnix(t, "unix")
	requireSuccess(t, newFixtureDirs(t).withSockets(named.path).newCommand(getHelperCommand("race-connect", named.path, other.path)...))
	require.Eventually(t, func() bool { return named.hits.Load() > 0 }, testTimeout, 1e6)
	assert.Zero(t, other.hits.Load())
}

// bans prints how each call that could weaken a sandbox is answered. Their arguments are such that none can do anything.
var _ = addHelper("bans", func([]string) error {
	const bad = ^uintptr(0)
	for _, call := range [][3]uintptr{
		{unix.SYS_MOUNT}, {unix.SYS_UMOUNT2}, {unix.SYS_PIVOT_ROOT}, {unix.SYS_SETNS, bad}, {unix.SYS_OPEN_TREE, bad}, {unix.SYS_OPEN_TREE_ATTR, bad},
		{unix.SYS_MOVE_MOUNT, bad}, {unix.SYS_FSOPEN}, {unix.SYS_FSCONFIG, bad}, {unix.SYS_FSMOUNT, bad}, {unix.SYS_FSPICK, bad}, {unix.SYS_MOUNT_SETATTR, bad},
		{unix.SYS_IO_URING_SETUP}, {unix.SYS_IO_URING_ENTER, bad}, {unix.SYS_IO_URING_REGISTER, bad}, {unix.SYS_CLONE3},
		{unix.SYS_CLONE, unix.CLONE_NEWUSER | unix.CLONE_FS}, {unix.SYS_UNSHARE, unix.CLONE_NEWUSER | 1}, {unix.SYS_UNSHARE, unix.CLONE_NEWNS | 1},
		{unix.SYS_SOCKET, unix.AF_VSOCK, 99}, {unix.SYS_SOCKET, unix.AF_UNIX, 99},
	} {
		_, _, errno := unix.Syscall6(call[0], call[1], call[2], 0, 0, 0, 0)
		fmt.Println(call, errno)
	}
	return nil
})

func TestTheGuardBansWhatSrtsHelperDoes(t *testing.T) {
	t.Parallel()
	testmode.RequireGuard(t)
	r := newFixtureDirs(t)
	bySrt := requireSuccess(t, r.withConfig(srtexec.Config{}).newCommand(getHelperCommand("bans")...))
	require.NotEqual(t, requireSuccess(t, newHostCommand(getHelperCommand("bans"))), bySrt)
	for _, guarded := range []*fixture{r.withSockets("run"), r.withMonitor(srtexec.Settings{})} {
		assert.Equal(t, bySrt, requireSuccess(t, guarded.newCommand(getHelperCommand("bans")...)))
		assert.Empty(t, requireSuccess(t, guarded.newCommand(getHelperCommand("inspect-processes")...)))
		assert.Equal(t, "0 1 2 ", requireSuccess(t, guarded.newCommand(getHelperCommand("fds", "1024")...)))
	}
}
