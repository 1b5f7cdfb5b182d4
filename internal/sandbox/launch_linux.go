package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/network/relay"
	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/reexec/mounter"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// hasNetworkNamespace says that a sandbox has a network of its own.
const hasNetworkNamespace = true

// maxBwrapArgs is bubblewrap's own limit.
const maxBwrapArgs = 9000

func (f *Factory) listHostTools() []string {
	return []string{host.FindTool("bwrap"), host.FindTool("rg")}
}

func (s *Sandbox) listRoutes() []relay.Route { return relay.ListRoutes(s.spec.RelayedDomains) }

func getRootAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

// A firstProcess is PID 1 of the sandbox, as a pidfd. The kernel reports its
// end only once every process in the sandbox has ended.
type firstProcess struct{ pidfd *os.File }

func (f firstProcess) closePidfd() { _ = f.pidfd.Close() }

// rootCapabilities are what root's command keeps without srt's helper, which
// gives it all of them. They count only for root's own files and processes.
var rootCapabilities = []string{"CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_CHOWN", "CAP_KILL", "CAP_SETUID", "CAP_SETGID", "CAP_SYS_CHROOT", "CAP_NET_BIND_SERVICE"}

// buildBwrapArgs has bubblewrap run the mounter, which runs srt's helper, which runs the agent.
func (s *Sandbox) buildBwrapArgs(bwrap string) []string {
	// bwrap's own PID 1 would outlive it, for the host's init to reap. And srt
	// leaves System V IPC shared with the host and every other sandbox.
	args := slices.Concat([]string{bwrap, "--as-pid-1", "--unshare-ipc", "--info-fd", "4", "--chdir", "/"}, s.wrap.Flags)
	capabilities := mounter.Capabilities
	if s.filterOptions.Helper {
		args = append(args, "--cap-drop", "ALL") // srt adds one that only its helper needs
		if os.Geteuid() == 0 {
			capabilities = slices.Concat(capabilities, rootCapabilities)
		}
	}
	for _, capability := range capabilities {
		args = append(args, "--cap-add", capability)
	}
	for _, m := range s.mounts.ForBwrap {
		args = append(args, m.Args()...)
	}
	args = append(args, "--", s.agent)
	if s.helper != "" {
		args = append(args, s.helper)
	}
	return append(args, s.agent, "srtkit-agent")
}

func (s *Sandbox) launchRoot(ctx context.Context, control *os.File) (*rootProcess, error) {
	bwrap := host.FindTool(s.wrap.Program)
	if bwrap == "" {
		return nil, host.NewBlockedError(settings.DependenciesMissing, s.wrap.Program, -1, "bubblewrap is not on PATH")
	}
	args := s.buildBwrapArgs(bwrap)
	if len(args) >= maxBwrapArgs {
		return nil, worker.ErrTooManyMounts
	}
	var plan []mounter.Step
	for _, name := range mounter.Namespaces {
		step := mounter.Step{Action: mounter.CheckNamespace, Path: "/proc/self/ns/" + name}
		var err error
		step.Target, err = os.Readlink(step.Path)
		if err != nil {
			return nil, host.WrapAsBlocked(settings.ProcMasked, "readlink "+step.Path, err)
		}
		plan = append(plan, step)
	}
	steps, err := makeMemfd(mounter.Encode(append(plan, s.mounts.ForMounter...)))
	if err != nil {
		return nil, err
	}
	defer steps.Close()
	info, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer info.Close()
	env := append(slices.Clone(s.wrap.HelperEnv), launchid.RoleVar+"="+mounter.Role)
	r, err := s.startRoot(args, env, control, w, s.mounts.GetLockFile(), steps)
	_ = w.Close()
	if err != nil {
		return nil, err
	}
	var child struct {
		PID int `json:"child-pid"`
	}
	_ = info.SetReadDeadline(time.Now().Add(agentTimeout)) // a pipe takes one
	defer context.AfterFunc(ctx, func() { _ = info.SetReadDeadline(time.Now()) })()
	if err := json.NewDecoder(info).Decode(&child); errors.Is(err, os.ErrDeadlineExceeded) {
		_ = r.process.Kill()
		return r, cmp.Or(ctx.Err(), error(&launchError{s.formatCommandLine(), 1, "bubblewrap did not start its child within " + agentTimeout.String()}))
	} else if err != nil {
		return r, nil // bwrap failed early; its stderr has the cause
	}
	switch fd, err := unix.PidfdOpen(child.PID, 0); err {
	case nil:
		r.first.pidfd = os.NewFile(uintptr(fd), "pidfd")
	case unix.ENOSYS:
		return r, host.NewBlockedError(settings.UnsupportedOS, "pidfd_open", -1, "Linux 5.3 or later is needed")
	case unix.ESRCH: // likewise
	default:
		return r, os.NewSyscallError("pidfd_open", err)
	}
	return r, nil
}

func makeMemfd(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("srtkit", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "memory")
	if _, err := file.WriteAt(data, 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// killProcesses returns once no process of the sandbox is left.
func (s *Sandbox) killProcesses() {
	r := s.root
	if r.first.pidfd == nil {
		select { // wait for bwrap to print the cause
		case <-r.exited:
		case <-time.After(time.Second):
			_ = r.process.Kill()
		}
		<-r.exited
		return
	}
	// Killing bwrap instead would leave this one a zombie.
	fd := int(r.first.pidfd.Fd())
	_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
	<-r.exited
	for err := error(unix.EINTR); err == unix.EINTR; {
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
	}
}

// findAgentExecutable returns a file with this process's own code, which its path may
// no longer have.
func (s *Sandbox) findAgentExecutable() (string, error) {
	running, err := os.Stat(launchid.GetExecutable())
	if err != nil {
		return "", err
	}
	path, _ := os.Executable()
	if there, err := os.Stat(path); err == nil && os.SameFile(running, there) {
		return path, nil
	}
	kept := filepath.Join(s.worker.RunDir.Path, "agent")
	if paths.Exists(kept) {
		return kept, nil
	}
	partial := filepath.Join(s.stateDir, "agent")
	// A child forked meanwhile would hold the copy open, and make it busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := copyFile(partial, launchid.GetExecutable(), 0o500); err != nil {
		return "", err
	}
	if err := os.Link(partial, kept); err != nil && !os.IsExist(err) {
		return "", err
	}
	return kept, nil
}

func copyFile(to, from string, mode os.FileMode) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if _, err := io.Copy(dst, src); err != nil {
		_ = dst.Close()
		return err
	}
	return dst.Close()
}
