package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/reexec/launchid"
)

// A hostSnapshot is the state that a sandbox inherits from the host at its start, besides its Spec.
type hostSnapshot struct {
	process    string
	mountTable int // polls as ready once the host's mounts change
	paths      []string
	stamps     paths.Fingerprint
}

// takeHostSnapshot must be called just before the sandbox starts.
func (s *Sandbox) takeHostSnapshot() *hostSnapshot {
	l := s.spec.Filesystem.Literal
	snapshot := &hostSnapshot{process: readProcessState(), paths: slices.Concat(l.DenyRead, l.AllowRead, l.AllowWrite, s.spec.Unrestricted, s.spec.Devices)}
	for _, mask := range s.spec.HomeMasks {
		snapshot.paths = append(append(snapshot.paths, mask.Dir), mask.Visible...)
	}
	snapshot.stamps = paths.ComputeFingerprint(snapshot.paths)
	snapshot.mountTable, _ = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0) // on failure, isUnchanged reports false
	return snapshot
}

func (s *hostSnapshot) isUnchanged() bool {
	changes, err := unix.Poll([]unix.PollFd{{Fd: int32(s.mountTable), Events: unix.POLLPRI}}, 0)
	return s.mountTable >= 0 && changes == 0 && err == nil && s.process == readProcessState() && paths.ComputeFingerprint(s.paths).Identity == s.stamps.Identity
}

func (s *hostSnapshot) closeMountTable() {
	if s != nil {
		_ = unix.Close(s.mountTable)
	}
}

// inheritedFields lists the lines of /proc/self/status that a child takes over.
var inheritedFields = []string{"Umask:", "Uid:", "Gid:", "Groups:", "SigIgn:", "Cap", "NoNewPrivs:", "Seccomp", "Cpus_allowed:", "Mems_allowed:"}

// readProcessState returns, as text, the attributes that a child of this process would inherit.
func readProcessState() string {
	var state []byte
	status, _ := os.ReadFile("/proc/self/status") // an unreadable file compares equal to itself
	for line := range bytes.Lines(status) {
		if slices.ContainsFunc(inheritedFields, func(label string) bool { return bytes.HasPrefix(line, []byte(label)) }) {
			state = append(state, line...)
		}
	}
	for _, name := range []string{"limits", "cgroup", "oom_score_adj"} {
		text, _ := os.ReadFile("/proc/self/" + name)
		state = append(state, text...)
	}
	var root unix.Stat_t
	_ = unix.Stat("/", &root)
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, os.Getpid())
	return fmt.Sprint(string(state), priority, root.Dev, root.Ino, launchid.GetLoaderEnv())
}
