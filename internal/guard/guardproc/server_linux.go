package guardproc

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/guard"
	"github.com/srtkit/srtkit/internal/guard/proxyfd"
	"github.com/srtkit/srtkit/internal/policy/intercept"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/violation"
)

// A server is the guard's process.
type server struct {
	*peer
	caller  int // a pidfd
	guards  registry[servedGuard]
	proxies registry[proxyfd.Set]
}

// startServer returns a function that ends every guard, and stores the output that is still in a pipe.
func startServer() (stop func()) {
	unix.CloseOnExec(rundir.ControlFD)
	s := new(server)
	pid, _, _ := wire.GetPeerCredentials(rundir.ControlFD)
	s.caller, _ = unix.PidfdOpen(pid, 0) // if the caller has died, no request comes
	s.peer = newPeer(rundir.ControlFD, s.handleRequest)
	go s.serveMessages()
	return func() {
		s.conn.Close()
		<-s.dead
		s.handlers.Wait()
		for _, g := range s.guards.list() {
			g.Close()
		}
		canceled := make(chan struct{})
		close(canceled)
		for _, set := range s.proxies.list() {
			_ = set.Flush(canceled) // nobody is left to tell
			set.Wait(canceled)
		}
	}
}

func (s *server) handleRequest(m message, canceled <-chan struct{}) message {
	switch m.Op {
	case opStartGuard:
		return replyWithError(s.startGuard(m))
	case opSettleGuard, opCloseGuard:
		s.settleGuard(m.Subject, m.Op == opCloseGuard)
	case opFinishJournal:
		s.finishJournal(m)
	case opMakeProxies:
		return s.makeProxies(m, canceled)
	case opSettleProxies:
		return replyWithError(s.getProxies(m.Subject).Flush(canceled))
	case opWaitForProxies:
		s.getProxies(m.Subject).Wait(canceled)
		s.proxies.remove(m.Subject)
	}
	return message{}
}

// getProxies returns an empty set for a request that arrived without its descriptors.
func (s *server) getProxies(id uint64) *proxyfd.Set {
	return cmp.Or(s.proxies.get(id), new(proxyfd.Set))
}

// A servedGuard is a guard whose events go to the caller.
type servedGuard struct {
	*guard.Guard
	peer *peer
	id   uint64

	mu           sync.Mutex
	accessEvents []accessEvent // yet to be sent
}

func (s *server) startGuard(m message) (err error) {
	syncEnvironment(m.Env)
	g := &servedGuard{peer: s.peer, id: m.Subject}
	g.Guard, err = guard.Start(*m.Spec, guard.Descriptors{Listener: m.fds[0], Root: m.fds[1], Agent: m.fds[2], Busy: m.fds[3]}, s.caller, g.newForwardingEvents(m.Expected))
	if err == nil {
		s.guards.add(g.id, g)
	}
	return err
}

// isForwardedVariable reports whether entry is a variable that locates git or its configuration.
func isForwardedVariable(entry string) bool {
	return slices.ContainsFunc([]string{"PATH=", "HOME=", "XDG_", "GIT_"}, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
}

// syncEnvironment copies the forwarded variables from env, since the caller may have changed them after starting this process.
func syncEnvironment(env []string) {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value) // the caller has it
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if isForwardedVariable(entry) && !slices.ContainsFunc(env, func(kept string) bool { return strings.HasPrefix(kept, name+"=") }) {
			_ = os.Unsetenv(name)
		}
	}
}

// newForwardingEvents returns events that send the caller those messages that it expects.
func (g *servedGuard) newForwardingEvents(expected []op) guard.Events {
	request := func(m message) (message, error) {
		m.Subject = g.id
		return g.peer.sendRequest(m, nil)
	}
	events := guard.Events{
		Failed: func(err error) {
			g.peer.sendMessage(message{Op: opFailed, Subject: g.id, Err: replyWithError(err).Err})
		},
		Intercept: func(intercepted intercept.Request) intercept.Reply {
			reply, err := request(message{Op: opIntercept, Request: &intercepted})
			if err != nil {
				return intercept.Reply{Errno: unix.EIO}
			}
			reply.Reply.Files = zipDescriptors(reply.Passed.Numbers, reply.fds)
			return reply.Reply
		},
		MakeSocketPair: func() (pair [2]int, err error) {
			reply, err := request(message{Op: opMakeSocketPair})
			copy(pair[:], reply.fds)
			return pair, err
		},
	}
	for _, each := range expected {
		switch each {
		case opDenied:
			events.Denied = func(commandID guard.CommandID, d violation.Denial) {
				g.peer.sendMessage(message{Op: opDenied, Subject: g.id, CommandID: commandID, Denial: d})
			}
		case opAccessed:
			events.Accessed = g.addAccessEvent
		case opApprove:
			events.Approve = func(commandID guard.CommandID, d violation.Denial) (yes, decided bool) {
				reply, _ := request(message{Op: opApprove, CommandID: commandID, Denial: d}) // a dead caller decides nothing
				return reply.Yes, reply.Decided
			}
		case opConnecting:
			events.Connecting = g.forwardConnect
		}
	}
	return events
}

func (g *servedGuard) addAccessEvent(commandID guard.CommandID, what violation.Action, target string) {
	const batchSize, maxDelay = 512, 50 * time.Millisecond
	g.mu.Lock()
	if len(g.accessEvents) == 0 {
		time.AfterFunc(maxDelay, g.sendAccessEvents)
	}
	g.accessEvents = append(g.accessEvents, accessEvent{commandID, what, target})
	isFull := len(g.accessEvents) >= batchSize
	g.mu.Unlock()
	if isFull {
		g.sendAccessEvents()
	}
}

func (g *servedGuard) sendAccessEvents() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.accessEvents) > 0 {
		g.peer.sendMessage(message{Op: opAccessed, Subject: g.id, Deeds: g.accessEvents})
	}
	g.accessEvents = g.accessEvents[:0]
}

func (s *server) settleGuard(id uint64, closes bool) {
	g := s.guards.get(id)
	switch {
	case g == nil:
		return
	case closes:
		s.guards.remove(id)
		g.Close()
	default:
		g.Flush()
	}
	g.sendAccessEvents()
}

// makeProxies takes the sandbox's root, and then the command's descriptors.
func (s *server) makeProxies(m message, canceled <-chan struct{}) message {
	sandbox := proxyfd.Sandbox{Root: m.fds[0], Canceled: canceled}
	defer unix.Close(sandbox.Root)
	if g := s.guards.get(m.Guard); g != nil {
		sandbox.Guard = g.Guard
	}
	given := zipDescriptors(m.Passed.Numbers, m.fds[1:])
	err := wire.UnwrapFiles(given, m.Passed.Wrapped)
	defer wire.CloseAll(slices.Collect(maps.Values(given)))
	set, files := new(proxyfd.Set), maps.Clone(given)
	s.proxies.add(m.Subject, set)
	defer set.CloseCommandFiles()
	if err == nil {
		err = set.Replace(sandbox, files, m.Passed.Private)
	}
	if err != nil {
		return replyWithError(err)
	}
	var reply message
	reply.Passed.Wrapped, err = wire.WrapFiles(files)
	for number, fd := range files {
		if !slices.Contains(reply.Passed.Wrapped, number) {
			var dupErr error
			fd, dupErr = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
			err = errors.Join(err, dupErr)
		}
		reply.Passed.Numbers, reply.fds = append(reply.Passed.Numbers, number), append(reply.fds, fd)
	}
	if err != nil {
		wire.CloseAll(reply.fds)
		return replyWithError(err)
	}
	return reply
}

func zipDescriptors(numbers, fds []int) map[int]int {
	files := map[int]int{}
	for i, number := range numbers {
		files[number] = fds[i]
	}
	return files
}
