//go:build linux || darwin

package sandbox

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/network/relay"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/internal/srt/wrap"
)

// A Sandbox is one live sandbox.
type Sandbox struct {
	factory *Factory
	worker  *worker.Worker
	masked  map[string]*string
	plan
	callbacks
	*lifecycle

	// Set by startRootProcess.
	stateDir, tmp string
	credential    *worker.Credential
	wrap          *wrap.Wrap
	confinement
	root     *rootProcess
	conn     *wire.Conn
	relay    *relay.Relay
	cleanups []func()
	directNetwork

	// innerRoot is "/" as commands see it, opened with O_PATH. It is set on
	// Linux once the agent is ready.
	innerRoot *os.File

	gitDirs     func() []string // of the repository that dir lies in
	isPooled    bool
	isEmpty     atomic.Bool    // its commands have left no process
	reading     sync.WaitGroup // the goroutine that reads the agent
	supervisors sync.WaitGroup // the goroutines that use innerRoot until stateStopping

	spawning      sync.Mutex
	nextCommandID uint64

	mu          sync.Mutex
	err         error // why it is stopping
	serial      wire.ID
	replies     map[wire.ID]chan wire.Message
	processes   map[wire.ID]*Process
	byCommandID map[uint64]*Process
	approvals   map[string]*approval // by host:port
	ports       map[uint16]bool      // that the relay serves; true for a tunnel
}

func newSandbox(f *Factory, e *worker.Worker, p plan) *Sandbox {
	return &Sandbox{
		factory: f, worker: e, lifecycle: newLifecycle(),
		callbacks: callbacks{f.config.OnViolation, f.config.Approve, f.config.Debug},
		replies:   map[wire.ID]chan wire.Message{}, processes: map[wire.ID]*Process{}, byCommandID: map[uint64]*Process{},
		approvals: map[string]*approval{}, ports: map[uint16]bool{}, plan: p, nextCommandID: getMaxCommandID(),
		gitDirs: sync.OnceValue(func() []string {
			if top := hostgit.FindTop(p.spec.Dir); top != "" {
				return append(hostgit.ListGitDirs(top), top+"/.git")
			}
			return nil
		}),
	}
}

// Stop begins to end the sandbox. The first cause given is its Err.
func (s *Sandbox) Stop(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = cause
		s.advanceTo(stateStopping)
	}
}

// Err returns why the sandbox has ended or is ending, or nil.
func (s *Sandbox) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Ready waits for stateReady, and returns Err.
func (s *Sandbox) Ready() error {
	<-s.onState(stateReady)
	return s.Err()
}

// IsIdle reports, without waiting, whether the sandbox is in stateReady.
func (s *Sandbox) IsIdle() bool { return s.getState() == stateReady }

// Close waits for stateStopped. Its error is nil unless something else
// stopped the sandbox first, or invalidated a mount.
func (s *Sandbox) Close() error {
	s.Stop(ErrClosed)
	<-s.onState(stateStopped)
	if err := s.Err(); err != ErrClosed {
		return err
	}
	return nil
}

// OpenTerminal makes a pty inside the sandbox.
func (s *Sandbox) OpenTerminal() (master, slave int, err error) {
	pty, err := callAgentWithTimeout[*wire.Terminal](s, &wire.OpenTerminal{ID: s.newID()})
	if err != nil {
		return -1, -1, fmt.Errorf("cannot make a terminal in the sandbox: %w", err)
	}
	return pty.Master, pty.Slave, nil
}

// Dial connects to a TCP port on the sandbox's own loopback.
func (s *Sandbox) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	name, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]string{"tcp", "tcp4", "tcp6"}, network) {
		return nil, net.UnknownNetworkError(network)
	}
	port, err := net.LookupPort(network, service)
	if err != nil {
		return nil, err
	}
	names := []string{name}
	if name == "" || strings.EqualFold(name, "localhost") {
		names = map[string][]string{"tcp": {"127.0.0.1", "::1"}, "tcp4": {"127.0.0.1"}, "tcp6": {"::1"}}[network]
	}
	var first error
	for _, name := range names {
		ip, err := netip.ParseAddr(name)
		if err != nil || !ip.IsLoopback() && !ip.IsUnspecified() {
			return nil, &net.AddrError{Err: "only the sandbox's own loopback can be dialled", Addr: name}
		}
		to := netip.AddrPortFrom(ip, uint16(port))
		dialed, err := callAgent[*wire.Dialed](ctx, s, &wire.Dial{ID: s.newID(), To: relay.ToWireAddress(to)})
		if err == nil {
			return relay.NewConn(dialed.Socket)
		}
		if first == nil {
			first = &net.OpError{Op: "dial", Net: network, Addr: net.TCPAddrFromAddrPort(to), Err: err}
		}
	}
	return nil, first
}
