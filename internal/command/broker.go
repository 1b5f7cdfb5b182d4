//go:build linux || darwin

package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/guard/guardproc"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	_ "github.com/srtkit/srtkit/internal/reexec/agent"    // this executable also runs as the agent
	_ "github.com/srtkit/srtkit/internal/reexec/launcher" // and the launcher
	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Broker makes commands that run under one policy: each in a fresh sandbox,
// or, for a Broker that Open returned, all in one.
type Broker struct {
	plan Plan

	factory  *sandbox.Factory
	parent   *Broker
	instance *sandbox.Sandbox
	dir      string // the default Dir of commands

	launchID     launchid.ID
	listener     *wire.Listener
	removeSocket func() // removes the listener's socket file
	handlers     sync.WaitGroup
	starting     sync.RWMutex // read-locked while a sandbox is being started
	close        func() error
	// accepting is canceled when Close begins, and alive once Close has ended every sandbox.
	accepting, alive          context.Context
	stopAccepting, markClosed context.CancelFunc

	mu sync.Mutex

	programs []program // numbered from 1 in launch IDs
	numbers  map[program]int
	jobs     map[string]*job // by token
	opened   map[*Broker]bool
}

// A program is a name as the caller gave it, and the path that it resolved to.
type program struct{ name, path string }

// lastBroker only increases, so that an old launch ID never selects a new policy.
var lastBroker atomic.Int32

// New starts no process. Check does.
func New(config policy.Config) (*Broker, error) {
	if err := checkOrder(); err != nil {
		return nil, err
	}
	plan, err := NewPlan(config)
	if err != nil {
		return nil, err
	}
	factory, err := sandbox.NewFactory(plan.Config)
	if err != nil {
		return nil, err
	}
	if plan.Home != "" {
		plan.Home = factory.Home()
	}
	b := &Broker{plan: plan, factory: factory, dir: config.Dir}
	for _, g := range plan.Grants {
		if err := g.Prepare(); err != nil {
			return nil, err
		}
	}
	return b, b.startListener()
}

func (b *Broker) startListener() (err error) {
	b.numbers, b.jobs, b.opened = map[program]int{}, map[string]*job{}, map[*Broker]bool{}
	b.close = sync.OnceValue(b.shutDown)
	b.accepting, b.stopAccepting = context.WithCancel(context.Background())
	b.alive, b.markClosed = context.WithCancel(context.Background())
	b.launchID.Caller, err = launchid.GetCallerPID()
	if err != nil {
		return host.NewBlockedError(settings.ProcMasked, "readlink /proc/self", -1, err.Error())
	}
	fd, err := wire.NewSocket(syscall.AF_UNIX)
	if errors.Is(err, syscall.EPERM) {
		return host.NewBlockedError(settings.InsideSandbox, "socket(AF_UNIX)", -1, err.Error())
	} else if err != nil {
		return err
	}
	b.launchID.Dir, b.removeSocket, err = makeSocketDir()
	if err != nil {
		wire.CloseAll([]int{fd})
		return err
	}
	for err = syscall.EADDRINUSE; err == syscall.EADDRINUSE; {
		b.launchID.Broker = int(lastBroker.Add(1))
		err = syscall.Bind(fd, &syscall.SockaddrUnix{Name: b.launchID.Socket()})
	}
	if err == nil {
		err = syscall.Listen(fd, syscall.SOMAXCONN)
	}
	if err != nil {
		wire.CloseAll([]int{fd})
		b.removeSocket()
	}
	if errors.Is(err, syscall.EPERM) { // a guard denies the address rather than the socket
		return host.NewBlockedError(settings.InsideSandbox, "bind(AF_UNIX)", -1, err.Error())
	} else if err != nil {
		return os.NewSyscallError("listen", err)
	}
	b.listener = wire.Serve(fd, func(fd int) {
		if pid, uid, _ := wire.GetPeerCredentials(fd); uid == os.Geteuid() {
			b.handlers.Go(func() { b.serveLauncher(wire.NewConn(fd, wire.MaxCommand), pid) })
		} else {
			wire.CloseAll([]int{fd})
		}
	})
	return nil
}

// serveLauncher handles one launcher's connection.
func (b *Broker) serveLauncher(conn *wire.Conn, pid int) {
	if err := b.handleLaunch(conn, pid); err != nil {
		_ = conn.Send(&wire.Failed{Reason: printable.EscapeLine(err.Error())}) // the launcher may have exited
	}
	conn.Close()
}

// handleLaunch reads the launcher's request, and returns once its job, if it has one, is finished.
func (b *Broker) handleLaunch(conn *wire.Conn, pid int) error {
	// Close must not wait for a launcher that was stopped before it sent its request.
	stopTimeout := context.AfterFunc(b.alive, func() { conn.SetReceiveDeadline(time.Now().Add(time.Second)) })
	m, err := conn.Receive()
	stopTimeout()
	launch, ok := m.(*wire.Launch)
	if !ok {
		if err == nil {
			wire.CloseDescriptors(m)
		}
		return cmp.Or(b.checkOpen(), err, wire.ErrMalformed)
	}
	if err != nil { // its descriptors could not be received
		j, _ := b.findPreparedJob(launch)
		if j != nil {
			j.abortClaimed(err)
		}
		return err
	}
	j, err := b.claimJob(launch, pid)
	if err != nil {
		closeFiles(launch.Files)
		return err
	}
	return j.runCommand(conn, pid, guardproc.Files{ByNumber: launch.Files, Wrapped: launch.Wrapped})
}

func (b *Broker) checkOpen() error {
	if b.accepting.Err() != nil {
		return sandbox.ErrClosed
	}
	return nil
}

// withCloseCancel returns a context that is also canceled when the broker begins to close.
func (b *Broker) withCloseCancel(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(b.accepting, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// startSandbox takes a context from withCloseCancel.
func (b *Broker) startSandbox(ctx context.Context, launch sandbox.Launch) (*sandbox.Sandbox, error) {
	b.starting.RLock()
	defer b.starting.RUnlock()
	return b.factory.Start(ctx, launch)
}

// Check returns which srt is in use, or why no command could run.
func (b *Broker) Check(ctx context.Context) (worker.Info, error) { return b.factory.Check(ctx) }

// Open starts a sandbox, and returns a Broker whose commands all run in it.
func (b *Broker) Open(ctx context.Context, dir string) (*Broker, error) {
	dir, err := filepath.Abs(cmp.Or(dir, b.dir))
	if err != nil {
		return nil, err
	}
	ctx, release := b.withCloseCancel(ctx)
	defer release()
	shared, err := b.startSandbox(ctx, sandbox.Launch{Dir: dir, Env: append(os.Environ(), b.plan.Env...)})
	if err != nil {
		return nil, cmp.Or(b.checkOpen(), err)
	}
	child := &Broker{plan: b.plan, factory: b.factory, parent: b, instance: shared, dir: dir}
	err = shared.Ready()
	if err == nil {
		err = child.startListener()
	}
	if err != nil {
		_ = shared.Close() // err has the cause
		return nil, cmp.Or(b.checkOpen(), err)
	}
	b.mu.Lock()
	b.opened[child] = true
	b.mu.Unlock()
	if b.checkOpen() != nil {
		_ = child.Close()
		return nil, sandbox.ErrClosed
	}
	return child, nil
}

// Dial connects to the loopback of the sandbox that Open started.
func (b *Broker) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !hasNetworkNamespace {
		return nil, fmt.Errorf("dial %s: on macOS a sandbox has no loopback of its own, so this would reach the host's: %w", address, errors.ErrUnsupported)
	}
	return b.instance.Dial(ctx, network, address)
}

// ListRunning returns the command lines that have started and not ended.
func (b *Broker) ListRunning() (lines []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range b.jobs {
		lines = append(lines, strings.Join(j.command.Args, " "))
	}
	for child := range b.opened {
		lines = append(lines, child.ListRunning()...)
	}
	slices.Sort(lines)
	return lines
}

// Close ends every command, and returns once all their resources are released.
func (b *Broker) Close() error { return b.close() }

func (b *Broker) shutDown() (err error) {
	b.mu.Lock()
	b.stopAccepting()
	opened, jobs := slices.Collect(maps.Keys(b.opened)), slices.Collect(maps.Values(b.jobs))
	b.mu.Unlock()
	for _, child := range opened {
		_ = child.Close() // its own Close reports a death
	}
	for _, j := range jobs {
		j.abandonUnclaimed(sandbox.ErrClosed)
	}
	if b.parent == nil {
		// A worker that an interrupted start still held would not be stopped.
		b.starting.Lock()
		b.factory.Close()
		b.starting.Unlock()
	} else {
		err = b.instance.Close()
		b.parent.mu.Lock()
		delete(b.parent.opened, b)
		b.parent.mu.Unlock()
	}
	b.markClosed()
	b.listener.Close()
	b.removeSocket()
	b.handlers.Wait()

	return err
}
