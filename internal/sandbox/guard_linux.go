package sandbox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/guard"
	"github.com/srtkit/srtkit/internal/guard/guardproc"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/sandbox/usage"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// addFilter has the agent install the guard's filter.
func (s *Sandbox) addFilter(listen *wire.Listen) {
	listen.Filter = s.filterOptions.BuildFilter()
	listen.Datagrams = s.filterOptions.Datagrams
	if s.filterOptions.NeedsListener() {
		listen.FilterFlags = guard.GetSupport().Flags
	}
}

// startSupervisors starts the guard and the meter, before any command.
func (s *Sandbox) startSupervisors(ready *wire.Ready) (err error) {
	s.processTable = usage.NewProcessTable(s.innerRoot, ready.PID, s.spec.SharesProc)
	if !s.spec.SharesProc {
		s.meter = usage.NewMeter(s.innerRoot, ready.PID, s.spec.Limits)
	}
	if s.spec.Limits != (settings.Limits{}) {
		s.supervisors.Go(func() {
			<-s.onState(stateRunning)
			if s.Err() != nil {
				return
			}
			if err := s.meter.Enforce(s.onState(stateStopping)); err != nil {
				s.Stop(wrapStopped(err))
			}
		})
	}
	if ready.Listener == wire.NoFD {
		return nil
	}
	// If the guard dies, trapped calls wait for the sandbox's end, rather than fail with ENOSYS.
	s.cleanups = append(s.cleanups, func() { _ = unix.Close(ready.Listener) })
	defer unix.Close(ready.Agent)
	descriptors := guard.Descriptors{Listener: ready.Listener, Root: int(s.innerRoot.Fd()), Agent: ready.Agent}
	s.guard, err = guardproc.StartGuard(s.worker.RunDir, s.getGuardSpec(), descriptors, s.getGuardEvents())
	return wrapStopped(err)
}

func (s *Sandbox) getGuardSpec() guard.Spec {
	spec := guard.Spec{
		FilterOptions: s.filterOptions, Mounts: s.mounts.Mounts, Masks: s.mounts.Masks, Protected: s.spec.Protected, Hidden: s.spec.Hidden,
		NestedMounts: !s.bansMounts(), RepeatsCalls: guard.GetSupport().RepeatsCalls, Credentials: guard.GetCredentials(),
		WritePatterns: s.spec.Intercepted.Writes,
		LockFile:      filepath.Join(s.worker.RunDir.Root, rundir.LockFile), JournalDir: s.stateDir, TempDir: s.tmp, RunJournal: s.journals,
	}
	if s.filterOptions.Sockets {
		spec.Allowed = append(slices.Clone(s.spec.SocketPaths), s.tmp)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	spec.Relayed = maps.Clone(s.ports)
	return spec
}

func (s *Sandbox) getGuardEvents() guard.Events {
	events := guard.Events{Failed: func(err error) { s.Stop(wrapStopped(err)) }, MakeSocketPair: s.makeSocketPair}
	events.Intercept = s.factory.config.Intercept
	if s.spec.Monitor {
		events.Denied = func(commandID guard.CommandID, d violation.Denial) {
			s.findProcess(uint64(commandID)).recordDenial(s.refineDenial(d))
		}
	}
	if s.spec.Record {
		events.Accessed = func(commandID guard.CommandID, deed violation.Action, path string) {
			s.findProcess(uint64(commandID)).recordAccess(deed, path)
		}
	}
	if s.spec.Approve {
		events.Approve = func(commandID guard.CommandID, d violation.Denial) (yes, decided bool) {
			return s.findProcess(uint64(commandID)).requestApproval(d)
		}
	}
	if s.filterOptions.Watch || s.filterOptions.Network {
		events.Connecting = s.handleConnect
	}
	return events
}

func (s *Sandbox) makeSocketPair() ([2]int, error) {
	paired, err := callAgent[*wire.Paired](context.Background(), s, &wire.MakePair{ID: s.newID()})
	if err != nil {
		return [2]int{}, err
	}
	return paired.Sockets, nil
}

// MakeProxies replaces those of a command's descriptors that would grant more than their modes do.
func (s *Sandbox) MakeProxies(ctx context.Context, files *guardproc.Files) (proxies *guardproc.Proxies, err error) {
	if !files.NeedProxies() {
		return nil, nil
	}
	if err := s.Ready(); err != nil {
		return nil, err
	}
	root, err := s.innerRoot.SyscallConn()
	if err != nil {
		return nil, err
	}
	closed := root.Control(func(fd uintptr) { proxies, err = guardproc.MakeProxies(ctx, s.worker.RunDir, s.guard, int(fd), files) })
	if closed != nil || err != nil {
		return proxies, cmp.Or(ctx.Err(), s.Err(), AsStopped(err), closed)
	}
	return proxies, nil
}

// refineDenial replaces the guard's reason for d with a more specific one, if the Spec has one.
func (s *Sandbox) refineDenial(d violation.Denial) violation.Denial {
	reason := d.Code
	switch {
	case reason == violation.HiddenHome && isInJournalStore(d.Target):
		reason = violation.Journal
	case (reason == violation.DenyRead || reason == violation.HiddenHome) && paths.IsWithinAny(d.Target, s.spec.Stores):
		reason = violation.CredentialStore
	case reason == violation.HiddenHome && paths.IsWithin(d.Target, s.worker.RunDir.Root):
		reason = violation.OtherSandbox
	case reason != violation.NotGranted:
		return d
	case s.spec.Mode != policy.ModeGuard && paths.IsWithinAny(d.Target, s.spec.Writable):
		reason = violation.ReadOnlyMount
	case paths.IsWithinAny(d.Target, s.spec.MissingGrants):
		reason = violation.MissingGrant
	}
	d.Violation = violation.New(d.Kind, d.Target, reason)
	return d
}

// flushGuard delivers the guard's pending events, after a command has exited.
func (s *Sandbox) flushGuard() error {
	if s.guard == nil {
		return nil
	}
	return wrapStopped(s.guard.Flush())
}

// AsStopped makes the death of the guard's process an ErrStopped, and leaves any other error as it is.
func AsStopped(err error) error {
	if errors.Is(err, guardproc.ErrDied) {
		return wrapStopped(err)
	}
	return err
}

// waitForLeftovers gives the children that a command has left time to finish, and returns those that have not.
func (s *Sandbox) waitForLeftovers(ctx context.Context) []string {
	root, err := s.innerRoot.SyscallConn()
	if err != nil || s.isEmpty.Load() {
		return nil
	}
	var remaining []string
	// The table reads through this descriptor, which Control keeps open. It fails if the sandbox has ended.
	_ = root.Control(func(uintptr) {
		remaining = s.processTable.WaitForLeftovers(func() bool { return ctx.Err() != nil || s.Err() != nil })
	})
	return remaining
}

// getUsage returns the usage of the whole sandbox. With resample, it measures once more.
func (s *Sandbox) getUsage(resample bool) settings.Usage {
	if s.meter == nil {
		return settings.Usage{}
	}
	if resample {
		_ = s.meter.Sample() // the sandbox is about to end anyway
	}
	return s.meter.GetPeak()
}

// getMaxCommandID returns the caller's hard RLIMIT_LOCKS, which is above
// every command ID, since a hard limit can only decrease.
func getMaxCommandID() uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) // it cannot fail
	return min(limit.Max, 1<<62)
}
