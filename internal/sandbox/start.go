//go:build linux || darwin

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/network/relay"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A launchError is a sandbox that ended before its agent was ready.
type launchError struct {
	command string
	code    int // -1 if it was killed
	output  string
}

func (e *launchError) Error() string {
	return fmt.Sprintf("the sandbox did not start: %s: exit code %d: %s", e.command, e.code, printable.EscapeLine(e.output))
}

// startRootProcess starts the sandbox's first process, and does not wait for its agent.
// Whatever it returns, the sandbox must be torn down in the end.
func (s *Sandbox) startRootProcess(ctx context.Context) (err error) {
	s.stateDir, err = s.worker.RunDir.MakeSubdir()
	if err != nil {
		return err
	}

	s.tmp = filepath.Join(s.stateDir, "tmp")
	if err := os.Mkdir(s.tmp, 0o700); err != nil {
		return err
	}
	if err := s.prepareDisk(); err != nil {
		return err
	}
	s.credential = s.newCredential(s.findTunnelOwner)
	s.cleanups = append(s.cleanups, s.credential.Close)
	request := worker.LayoutRequest{
		Settings: settings.Settings{Filesystem: s.spec.Filesystem, Extra: s.spec.Extra},
		Dir:      s.spec.Dir, Home: s.spec.Home, Credential: s.credential,
	}
	// srt searches this directory for names to protect, which is needless if the
	// guard protects them. But credentials may be named relative to it.
	if s.spec.Mode == policy.ModeGuard && s.spec.Credentials.Files == nil {
		request.Dir = ""
	}
	s.wrap, err = s.worker.GetLayout(ctx, request)
	if err == nil && s.needsNetwork() && !s.relaysDirectConnections() {
		err = s.worker.ProxyFetch(s.wrap)
	}
	if err != nil {
		return err
	}
	if err := s.applyConfinement(); err != nil {
		return err
	}
	if s.spec.Dir != "" {
		if err := s.CheckVisible(s.spec.Dir); err != nil {
			return err
		}
	}
	s.debugf("sandbox %s: %s in %s", filepath.Base(s.stateDir), s.formatCommandLine(), s.spec.Dir)
	return s.startAgent(ctx)
}

// startAgent starts the agent.
func (s *Sandbox) startAgent(ctx context.Context) error {
	pair, err := wire.NewSocketPair()
	if err != nil {
		return err
	}
	s.conn = wire.NewConn(pair[0], wire.MaxReport)
	s.relay = s.newRelay()
	control := os.NewFile(uintptr(pair[1]), "agent control")
	defer control.Close()
	s.root, err = s.launchRoot(ctx, control)
	return err
}

// handshakeAgent waits for the agent, and has it make the sockets that the relay serves.
func (s *Sandbox) handshakeAgent(ctx context.Context) error {
	routes, listen := s.listRoutes(), &wire.Listen{}
	for _, r := range routes {
		listen.Addresses = append(listen.Addresses, relay.ToWireAddress(r.Inside))
	}
	s.addFilter(listen)
	finished := make(chan struct{})
	defer close(finished)
	detachContext := context.AfterFunc(ctx, func() { s.Stop(ctx.Err()) })
	defer detachContext()
	go func() {
		select {
		case <-finished:
			return
		case <-s.onState(stateStopping):
		case <-s.root.exited:
		}
		s.conn.Close()
	}()
	_ = s.conn.Send(listen) // a failure shows in Receive
	m, err := s.conn.ReceiveTrusted()
	if errors.Is(err, syscall.EMFILE) {
		s.Stop(fmt.Errorf("cannot serve %d addresses on the sandbox's loopback: %w", len(routes), err))
		return s.Err()
	}
	ready, ok := m.(*wire.Ready)
	if !ok || len(ready.Sockets) != len(routes) {
		s.killProcesses()
		s.Stop(&launchError{s.formatCommandLine(), s.root.code, s.root.readStderr()})
		return s.Err()
	}
	if ready.Root != wire.NoFD {
		s.innerRoot = os.NewFile(uintptr(ready.Root), "the sandbox's root")
	}
	for i, fd := range ready.Sockets {
		if fd != wire.NoFD {
			s.relay.Serve(fd, routes[i])
			s.registerRoute(routes[i])
		}
	}
	if err := s.startSupervisors(ready); err != nil {
		s.Stop(err)
		return s.Err()
	}
	s.worker.Verified.Store(true)
	detachContext() // whoever waits for stateReady may then cancel ctx
	s.advanceTo(stateReady)
	return nil
}

func (s *Sandbox) registerRoute(route relay.Route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ports[route.Inside.Port()] = route.IsTunnel()
}

// formatCommandLine shows how the sandbox is started, without its mounts or secrets.
func (s *Sandbox) formatCommandLine() string {
	flags := slices.DeleteFunc(slices.Clone(s.wrap.Flags), func(flag string) bool { return strings.Contains(flag, "\n") })
	return s.wrap.Program + " " + strings.Join(flags, " ") + " ..."
}

func (s *Sandbox) debugf(format string, args ...any) {
	if s.debug != nil {
		fmt.Fprintln(s.debug, "srtexec: "+printable.EscapeLine(fmt.Sprintf(format, args...)))
	}
}
