package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/guard/guardproc"
	"github.com/srtkit/srtkit/internal/network/relay"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/internal/srt/wrap"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Seatbelt filters the host's own network and files: there is nothing to
// relay, mount or watch.
const hasNetworkNamespace = false

type (
	confinement  struct{}
	firstProcess struct{}
)

func trimWatches()                         {}
func (firstProcess) closePidfd()           {}
func (*Factory) listHostTools() []string   { return nil }
func (*Sandbox) listRoutes() []relay.Route { return nil }

func (*Sandbox) prepareDisk() error                        { return nil }
func (*Sandbox) addFilter(*wire.Listen)                    {}
func (*Sandbox) startSupervisors(*wire.Ready) error        { return nil }
func (*Sandbox) flushGuard() error                         { return nil }
func (*Sandbox) getUsage(bool) settings.Usage              { return settings.Usage{} }
func (*Sandbox) waitForLeftovers(context.Context) []string { return nil }
func getMaxCommandID() uint64                              { return 0 }
func (*Sandbox) checkConfinement() error                   { return nil }
func (*Sandbox) releaseConfinement() error                 { return nil }
func (*Sandbox) translateProgramPath(path string) string   { return path }

// MakeProxies leaves files as they are.
func (*Sandbox) MakeProxies(context.Context, *guardproc.Files) (*guardproc.Proxies, error) {
	return nil, nil
}

// AsStopped returns err, since no guard can have died.
func AsStopped(err error) error { return err }

// checkSupport returns an error if a Config asks for what only Linux can do.
func checkSupport(c policy.Config) error {
	if c.Record || c.Limits != (settings.Limits{}) {
		return fmt.Errorf("Record and Limits need Linux: %w", errors.ErrUnsupported) //nolint:staticcheck // the fields' names
	}
	return nil
}

func getRootAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func (s *Sandbox) getProfilePath() string { return s.stateDir + "/profile.sb" }

// applyConfinement adds to srt's profile, and puts it in a file, since other users can read a command line.
func (s *Sandbox) applyConfinement() error {
	logID := s.worker.NewCredential(nil, worker.Hooks{OnDenial: s.handleLogLine})
	s.cleanups = append(s.cleanups, logID.Close)
	added := wrap.Seatbelt{
		RuntimeRoot: s.worker.RunDir.Root, Own: append([]string{s.tmp}, s.spec.Unrestricted...), Writable: s.spec.Writable,
		Readable: []string{paths.ResolveExisting(launchid.GetExecutable())}, Network: s.spec.Network,
		Credential: s.credential.Encoded(), LogID: logID.Encoded(),
	}
	for _, file := range s.wrap.Files {
		added.Readable = append(added.Readable, paths.ResolveExisting(file))
	}
	if s.spec.TmpSockets {
		added.Sockets = []string{s.tmp}
	}
	return os.WriteFile(s.getProfilePath(), []byte(s.wrap.BuildProfile(added)), 0o600)
}

// handleLogLine records a denial from the system log, which does not identify the command.
func (s *Sandbox) handleLogLine(line string) {
	// The agent finds the sandbox's processes by trying to signal them.
	if !strings.Contains(line, " signal") {
		s.findTunnelOwner().recordProxyDenial(line)
	}
}

// waitForSystemLog is for a command that has failed. Denials reach the system's log
// late, and nothing tells when the last has come.
func (s *Sandbox) waitForSystemLog() {
	const delay = 500 * time.Millisecond
	if s.spec.Monitor {
		select {
		case <-time.After(delay):
		case <-s.onState(stateStopping):
		}
	}
}

func (s *Sandbox) launchRoot(_ context.Context, control *os.File) (*rootProcess, error) {
	return s.startRoot([]string{s.wrap.Program, "-f", s.getProfilePath(), launchid.GetExecutable()}, []string{launchid.RoleVar + "=agent"}, control)
}

// killProcesses closes the agent's socket, which makes the agent kill its commands.
func (s *Sandbox) killProcesses() {
	s.conn.Close()
	select {
	case <-s.root.exited:
	case <-time.After(time.Second):
		_ = s.root.process.Kill()
		<-s.root.exited
	}
}

// CheckVisible returns an error if the policy hides a directory or program.
func (s *Sandbox) CheckVisible(path string) error {
	if path == launchid.GetExecutable() {
		return nil
	}
	return s.spec.NewView().CheckVisible(path)
}
