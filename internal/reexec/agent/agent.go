//go:build linux || darwin

package agent

import (
	"errors"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/reexec/tty"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

func init() {
	if _, launcher := launchid.GetCurrent(); launcher || !launchid.HasRole("agent") {
		return
	}
	if err := serveRequests(); err != nil {
		_, _ = syscall.Write(2, []byte("srtkit agent: "+err.Error()+"\n"))
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

type agent struct {
	conn    *wire.Conn
	spawned chan struct{} // wakes the reaper

	mu   sync.Mutex
	pids map[wire.ID]int
	ids  map[int]wire.ID // by process ID
}

func serveRequests() error {
	inherited, err := wire.ListInherited()
	if err != nil {
		return err
	}
	for _, fd := range inherited {
		syscall.CloseOnExec(fd)
	}
	if err := protectAgent(); err != nil {
		return err
	}
	a := &agent{
		conn:    wire.NewConn(ControlFD, wire.MaxCommand),
		spawned: make(chan struct{}, 1), pids: map[wire.ID]int{}, ids: map[int]wire.ID{},
	}
	defer a.killAll()
	go a.reapChildren()
	for {
		m, err := a.conn.Receive()
		if err != nil {
			return nil // the caller has closed the sandbox
		}
		switch m := m.(type) {
		case *wire.Listen:
			ready := &wire.Ready{Sockets: makeSockets(m.Addresses), Root: wire.NoFD, Listener: wire.NoFD, Agent: wire.NoFD, PID: getProcPID()}
			if err := installFilter(m, ready); err != nil {
				return err
			}
			a.sendAndClose(ready)
			catchTerminationSignals()
		case *wire.MakeSocket:
			a.sendAndClose(makeSocket(m))
		case *wire.MakePair:
			a.sendAndClose(makePair(m.ID))
		case *wire.Dial:
			go func() { a.sendAndClose(dialAddress(m)) }()
		case *wire.OpenTerminal:
			a.sendAndClose(openTerminal(m.ID))
		case *wire.Spawn:
			a.spawnCommand(m)
		case *wire.Signal:
			if m.CommandID != 0 { // before the signal, so that Exited follows the death of every descendant
				killByCommandID(m.CommandID)
			}
			a.signalCommand(m.ID, m.Signal, m.Group)
		}
	}
}

// getProcPID returns this process's ID in the mounted /proc. It differs from getpid where srt's helper cannot
// mount its own /proc: it is then the ID in the parent PID namespace, at a constant offset.
func getProcPID() int {
	link, _ := os.Readlink("/proc/self")
	id, _ := strconv.Atoi(link)
	return id
}

// catchTerminationSignals keeps a command's "kill -1" or "pkill" from terminating the agent. SIG_IGN would be
// simpler, but commands would inherit it.
func catchTerminationSignals() {
	unread := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(sig) {
			signal.Notify(unread, sig)
		}
	}
}

// sendAndClose sends m and closes its descriptors. A send error is detected by the next Receive.
func (a *agent) sendAndClose(m wire.Message) {
	_ = a.conn.Send(m)
	wire.CloseDescriptors(m)
}

func newFailure(id wire.ID, err error) wire.Message {
	failed := &wire.Failed{ID: id, Reason: err.Error()}
	errors.As(err, &failed.Errno)
	return failed
}

func openTerminal(id wire.ID) wire.Message {
	master, slave, err := tty.Open()
	if err != nil {
		return newFailure(id, err)
	}
	return &wire.Terminal{ID: id, Master: master, Slave: slave}
}

func (a *agent) spawnCommand(m *wire.Spawn) {
	if err := wire.UnwrapFiles(m.Files, m.Wrapped); err != nil {
		wire.CloseDescriptors(m)
		a.sendAndClose(newFailure(m.ID, err))
		return
	}
	attr := &syscall.ProcAttr{Dir: m.Dir, Env: m.Env, Sys: &syscall.SysProcAttr{}}
	for number, fd := range m.Files {
		for len(attr.Files) <= max(2, number) {
			attr.Files = append(attr.Files, ^uintptr(0)) // closed
		}
		attr.Files[number] = uintptr(fd)
	}
	attr.Sys.Setsid = m.NewSession || m.Controlling
	attr.Sys.Setpgid = !attr.Sys.Setsid
	attr.Sys.Setctty = m.Controlling
	if m.Controlling {
		for attr.Sys.Ctty < 2 && !tty.IsTerminal(int(attr.Files[attr.Sys.Ctty])) {
			attr.Sys.Ctty++
		}
	}
	asJob := m.Controlling && !m.NewSession && becomeSessionLeader(int(attr.Files[attr.Sys.Ctty]))
	if asJob {
		attr.Sys = &syscall.SysProcAttr{Foreground: true, Ctty: int(attr.Files[attr.Sys.Ctty])}
	}

	// The reaper must not report an exit before the start.
	a.mu.Lock()
	defer a.mu.Unlock()
	var pid int
	var err error
	if m.CommandID != 0 {
		err = setCommandID(m.CommandID)
	}
	if err == nil {
		pid, err = syscall.ForkExec(m.Path, m.Args, attr)
	}
	wire.CloseDescriptors(m)
	if err != nil {
		a.sendAndClose(newFailure(m.ID, err))
		return
	}
	if asJob {
		forwardHangup(pid)
	}
	a.pids[m.ID], a.ids[pid] = pid, m.ID
	a.sendAndClose(&wire.Started{ID: m.ID})
	select {
	case a.spawned <- struct{}{}:
	default:
	}
}

// reapChildren waits for every child, orphans included.
func (a *agent) reapChildren() {
	for {
		var status syscall.WaitStatus
		var used syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, &used)
		if err == syscall.ECHILD {
			<-a.spawned
		}
		a.mu.Lock()
		if id, ok := a.ids[pid]; ok && status.Stopped() {
			a.sendAndClose(&wire.Stopped{ID: id})
		} else if ok {
			delete(a.ids, pid)
			delete(a.pids, id)
			cpu := time.Duration(used.Utime.Nano() + used.Stime.Nano())
			peak := int64(used.Maxrss) * rssUnit //nolint:unconvert // Maxrss differs between processors
			a.sendAndClose(&wire.Exited{ID: id, Status: uint32(status), CPU: cpu, PeakMemory: peak, Last: len(a.ids) == 0 && isChildless()})
		}
		a.mu.Unlock()
	}
}

func (a *agent) signalCommand(id wire.ID, sig syscall.Signal, group bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	pid, ok := a.pids[id]
	if !ok {
		return
	}
	if group {
		_ = syscall.Kill(-pid, sig)
		if now, err := syscall.Getpgid(pid); err != nil || now == pid {
			return
		}
	}
	_ = syscall.Kill(pid, sig)
}

// killAll kills every command. It is needed on macOS, where no PID namespace terminates with the agent.
func (a *agent) killAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for pid := range a.ids {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
	killOrphans()
}
