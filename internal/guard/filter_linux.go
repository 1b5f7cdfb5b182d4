package guard

import (
	"encoding/binary"
	"math"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// FilterOptions selects the calls that a sandbox's filter traps. A trapped call is slower, so each option traps only what it needs.
type FilterOptions struct {
	Write         bool // make the writes
	Watch         bool // see writes, reads, programs and connections
	Hide          bool // check each open against the hidden names
	Network       bool // pass connections to the caller, which relays them to the proxy
	LockCommandID bool // deny changes to RLIMIT_LOCKS, which holds the command ID

	// SkipsTreeWalks exempts from Watch the opens for reading that are relative to a
	// directory descriptor, as those of a recursive search are. It has no effect with Hide.
	SkipsTreeWalks bool

	// Attributes protects the mode, owner and times of the files that commands are passed for writing.
	Attributes bool

	// HiddenSiblings traps every lookup by path, for the sake of a granted file in a masked directory.
	HiddenSiblings bool

	// Helper replaces srt's seccomp helper, whose denial of Unix sockets takes precedence over a listener. With Sockets, some Unix
	// sockets are allowed.
	Helper, Sockets bool
	// DeniesUserNamespaces replaces --disable-userns, which bubblewrap lacks before 0.8.
	DeniesUserNamespaces bool
	// AllSockets says that srt bans no Unix socket, so the guard must make those in grants.
	AllSockets bool
	// Datagrams says that Landlock keeps datagram pairs from reaching the host's sockets.
	Datagrams bool
	// Trace has a tracer restart the trapped calls that a signal interrupts.
	Trace bool
	// Stubs and WriteData trap the calls of stub executables, and those that write to a descriptor.
	Stubs, WriteData bool
}

// NeedsListener reports whether the filter needs a guard.
func (d FilterOptions) NeedsListener() bool {
	return d.Write || d.Watch || d.Hide || d.Attributes || d.Network || d.Helper || d.Stubs || d.WriteData
}

// Results, and offsets in struct seccomp_data.
const (
	actionAllow  = unix.SECCOMP_RET_ALLOW
	actionNotify = unix.SECCOMP_RET_USER_NOTIF
	actionEPERM  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	actionENOSYS = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)

	numberOffset, archOffset, argsOffset = 0, 4, 16
)

// A block is a sequence of BPF instructions in which every branch ends in a return.
type block []bpf.Instruction

func returnAction(action uint32) block { return block{bpf.RetConstant{Val: action}} }

func loadWord(offset int) block { return block{bpf.LoadAbsolute{Off: uint32(offset), Size: 4}} }

// loadArgument loads the low half of an argument. Both supported processors are little-endian.
func loadArgument(n int) block { return loadWord(argsOffset + 8*n) }

// branchIf executes then if the accumulator passes test against value, and otherwise falls through.
func branchIf(test bpf.JumpTest, value uint32, then block) block {
	return append(block{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(then))}}, then...)
}

// branchIfAny executes then if the accumulator equals one of values, and otherwise falls through.
func branchIfAny(then block, values ...uint32) (program block) {
	for _, value := range values {
		program = append(program, branchIf(bpf.JumpEqual, value, then)...)
	}
	return program
}

func matchFlags(n int, flags, action uint32) block {
	return slices.Concat(loadArgument(n), branchIf(bpf.JumpBitsSet, flags, returnAction(action)), returnAction(actionAllow))
}

func matchArgument(n int, then block, values ...uint32) block {
	return slices.Concat(loadArgument(n), branchIfAny(then, values...), returnAction(actionAllow))
}

// BuildFilter returns the seccomp program, as the kernel takes it, or "" on a processor whose calls are not known.
func (d FilterOptions) BuildFilter() string {
	if auditArch == 0 {
		return ""
	}
	raw, _ := bpf.Assemble(d.buildProgram())                   // each instruction is valid
	encoded, _ := binary.Append(nil, binary.NativeEndian, raw) // its size is fixed
	return string(encoded)
}

func (d FilterOptions) buildProgram() block {
	const x32 = 0x40000000 // and -1, with which tracers and tests name no call at all
	program := slices.Concat(
		loadWord(archOffset), branchIf(bpf.JumpNotEqual, auditArch, d.buildCompatFilter()),
		loadWord(numberOffset), branchIf(bpf.JumpGreaterOrEqual, x32, returnAction(actionENOSYS)),
	)
	add := func(then block, numbers ...uint32) { program = append(program, branchIfAny(then, numbers...)...) }
	if d.DeniesUserNamespaces {
		program = append(program, denyUserNamespaces(unix.SYS_CLONE, unix.SYS_UNSHARE)...)
	}
	if d.Helper {
		d.addHelperDenials(add)
	}
	for _, c := range syscalls {
		if then := d.buildTrap(c); then != nil {
			add(then, c.number)
		}
	}
	// Keys are found by number and by owner, so no namespace hides the user's.
	add(returnAction(actionENOSYS), unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY)
	if d.Write || d.Hide || d.Attributes { // programs fall back from these to calls that the guard knows
		add(returnAction(actionENOSYS), unix.SYS_IO_URING_SETUP, unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT)
	}
	if d.WriteData { // asynchronous writes would bypass the traps
		add(returnAction(actionENOSYS), unix.SYS_IO_URING_SETUP, unix.SYS_IO_SETUP)
	}
	if d.LockCommandID || d.Write {
		add(matchArgument(0, returnAction(actionEPERM), unix.RLIMIT_LOCKS), unix.SYS_SETRLIMIT)
		highHalf := loadWord(argsOffset + 8*2 + 4)
		unlessReading := slices.Concat(highHalf, branchIf(bpf.JumpGreaterOrEqual, 1, returnAction(actionEPERM)), matchFlags(2, ^uint32(0), actionEPERM))
		add(matchArgument(1, unlessReading, unix.RLIMIT_LOCKS), unix.SYS_PRLIMIT64)
	}
	return append(program, returnAction(actionAllow)...)
}

// buildCompatFilter handles the calls of a 32-bit program, which only runs where there is no
// helper. Its writes meet the read-only mounts, so only what no mount stops is denied.
func (d FilterOptions) buildCompatFilter() block {
	if d.Helper {
		return returnAction(unix.SECCOMP_RET_KILL_PROCESS)
	}
	program := slices.Concat(loadWord(numberOffset), branchIfAny(returnAction(actionENOSYS), compatKeyCalls...))
	if d.DeniesUserNamespaces {
		program = append(program, denyUserNamespaces(compatClone, compatUnshare)...)
	}
	if d.Attributes {
		program = append(program, branchIfAny(returnAction(actionEPERM), compatAttributeCalls...)...)
	}
	return append(program, returnAction(actionAllow)...)
}

// buildTrap returns the block for the system call c, or nil if the filter allows it.
func (d FilterOptions) buildTrap(c syscall) block {
	sees := d.Write || d.Watch || d.Hide
	switch {
	case d.HiddenSiblings && (c.kind == kindOpen || c.kind == kindAccess || c.kind == kindStat):
		return returnAction(actionNotify)
	case c.kind == kindOpen && d.Write && !d.Watch && !d.Hide:
		return matchFlags(c.flags, writeFlags, actionNotify)
	case c.number == unix.SYS_OPENAT && d.Watch && d.SkipsTreeWalks && !d.Hide:
		const currentDir = unix.AT_FDCWD & math.MaxUint32
		return slices.Concat(loadArgument(0), branchIf(bpf.JumpEqual, currentDir, returnAction(actionNotify)), matchFlags(c.flags, writeFlags, actionNotify))
	case c.kind == kindAccess && d.Write:
		return matchFlags(c.flags, unix.W_OK, actionNotify)
	case (c.kind == kindOpen || c.kind == kindOpenat2) && sees,
		c.kind == kindModify && (d.Write || d.Watch),
		c.kind == kindMetadata && (d.Write || d.Watch || d.Attributes),
		c.kind == kindExec && (d.Watch || d.Hide),
		c.kind == kindRestrict && (sees || d.Attributes),
		c.kind == kindConnect && (d.Network || d.Watch || d.Helper),
		c.kind == kindBind && (d.Helper || d.AllSockets && d.Write),
		c.kind == kindStub && d.Stubs,
		c.kind == kindWriteData && d.WriteData,
		c.kind == kindListen && d.Helper && !d.Sockets:
		return returnAction(actionNotify)
	case c.kind == kindSocketpair && d.Helper && !d.Datagrams:
		return matchArgument(0, matchConnectionless(actionNotify), unix.AF_UNIX)
	case c.kind == kindCloneData && d.WriteData:
		return matchArgument(1, returnAction(actionNotify), unix.FICLONE, unix.FICLONERANGE)
	case c.kind == kindPtrace && d.Trace:
		return matchArgument(0, returnAction(actionNotify), unix.PTRACE_TRACEME, unix.PTRACE_ATTACH, unix.PTRACE_SEIZE)
	}
	return nil
}

// matchConnectionless returns action for the socket types that accept a destination address in each message.
func matchConnectionless(action uint32) block {
	return slices.Concat(loadArgument(1), block{bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: socketTypeMask}},
		branchIfAny(returnAction(actionAllow), unix.SOCK_STREAM, unix.SOCK_SEQPACKET), returnAction(action))
}

// addHelperDenials denies the calls that srt's helper denies, except the creation of connection-oriented Unix sockets.
func (d FilterOptions) addHelperDenials(add func(block, ...uint32)) {
	add(returnAction(actionEPERM),
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_SETNS, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
		unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER)
	add(returnAction(actionENOSYS), unix.SYS_CLONE3) // its flags are in memory, where a filter cannot look
	add(matchFlags(0, unix.CLONE_NEWUSER, actionEPERM), unix.SYS_CLONE)
	add(matchFlags(0, unix.CLONE_NEWUSER|unix.CLONE_NEWNS, actionEPERM), unix.SYS_UNSHARE)
	add(slices.Concat(loadArgument(0), branchIfAny(returnAction(actionEPERM), unix.AF_VSOCK), branchIfAny(matchConnectionless(actionEPERM), unix.AF_UNIX), returnAction(actionAllow)), unix.SYS_SOCKET)
}

// evaluateFilter returns the action that a program takes for one call.
func evaluateFilter(program []bpf.Instruction, arch, number uint32, args [6]uint64) (uint32, error) {
	vm, err := bpf.NewVM(program)
	if err != nil {
		return 0, err
	}
	// The interpreter loads big-endian words, where the kernel loads native ones.
	words := [16]uint32{number, arch}
	for i, arg := range args {
		words[4+2*i], words[5+2*i] = uint32(arg), uint32(arg>>32)
	}
	data, _ := binary.Append(nil, binary.BigEndian, words) // its size is fixed
	action, err := vm.Run(data)
	return uint32(action), err
}
