package guard

import (
	"bytes"
	"path"
	"slices"
	"strconv"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// canRestartCalls says that a tracer can change whether the kernel restarts a call.
const canRestartCalls = true

// unrestartedWaits fail with EINTR, having done nothing, even if the signal has no handler.
// A tracee is sent the signals that it ignores, so they would fail where they natively do not.
var unrestartedWaits = []uint64{
	unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2, unix.SYS_RT_SIGTIMEDWAIT, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_IO_GETEVENTS,
	unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG, unix.SYS_ACCEPT, unix.SYS_ACCEPT4,
	unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG,
}

// restartInterruptedCall is for a tracee that is about to take a signal.
func restartInterruptedCall(tid int, filter []bpf.Instruction) {
	const codeSegment64 = 0x33
	var r unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &r) != nil || r.Cs != codeSegment64 || int64(r.Orig_rax) < 0 {
		return
	}
	code, args := -int64(r.Rax), [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}
	switch {
	case code == int64(unix.EINTR) && slices.Contains(unrestartedWaits, r.Orig_rax):
		code = errnoRestartNoHand
	case code == errnoRestartSys && isTrapped(filter, uint32(r.Orig_rax), args) && !blocksNatively(tid, r.Orig_rax, args):
		code = errnoRestartNoIntr
	default:
		return
	}
	r.Rax = uint64(-code)
	_ = unix.PtraceSetRegs(tid, &r) // it may have been killed
}

func isTrapped(filter []bpf.Instruction, number uint32, args [6]uint64) bool {
	action, _ := evaluateFilter(filter, auditArch, number, args) // the kernel has accepted the program
	return action == actionNotify
}

// blocksNatively reports whether a trapped call may have gone on, and be waiting in the kernel.
func blocksNatively(tid int, number uint64, args [6]uint64) bool {
	cwd := operand{dir: unix.AT_FDCWD, address: args[0]}
	switch number {
	case unix.SYS_OPEN:
		return opensFIFO(tid, cwd, args[1])
	case unix.SYS_CREAT:
		return opensFIFO(tid, cwd, unix.O_WRONLY)
	case unix.SYS_OPENAT:
		return opensFIFO(tid, operand{dir: int(int32(args[0])), address: args[1]}, args[2])
	case unix.SYS_OPENAT2:
		return opensFIFO(tid, operand{dir: int(int32(args[0])), address: args[1]}, unix.O_RDONLY)
	case unix.SYS_CONNECT:
		return isConnecting(tid, int(int32(args[0])))
	}
	return false
}

func opensFIFO(tid int, o operand, flags uint64) bool {
	if flags&(unix.O_NONBLOCK|unix.O_RDWR|unix.O_PATH|unix.O_EXCL) != 0 {
		return false
	}
	memory, _ := readMemory(tid, o.address, make([]byte, unix.PathMax))
	text, _, _ := bytes.Cut(memory, []byte{0})
	start := o.getProcLink()
	if path.IsAbs(string(text)) {
		start = "root"
	}
	var stat unix.Stat_t
	return unix.Stat("/proc/"+strconv.Itoa(tid)+"/"+start+"/"+string(text), &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO
}

// isConnecting reports whether a socket has begun a connection that is neither made nor refused yet.
func isConnecting(tid, number int) bool {
	pid, _ := strconv.Atoi(readStatus(tid)["Tgid"])
	socket, err := copyDescriptorOf(pid, number)
	if err != nil {
		return false
	}
	defer unix.Close(socket)
	flags, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLOUT}}, 0)
	return flags&unix.O_NONBLOCK == 0 && ready == 0 && err == nil
}
