package guardproc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/guard"
	"github.com/srtkit/srtkit/internal/guard/proxyfd"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// A client is the caller's connection to one guard's process.
type client struct {
	*peer
	guards registry[Guard]
}

var (
	clients struct {
		sync.Mutex
		byDir map[*rundir.Dir]*client
	}
	lastObjectID atomic.Uint64
)

// getClient returns the client of a runtime directory. It starts a new process if the last has died.
func getClient(run *rundir.Dir) (*client, error) {
	clients.Lock()
	defer clients.Unlock()
	maps.DeleteFunc(clients.byDir, func(_ *rundir.Dir, c *client) bool { return c.isDead() })
	if c := clients.byDir[run]; c != nil {
		return c, nil
	}
	c, finished := new(client), make(chan struct{})
	fd, err := run.TakeControl(func() { <-finished })
	if err != nil {
		return nil, fmt.Errorf("start the guard's process: %w", err)
	}
	c.peer = newPeer(fd, c.handleEvent)
	go func() {
		defer close(finished)
		c.serveMessages()
		for _, g := range c.guards.list() {
			g.events.Failed(ErrDied)
		}
	}()
	if clients.byDir == nil {
		clients.byDir = map[*rundir.Dir]*client{}
	}
	clients.byDir[run] = c
	return c, nil
}

func (c *client) isDead() bool {
	select {
	case <-c.dead:
		return true
	default:
		return false
	}
}

func (c *client) handleEvent(m message, _ <-chan struct{}) (reply message) {
	g := c.guards.get(m.Subject)
	if g == nil {
		return replyWithError(errors.New("the sandbox has ended"))
	}
	switch m.Op {
	case opDenied:
		g.events.Denied(m.CommandID, m.Denial)
	case opAccessed:
		for _, d := range m.Deeds {
			g.events.Accessed(d.CommandID, d.Deed, d.Target)
		}
	case opFailed:
		g.events.Failed(m.Err)
	case opApprove:
		reply.Yes, reply.Decided = g.events.Approve(m.CommandID, m.Denial)
	case opConnecting:
		reply.ConnectResult = handleConnect(g.events, m)
	case opIntercept:
		reply.Reply = g.events.Intercept(*m.Request)
		for number, fd := range reply.Reply.Files {
			reply.Passed.Numbers, reply.fds = append(reply.Passed.Numbers, number), append(reply.fds, fd)
		}
		reply.Reply.Files = nil
	case opMakeSocketPair:
		pair, err := g.events.MakeSocketPair()
		if err != nil {
			return replyWithError(err)
		}
		reply.fds = pair[:]
	}
	return reply
}

// A Guard is the caller's handle on the guard of one sandbox.
type Guard struct {
	client *client
	id     uint64
	events guard.Events

	mu   sync.Mutex // pinned while a request settles the guard
	busy int        // guard.Descriptors.Busy; -1 after Close
}

// startTimeout is for a process that is stopped, or stuck in one of the program's init functions.
const startTimeout = 30 * time.Second

// StartGuard returns once the guard serves the sandbox. The descriptors stay open.
func StartGuard(run *rundir.Dir, spec guard.Spec, sandbox guard.Descriptors, events guard.Events) (*Guard, error) {
	busy, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	m := message{
		Op: opStartGuard, Subject: lastObjectID.Add(1), Spec: &spec, fds: []int{sandbox.Listener, sandbox.Root, sandbox.Agent, busy},
		Env: slices.DeleteFunc(os.Environ(), func(entry string) bool { return !isForwardedVariable(entry) }),
	}
	for each, isExpected := range map[op]bool{
		opDenied: events.Denied != nil, opAccessed: events.Accessed != nil, opApprove: events.Approve != nil, opConnecting: events.Connecting != nil,
	} {
		if isExpected {
			m.Expected = append(m.Expected, each)
		}
	}
	c, _, err := requestWithRestart(run, m, nil)
	if err != nil {
		_ = unix.Close(busy)
		return nil, err
	}
	// No command has started, so the only event that can have been missed is the process's death.
	g := &Guard{client: c, id: m.Subject, events: events, busy: busy}
	c.guards.add(g.id, g)
	if c.isDead() {
		return nil, g.Close()
	}
	return g, nil
}

// requestWithRestart sends the stateless request m, and retries once with a new process if the guard's process has died.
func requestWithRestart(run *rundir.Dir, m message, cancel <-chan struct{}) (c *client, reply message, err error) {
	for range 2 { // its death may not have been noticed yet
		c, err = getClient(run)
		if err != nil {
			return nil, reply, err
		}
		timer := time.AfterFunc(startTimeout, c.conn.Close)
		if m.Op != opStartGuard { // copying a hidden file takes as long as it takes
			timer.Stop()
		}
		reply, err = c.sendRequest(m, cancel)
		timer.Stop()
		if err != ErrDied {
			return c, reply, err
		}
	}
	return nil, reply, fmt.Errorf("%w during startup; that process is a copy of this program, so look for an init function that exits or blocks when it runs twice", err)
}

// Flush is called after a command has exited. It returns once the guard has reported the command's calls, and has validated
// what it wrote.
func (g *Guard) Flush() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isIdle() {
		return nil
	}
	_, err := g.client.sendRequest(message{Op: opSettleGuard, Subject: g.id}, nil)
	return err
}

// isIdle reports whether the guard lives, and has served no call since it was last settled.
func (g *Guard) isIdle() bool {
	count, err := unix.Poll([]unix.PollFd{{Fd: int32(g.busy), Events: unix.POLLIN}}, 0)
	return count == 0 && err == nil && !g.client.isDead()
}

// Close is Settle, for when no process of a command is left. An error means that the guard did not last.
func (g *Guard) Close() (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := message{Op: opCloseGuard, Subject: g.id}
	if g.isIdle() {
		g.client.sendMessage(m)
	} else {
		_, err = g.client.sendRequest(m, nil)
	}
	g.client.guards.remove(g.id)
	_ = unix.Close(g.busy)
	g.busy = -1
	return err
}

// Proxies is the caller's handle on the proxyfd.Set of one command. Its methods
// accept nil, and are for one goroutine at a time, in the order in which they are declared.
type Proxies struct {
	client  *client
	run     *rundir.Dir
	id      uint64
	fds     []int
	settled bool
}

// NeedProxies reports whether some descriptor may grant more than its mode does.
func (f Files) NeedProxies() bool {
	for number, fd := range f.ByNumber {
		if slices.Contains(f.Wrapped, number) || !slices.Contains(f.Private, number) && !proxyfd.IsHarmless(fd) {
			return true
		}
	}
	return false
}

// MakeProxies replaces the descriptors in files with what the command is to get. Those that it
// replaces stay open. The guard may be nil. If the Proxies are not nil, Wait must be called, even after an error.
func MakeProxies(ctx context.Context, run *rundir.Dir, g *Guard, root int, files *Files) (*Proxies, error) {
	m := message{Op: opMakeProxies, Subject: lastObjectID.Add(1), fds: []int{root}, Passed: passedFiles{Wrapped: files.Wrapped, Private: files.Private}}
	if g != nil {
		m.Guard = g.id
	}
	for number, fd := range files.ByNumber {
		m.Passed.Numbers, m.fds = append(m.Passed.Numbers, number), append(m.fds, fd)
	}
	if !run.Retain() { // the output of a sandbox that has ended may still be on its way
		return nil, ErrDied
	}
	c, reply, err := requestWithRestart(run, m, ctx.Done())
	if c == nil {
		run.Release()
		return nil, err
	}
	if err == nil {
		files.ByNumber, files.Wrapped = zipDescriptors(reply.Passed.Numbers, reply.fds), reply.Passed.Wrapped
	}
	return &Proxies{client: c, run: run, id: m.Subject, fds: reply.fds}, err
}

// CloseDescriptors is called once the command has received its descriptors, or has failed to start.
func (p *Proxies) CloseDescriptors() {
	if p != nil {
		wire.CloseAll(p.fds)
	}
}

// Flush is proxyfd.Set.Flush. Only its first call does anything.
func (p *Proxies) Flush(giveUp <-chan struct{}) error {
	if p == nil || p.settled {
		return nil
	}
	p.settled = true
	_, err := p.client.sendRequest(message{Op: opSettleProxies, Subject: p.id}, giveUp)
	return err
}

// Wait is proxyfd.Set.Wait.
func (p *Proxies) Wait(ctx context.Context) {
	if p != nil {
		_, _ = p.client.sendRequest(message{Op: opWaitForProxies, Subject: p.id}, ctx.Done()) // the command has had its status
		p.run.Release()
	}
}
