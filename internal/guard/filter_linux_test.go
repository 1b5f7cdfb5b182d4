package guard

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// runFilter interprets the program that the kernel would get, for one call.
func runFilter(t *testing.T, duties FilterOptions, arch, number uint32, args ...uint64) uint32 {
	t.Helper()
	encoded := []byte(duties.BuildFilter())
	raw := make([]bpf.RawInstruction, len(encoded)/8)
	_, err := binary.Decode(encoded, binary.NativeEndian, raw)
	require.NoError(t, err)
	program, decoded := bpf.Disassemble(raw)
	require.True(t, decoded)
	var registers [6]uint64
	copy(registers[:], args)
	action, err := evaluateFilter(program, arch, number, registers)
	require.NoError(t, err)
	return action
}

func TestFilter(t *testing.T) {
	write, watch, mark := FilterOptions{Write: true}, FilterOptions{Watch: true}, FilterOptions{LockCommandID: true}
	helper, sockets := FilterOptions{Helper: true}, FilterOptions{Helper: true, Sockets: true}
	walks := FilterOptions{Watch: true, SkipsTreeWalks: true}
	type args = []uint64
	for _, c := range []struct {
		name     string
		duties   FilterOptions
		number   uint32
		args     args
		expected uint32
	}{
		{"read", write, unix.SYS_READ, nil, actionAllow},
		{"open for reading", write, unix.SYS_OPENAT, args{0, 0, unix.O_RDONLY | unix.O_CLOEXEC}, actionAllow},
		{"open for reading, watched", watch, unix.SYS_OPENAT, nil, actionNotify},
		{"read in a tree walk", walks, unix.SYS_OPENAT, args{3, 0, unix.O_RDONLY}, actionAllow},
		{"write in a tree walk", walks, unix.SYS_OPENAT, args{3, 0, unix.O_WRONLY}, actionNotify},
		{"read outside a tree walk", walks, unix.SYS_OPENAT, args{1<<64 + unix.AT_FDCWD, 0, unix.O_RDONLY}, actionNotify},
		{"read in a tree walk with hidden names", FilterOptions{Watch: true, SkipsTreeWalks: true, Hide: true}, unix.SYS_OPENAT, args{3}, actionNotify},
		{"open for writing", write, unix.SYS_OPENAT, args{0, 0, unix.O_WRONLY}, actionNotify},
		{"open for both", write, unix.SYS_OPENAT, args{0, 0, unix.O_RDWR}, actionNotify},
		{"open that creates", write, unix.SYS_OPENAT, args{0, 0, unix.O_CREAT}, actionNotify},
		{"open that truncates", write, unix.SYS_OPENAT, args{0, 0, unix.O_TRUNC}, actionNotify},
		{"flags in the high half", write, unix.SYS_OPENAT, args{0, 0, unix.O_WRONLY << 32}, actionAllow},
		{"openat2", write, unix.SYS_OPENAT2, nil, actionNotify},
		{"mkdir", write, unix.SYS_MKDIRAT, nil, actionNotify},
		{"mkdir without a guard", mark, unix.SYS_MKDIRAT, nil, actionAllow},
		{"rename", write, unix.SYS_RENAMEAT2, nil, actionNotify},
		{"chmod", write, unix.SYS_FCHMOD, nil, actionNotify},
		{"access for reading", write, unix.SYS_FACCESSAT, args{0, 0, unix.R_OK}, actionAllow},
		{"access for writing", write, unix.SYS_FACCESSAT2, args{0, 0, unix.W_OK}, actionNotify},
		{"exec", write, unix.SYS_EXECVE, nil, actionAllow},
		{"exec, watched", watch, unix.SYS_EXECVE, nil, actionNotify},
		{"connect", write, unix.SYS_CONNECT, nil, actionAllow},
		{"connect, watched", watch, unix.SYS_CONNECT, nil, actionNotify},
		{"connect without srt's helper", helper, unix.SYS_CONNECT, nil, actionNotify},
		{"listen where no socket is allowed", helper, unix.SYS_LISTEN, nil, actionNotify},
		{"listen where sockets are allowed", sockets, unix.SYS_LISTEN, nil, actionAllow},
		{"io_uring", write, unix.SYS_IO_URING_SETUP, nil, actionENOSYS},
		{"setxattrat", write, unix.SYS_SETXATTRAT, nil, actionENOSYS},
		{"mount", helper, unix.SYS_MOUNT, nil, actionEPERM},
		{"clone3", helper, unix.SYS_CLONE3, nil, actionENOSYS},
		{"fork", helper, unix.SYS_CLONE, args{uint64(unix.SIGCHLD)}, actionAllow},
		{"clone of a user namespace", helper, unix.SYS_CLONE, args{unix.CLONE_NEWUSER}, actionEPERM},
		{"unshare of mounts", helper, unix.SYS_UNSHARE, args{unix.CLONE_NEWNS}, actionEPERM},
		{"unshare of descriptors", helper, unix.SYS_UNSHARE, args{unix.CLONE_FILES}, actionAllow},
		{"TCP socket", helper, unix.SYS_SOCKET, args{unix.AF_INET, unix.SOCK_STREAM}, actionAllow},
		{"UDP socket", helper, unix.SYS_SOCKET, args{unix.AF_INET, unix.SOCK_DGRAM}, actionAllow},
		{"vsock", helper, unix.SYS_SOCKET, args{unix.AF_VSOCK, unix.SOCK_STREAM}, actionEPERM},
		{"Unix stream socket", helper, unix.SYS_SOCKET, args{unix.AF_UNIX, unix.SOCK_STREAM | unix.SOCK_CLOEXEC}, actionAllow},
		{"Unix datagram socket", helper, unix.SYS_SOCKET, args{unix.AF_UNIX, unix.SOCK_DGRAM}, actionEPERM},
		{"Unix raw socket", helper, unix.SYS_SOCKET, args{unix.AF_UNIX, unix.SOCK_RAW}, actionEPERM},
		{"stream pair", helper, unix.SYS_SOCKETPAIR, args{unix.AF_UNIX, unix.SOCK_STREAM}, actionAllow},
		{"datagram pair", helper, unix.SYS_SOCKETPAIR, args{unix.AF_UNIX, unix.SOCK_DGRAM}, actionNotify},
		{"datagram pair under Landlock", FilterOptions{Helper: true, Datagrams: true}, unix.SYS_SOCKETPAIR, args{unix.AF_UNIX, unix.SOCK_DGRAM}, actionAllow},
		{"bind where all sockets are allowed", FilterOptions{Write: true, AllSockets: true}, unix.SYS_BIND, nil, actionNotify},
		{"open for reading where names are hidden", FilterOptions{Write: true, Hide: true}, unix.SYS_OPENAT, nil, actionNotify},
		{"exec where names are hidden", FilterOptions{Hide: true}, unix.SYS_EXECVE, nil, actionNotify},
		{"chmod where a file is passed", FilterOptions{Attributes: true}, unix.SYS_FCHMOD, nil, actionNotify},
		{"open where a file is passed", FilterOptions{Attributes: true}, unix.SYS_OPENAT, args{0, 0, unix.O_WRONLY}, actionAllow},
		{"keyctl", FilterOptions{}, unix.SYS_KEYCTL, nil, actionENOSYS},
		{"no call", helper, math.MaxUint32, nil, actionENOSYS},
		{"x32 call", FilterOptions{}, 0x40000000 | unix.SYS_KEYCTL, nil, actionENOSYS},
		{"Landlock", write, unix.SYS_LANDLOCK_RESTRICT_SELF, nil, actionNotify},
		{"chroot", write, unix.SYS_CHROOT, nil, actionNotify},
		{"ptrace that attaches", FilterOptions{Write: true, Trace: true}, unix.SYS_PTRACE, args{unix.PTRACE_SEIZE}, actionNotify},
		{"ptrace that continues", FilterOptions{Write: true, Trace: true}, unix.SYS_PTRACE, args{unix.PTRACE_CONT}, actionAllow},
		{"setrlimit of the mark", mark, unix.SYS_SETRLIMIT, args{unix.RLIMIT_LOCKS}, actionEPERM},
		{"setrlimit of another limit", mark, unix.SYS_SETRLIMIT, args{unix.RLIMIT_NOFILE}, actionAllow},
		{"prlimit that reads the mark", mark, unix.SYS_PRLIMIT64, args{0, unix.RLIMIT_LOCKS, 0}, actionAllow},
		{"prlimit that sets the mark", mark, unix.SYS_PRLIMIT64, args{0, unix.RLIMIT_LOCKS, 8}, actionEPERM},
		{"prlimit with a pointer whose low half is 0", mark, unix.SYS_PRLIMIT64, args{0, unix.RLIMIT_LOCKS, 1 << 32}, actionEPERM},
	} {
		assert.Equal(t, c.expected, runFilter(t, c.duties, auditArch, c.number, c.args...), c.name)
	}
}

func TestFilterOnAnotherArchitecture(t *testing.T) {
	const foreign = unix.AUDIT_ARCH_MIPS
	assert.EqualValues(t, actionAllow, runFilter(t, FilterOptions{Write: true}, foreign, unix.SYS_MKDIRAT))
	assert.Equal(t, actionENOSYS, runFilter(t, FilterOptions{}, foreign, compatKeyCalls[0]))
	assert.Equal(t, actionEPERM, runFilter(t, FilterOptions{Attributes: true}, foreign, compatAttributeCalls[0]))
	assert.EqualValues(t, unix.SECCOMP_RET_KILL_PROCESS, runFilter(t, FilterOptions{Helper: true}, foreign, unix.SYS_READ))
}

func TestWhichKernelsMayRepeatCalls(t *testing.T) {
	for release, expected := range map[string]bool{"5.19.0": true, "6.8.0-31-generic": true, "6.18.2": false, "7.3.0": false, "": true} {
		assert.Equal(t, expected, mayRepeatCalls(release), release)
	}
}
