package guard

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/thread"
)

// A tracer keeps signals from making trapped calls fail. Before Linux 7.4, a signal that comes before
// the guard has received a call interrupts it, which most such calls never are natively. So a thread
// of the guard traces the sandbox's processes, and at each signal has the kernel restart such a call.
//
// A thread can have only one tracer, so this one detaches from any that a debugger asks for.
// Its methods accept nil, which stands for a sandbox that is not traced.
type tracer struct {
	agent  int
	filter []bpf.Instruction

	mu            sync.Mutex
	tracees       map[int]bool
	requests      []detachRequest  // yet to be seen by the tracer's thread
	detaching     map[int][]func() // what to call once each thread is detached
	interruptible map[int]bool     // threads whose call the guard itself has interrupted
}

type detachRequest struct {
	tid                       int
	onInterrupted, onDetached func()
}

// startTracer returns nil if the agent cannot be traced, as when the caller runs under strace -f.
// The tracer's thread ends with the sandbox's last process.
func startTracer(agent int, filter []bpf.Instruction) *tracer {
	t := &tracer{agent: agent, filter: filter, tracees: map[int]bool{agent: true}, detaching: map[int][]func(){}, interruptible: map[int]bool{}}
	attached := make(chan bool)
	go thread.RunDedicated(func() {
		err := ptrace(unix.PTRACE_SEIZE, agent, unix.PTRACE_O_TRACEFORK|unix.PTRACE_O_TRACEVFORK|unix.PTRACE_O_TRACECLONE)
		attached <- err == nil
		setTimeSlice()
		for err == nil || err == unix.EINTR {
			err = t.handleNextStop()
		}
	})
	if !<-attached {
		return nil
	}
	return t
}

func ptrace(request, tid int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// handleNextStop follows ptrace(2). A tracee that is killed meanwhile makes each request fail, and is reported again.
func (t *tracer) handleNextStop() error {
	var status unix.WaitStatus
	tid, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD, nil)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.interruptRequested()
	if status&0xff != 0x7f { // it has ended
		t.removeTracee(tid)
		return nil
	}
	t.tracees[tid] = true
	signal, resume, delivered := unix.Signal(status>>8&0xff), unix.PTRACE_CONT, uintptr(0)
	switch status >> 16 {
	case 0:
		delivered = uintptr(signal)
		if !t.interruptible[tid] {
			restartInterruptedCall(tid, t.filter)
		}
		delete(t.interruptible, tid)
	case unix.PTRACE_EVENT_STOP:
		if signal != unix.SIGTRAP { // job control has stopped it
			resume = unix.PTRACE_LISTEN
		}
	default: // its child must be known before it can name that child to ptrace
		if child, err := unix.PtraceGetEventMsg(tid); err == nil && unix.Kill(int(child), 0) != unix.ESRCH {
			t.tracees[int(child)] = true
		}
	}
	if t.detaching[tid] != nil {
		resume = unix.PTRACE_DETACH
		defer t.removeTracee(tid)
	}
	_ = ptrace(resume, tid, delivered)
	return nil
}

func (t *tracer) interruptRequested() {
	for _, r := range t.requests {
		t.detaching[r.tid] = append(t.detaching[r.tid], r.onDetached)
		if ptrace(unix.PTRACE_INTERRUPT, r.tid, 0) == nil {
			r.onInterrupted()
		} else {
			t.removeTracee(r.tid)
		}
	}
	t.requests = nil
}

func (t *tracer) removeTracee(tid int) {
	for _, onDetached := range t.detaching[tid] {
		onDetached()
	}
	delete(t.detaching, tid)
	delete(t.tracees, tid)
	delete(t.interruptible, tid)
}

// requestDetach reports false if the thread is not traced. Only the tracer's thread can detach,
// so it is woken by a signal to the agent, which Go's runtime ignores.
func (t *tracer) requestDetach(r detachRequest) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.tracees[r.tid] || r.tid == t.agent {
		return false
	}
	t.requests = append(t.requests, r)
	return unix.Tgkill(t.agent, t.agent, unix.SIGURG) == nil
}

// allowInterruption lets the signal that a thread is about to take interrupt its call.
func (t *tracer) allowInterruption(tid int) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.interruptible[tid] = true
	}
}

// findTracee returns the tracee that the thread caller knows by the number inner, or 0.
func (t *tracer) findTracee(caller, inner int) int {
	level := len(strings.Fields(readStatus(caller)["NSpid"])) - 1
	t.mu.Lock()
	candidates := slices.Sorted(maps.Keys(t.tracees))
	t.mu.Unlock()
	for _, tid := range slices.Backward(candidates) {
		if ids := strings.Fields(readStatus(tid)["NSpid"]); level >= 0 && level < len(ids) && ids[level] == strconv.Itoa(inner) {
			return tid
		}
	}
	return 0
}

// handlePtrace handles the ptrace requests that attach. Each goes on once its target is detached.
func (c *call) handlePtrace() {
	if c.tracer == nil {
		return
	}
	var once sync.Once
	sendReply := func(r reply) func() {
		return func() { once.Do(func() { c.listener.sendReply(c.id, r) }) }
	}
	request := detachRequest{tid: int(c.tid), onInterrupted: func() {}, onDetached: sendReply(continueReply)}
	if c.args[0] == unix.PTRACE_TRACEME {
		// A thread cannot stop while its call waits, so it is sent back to make the call again.
		request.onInterrupted = sendReply(reply{errno: -errnoRestartNoIntr})
	} else {
		request.tid = c.tracer.findTracee(int(c.tid), c.getIntArg(1))
	}
	c.isDeferred = c.tracer.requestDetach(request)
	if c.isDeferred { // the target may never stop, as in vfork
		const timeout = 10 * time.Second
		time.AfterFunc(timeout, sendReply(continueReply))
	}
}
