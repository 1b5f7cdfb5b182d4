package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/guard"
	"github.com/srtkit/srtkit/internal/guard/guardproc"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/mount"
	"github.com/srtkit/srtkit/internal/mount/watch"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/sandbox/usage"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// confinement is what srtkit adds to srt's sandbox.
type confinement struct {
	self, agent   string // the caller's executable, on the host and inside
	helper        string // the path of srt's seccomp helper inside; "" if it is not run
	mounts        *mount.Table
	filterOptions guard.FilterOptions
	guard         *guardproc.Guard
	journals      guard.RunJournal
	processTable  *usage.ProcessTable
	meter         *usage.Meter
}

func trimWatches() { watch.Trim() }

// checkSupport returns an error if this host cannot do what a Config asks for.
func checkSupport(c policy.Config) error {
	if err := guard.GetSupport().Watch; c.Record && err != nil {
		return fmt.Errorf("Record cannot work here: %w", err) //nolint:staticcheck // a field's name
	}
	if c.Limits != (settings.Limits{}) && c.Settings.EnableWeakerNestedSandbox {
		return errors.New("limits cannot be enforced under enableWeakerNestedSandbox, since the sandbox has no /proc of its own")
	}
	return nil
}

// waitForSystemLog has nothing to wait for: the guard reports each denial before the call returns.
func (*Sandbox) waitForSystemLog() {}

// prepareDisk creates the directories that must exist before srt chooses its mounts.
func (s *Sandbox) prepareDisk() error {
	s.mounts = mount.NewTable(s.worker.RunDir.Root, s.stateDir)
	return s.mounts.ReserveClaims(s.spec)
}

// applyConfinement tightens the mounts that srt chose, and decides what the guard is to do.
func (s *Sandbox) applyConfinement() error {
	if s.wrap.Helper == "" && !s.spec.Network.AllowAllUnixSockets {
		return host.NewBlockedError(settings.SeccompUnavailable, s.worker.CLI, -1, "srt has no seccomp helper for this machine, so Unix sockets would be open")
	}
	s.filterOptions = s.chooseFilterOptions()
	s.planJournals()
	s.self, _ = os.Executable()
	agent, err := s.findAgentExecutable()
	if err != nil {
		return err
	}
	programs := []string{agent}
	if s.wrap.Helper != "" && !s.filterOptions.Helper {
		programs = append(programs, s.wrap.Helper)
	}
	err = s.mounts.Build(mount.Input{
		Mounts: s.wrap.Mounts, Spec: s.spec, Homes: []string{s.spec.Home, host.Home()}, Temp: s.tmp, Programs: programs, Files: s.wrap.Files,
		OnInvalid: func(err error) { s.Stop(wrapStopped(err)) },
	})
	if err != nil {
		return err
	}
	s.agent = s.mounts.Programs[0]
	if len(programs) > 1 {
		s.helper = s.mounts.Programs[1]
	}
	return nil
}

func (s *Sandbox) chooseFilterOptions() (d guard.FilterOptions) {
	support, isGuarded := guard.GetSupport(), s.spec.Mode == policy.ModeGuard
	d.LockCommandID = s.launch.Program == ""
	d.Write = isGuarded && (len(s.spec.Protected.Project.Grants) > 0 || s.spec.Approve)
	d.Watch = support.Watch == nil && (s.spec.Monitor || s.spec.Record || s.spec.Approve)
	d.Stubs, d.WriteData = s.spec.Intercepted.HasStubs, s.spec.Intercepted.Writes != nil
	d.Network = s.relaysDirectConnections()
	d.SkipsTreeWalks = !s.spec.ObservesEveryRead
	d.HiddenSiblings = s.spec.GrantsFileInMaskedDirectory()
	d.Hide = s.spec.Hidden.Checked
	d.Attributes = isGuarded && (s.launch.Program == "" || s.launch.PassesFiles)
	// The guard replaces srt's helper only if all of the helper's restrictions are known.
	// If the guard runs anyway, that also saves a process start.
	d.Helper = s.bansMounts() && support.Write == nil && (d.NeedsListener() || s.spec.Monitor || s.spec.TmpSockets)
	d.Sockets = d.Helper && s.spec.TmpSockets
	d.AllSockets = s.wrap.Helper == ""
	d.DeniesUserNamespaces = s.wrap.Helper == "" && !s.spec.NestsUserNamespaces && !slices.Contains(s.wrap.Flags, "--disable-userns")
	d.Datagrams = d.Helper && support.Datagrams
	d.Trace = d.NeedsListener() && support.NeedsTracer
	return d
}

// bansMounts reports whether the sandbox has srt's own helper, and that lets no command make a namespace.
func (s *Sandbox) bansMounts() bool {
	return s.wrap.Helper != "" && s.worker.IsKnown() &&
		!s.spec.HasCustomSeccomp && slices.Equal(s.wrap.HelperEnv, []string{"SRT_ALLOW_NESTED_USERNS=0"})
}

// checkConfinement returns an error if a change on the host has invalidated a mount.
func (s *Sandbox) checkConfinement() error { return wrapStopped(s.mounts.Err()) }

// releaseConfinement closes the guard and the mount table, after the sandbox has ended. It returns an
// error if a mount was invalidated while the sandbox ran, or if the guard died.
func (s *Sandbox) releaseConfinement() error {
	var err error
	if s.guard != nil {
		err = s.guard.Close()
	}
	if s.mounts != nil {
		err = cmp.Or(s.mounts.Close(), err)
	}
	return wrapStopped(err)
}

// CheckVisible returns an error if the policy hides a directory or program.
func (s *Sandbox) CheckVisible(path string) error {
	if path == s.self {
		return nil
	}
	return s.mounts.CheckVisible(path)
}

// translateProgramPath lets a command be the caller's own executable, wherever that lives.
func (s *Sandbox) translateProgramPath(path string) string {
	if path == s.self && s.mounts.GetKind(paths.ResolveExisting(path)) == visibility.Hidden {
		return s.agent
	}
	return path
}
