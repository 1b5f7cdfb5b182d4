package guard

import (
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/thread"
	"github.com/srtkit/srtkit/internal/guard/journal"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// A Guard serves the filter of one sandbox.
type Guard struct {
	Spec
	Events
	View  *visibility.View
	Names *protected.Names // nil if mounts decide about writes
	Root  int

	listener       listener
	callerPidfd    int // a pidfd
	wakeFD, busyFD int // eventfds
	tracer         *tracer
	done           chan struct{}

	mu       sync.Mutex
	isClosed bool
	queue    []func()

	// The remaining fields are accessed only on the guard's thread.
	hostRoot         int
	mountNamespace   string
	credentials      threadCredentials
	rootLock         writeRootLock
	tasks            taskCache
	domains          domains
	hidden           hiddenNames
	passedFiles      map[fileNumber]bool // files whose content alone may be changed
	approvals        map[string]bool     // Approve's, by path
	pendingApprovals map[string][]*call  // the calls that wait for one
	git              gitState
	siblings         siblingTracker
	regroupedFiles   map[fileNumber]bool
	runJournals      map[CommandID]*journal.Journal
	systemReads      map[systemRead]bool
	splicedTunnels   map[netip.AddrPort]netip.AddrPort // ConnectResult.HostListener, by destination
	hasOpenedFIFO    bool                              // in a grant, opened for writing
	isBusy           bool                              // it has served a call since the last Settle
	hasCalledChroot  bool
	buf              [unix.PathMax]byte
}

// handlers maps a system call number to its handler.
var handlers = map[uint32]func(*call){}

func init() {
	for _, c := range syscalls {
		handlers[c.number] = c.handle
	}
}

func newGuard(spec Spec, events Events) *Guard {
	g := &Guard{
		Spec: spec, Events: events, View: visibility.NewView(spec.Mounts, spec.Masks...), hidden: newHiddenNames(spec.Hidden, spec.Mounts),
		siblings: siblingTracker{grants: map[string][]string{}, created: map[string]sibling{}}, regroupedFiles: map[fileNumber]bool{},
		done: make(chan struct{}), runJournals: map[CommandID]*journal.Journal{}, passedFiles: map[fileNumber]bool{},
		approvals: map[string]bool{}, pendingApprovals: map[string][]*call{}, git: newGitState(), systemReads: map[systemRead]bool{},
		splicedTunnels: map[netip.AddrPort]netip.AddrPort{},
	}
	if spec.Relayed == nil { // gob sends no empty map
		g.Relayed = map[uint16]bool{}
	}
	if spec.Protected != nil {
		g.Names = protected.New(spec.Protected.Project, spec.Protected.Denials)
		for _, grant := range g.Names.Grants {
			g.addFileGrant(grant)
		}
	}
	return g
}

// Start begins to serve, until Close or the death of the process that the pidfd caller
// refers to. It takes over the sandbox's descriptors, even if it fails.
func Start(spec Spec, sandbox Descriptors, caller int, events Events) (*Guard, error) {
	defer unix.Close(sandbox.Agent)
	g := newGuard(spec, events)
	g.listener.fd, g.Root, g.busyFD, g.callerPidfd = sandbox.Listener, sandbox.Root, sandbox.Busy, caller
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		wire.CloseAll([]int{sandbox.Listener, sandbox.Root, sandbox.Busy})
		return nil, os.NewSyscallError("eventfd", err)
	}
	g.wakeFD = wake
	agent := getPID(sandbox.Agent)
	if spec.NestedMounts {
		g.mountNamespace, _ = os.Readlink("/proc/" + strconv.Itoa(agent) + "/ns/mnt") // without it, nothing is written
	}
	if spec.Trace {
		g.tracer = startTracer(agent, spec.buildProgram())
	}
	go thread.RunDedicated(func() {
		defer close(g.done)
		defer wire.CloseAll([]int{g.Root, g.busyFD})
		defer g.listener.close()
		if err := g.runLoop(); err != nil {
			g.Failed(fmt.Errorf("serve the sandbox's calls: %w", err))
		}
	})
	return g, nil
}

func (g *Guard) runLoop() (err error) {
	g.hostRoot, err = unix.Open("/", pathOnly, 0)
	if err != nil {
		return err
	}
	defer unix.Close(g.hostRoot)
	defer g.rootLock.close()
	defer g.tasks.close()
	defer g.domains.close()
	defer g.finishRunJournals()
	defer g.removeSiblings()
	defer g.closeGit()
	if err := g.credentials.initThread(g.Credentials); err != nil {
		return err
	}
	setTimeSlice()
	var wakeup wakeupPolicy
	var timer pollTimer
	timer.fd, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	defer unix.Close(timer.fd)
	var polled []unix.PollFd
	for _, fd := range []int{g.listener.fd, g.wakeFD, g.callerPidfd, timer.fd} {
		polled = append(polled, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	listener, wake, caller, expiration := &polled[0], &polled[1], &polled[2], &polled[3]
	for {
		timer.expireWithin(g.getPollDelay())
		if _, err := unix.Poll(polled, -1); err == unix.EINTR {
			continue
		} else if err != nil {
			return os.NewSyscallError("poll", err)
		}
		if expiration.Revents != 0 {
			timer.clearExpiration()
			g.pollJournals()
		}
		g.pollGit()
		switch {
		case caller.Revents != 0: // calls now wait until their processes are killed
			listener.Fd, caller.Fd = -1, -1
		case listener.Revents&unix.POLLIN != 0:
			if n, ok := g.listener.receiveNotification(); ok {
				g.signalBusy()
				wakeup.countCall(&g.listener, n.tid)
				g.serveCall(&call{Guard: g, notification: n})
			}
		case listener.Revents != 0:
			listener.Fd = -1 // no process is left
		}
		if wake.Revents != 0 && !g.runQueue() {
			return nil
		}
	}
}

// enqueue schedules f on the guard's thread. It drops f after Close.
func (g *Guard) enqueue(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.isClosed {
		g.queue = append(g.queue, f)
		g.wakeLoop()
	}
}

func (g *Guard) wakeLoop() { signalEvent(g.wakeFD) }

func signalEvent(eventfd int) { _, _ = unix.Write(eventfd, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }

// signalBusy tells the caller that it must wait for Settle. A command that makes no trapped call skips that round trip.
func (g *Guard) signalBusy() {
	if !g.isBusy {
		g.isBusy = true
		signalEvent(g.busyFD)
	}
}

func (g *Guard) runQueue() (isRunning bool) {
	_, _ = unix.Read(g.wakeFD, g.buf[:8])
	g.mu.Lock()
	queue, closing := g.queue, g.isClosed
	g.queue = nil
	g.mu.Unlock()
	for _, f := range queue {
		f()
	}
	return !closing
}

func (g *Guard) isClosing() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.isClosed
}

// runOnThread enqueues f, and returns once f has run or the guard's thread has exited.
func (g *Guard) runOnThread(f func()) {
	finished := make(chan struct{})
	g.enqueue(func() {
		f()
		close(finished)
	})
	select {
	case <-finished:
	case <-g.done:
	}
}

// Flush is called after a command has exited. It returns once the guard has reported the command's calls, and has committed or
// rolled back git's pending changes.
func (g *Guard) Flush() {
	g.runOnThread(func() {
		g.pollGit()
		_, _ = unix.Read(g.busyFD, g.buf[:8]) // it fails if no call was served
		g.isBusy = false
		if g.getPollDelay() >= 0 || len(g.runJournals) > 0 { // another command's Flush has work
			g.signalBusy()
		}
	})
}

// FinishJournal ends the recording of a command that has exited.
func (g *Guard) FinishJournal(id CommandID) {
	g.runOnThread(func() {
		g.pollGit()
		g.finishRunJournal(id)
	})
}

// Close returns once nothing more will be written.
func (g *Guard) Close() {
	g.mu.Lock()
	g.isClosed = true
	g.wakeLoop()
	g.mu.Unlock()
	<-g.done
	_ = unix.Close(g.wakeFD)
}
