package guard

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// threadCredentials limits the guard's thread to the permissions of the command.
//
// The thread has no capabilities. Root's command has them all, but in a user
// namespace that knows no other user, so they count for root's own files alone.
type threadCredentials struct {
	uid, gid int
	umask    int
	changed  *Credentials // nil if they are those of this process
	sets     [2]unix.CapUserData
}

const ownerCapabilities = 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER

// Credentials are the caller's IDs. Root may have changed them since it started the guard's process.
type Credentials struct {
	GID    int
	Groups []int
}

// GetCredentials returns those of this process.
func GetCredentials() Credentials {
	groups, _ := unix.Getgroups() // it fails only for a buffer that is too small
	return Credentials{os.Getegid(), groups}
}

func (r *threadCredentials) initThread(caller Credentials) error {
	r.uid, r.gid, r.umask = os.Geteuid(), caller.GID, -1
	if own := GetCredentials(); own.GID != caller.GID || !slices.Equal(own.Groups, caller.Groups) {
		r.changed = &caller
	}
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &r.sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	r.sets[0].Effective = 0
	return r.applyToThread()
}

// applyToThread applies r to the calling thread, and unshares its umask and working directory.
func (r *threadCredentials) applyToThread() error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if r.umask >= 0 {
		unix.Umask(r.umask)
	}
	if r.changed != nil { // unlike package syscall's, these calls change only one thread
		if err := errors.Join(unix.Setgroups(r.changed.Groups), unix.Setfsgid(r.changed.GID)); err != nil {
			return os.NewSyscallError("setgroups", err)
		}
	}
	return r.setCapabilities(r.sets[0].Effective)
}

func (r *threadCredentials) hasCapabilities() bool { return r.sets[0].Effective != 0 }

func (r *threadCredentials) setCapabilities(capabilities uint32) error {
	r.sets[0].Effective = capabilities & r.sets[0].Permitted
	r.sets[1].Effective = 0
	return os.NewSyscallError("capset", unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &r.sets[0]))
}

func (r *threadCredentials) runWithCapabilities(f func()) {
	_ = r.setCapabilities(ownerCapabilities) // then f fails as before
	f()
	if err := r.setCapabilities(0); err != nil {
		panic(err) // dropping capabilities cannot fail
	}
}

// needsCapabilities reports whether the attempt of c failed with EACCES or EPERM on root-owned paths, where root's command has
// capabilities.
func (r *threadCredentials) needsCapabilities(c *call) (would bool) {
	// A successful attempt must not be repeated, even if it could not inspect some path.
	succeeded := c.reply != continueReply && c.reply.errno == 0
	lacked := c.reply == newReply(unix.EACCES) || c.reply == newReply(unix.EPERM) ||
		slices.ContainsFunc(c.resolvedPaths, func(p *resolvedPath) bool { return p.err == unix.EACCES })
	if r.uid != 0 || succeeded || !lacked || c.isDeferred || len(c.resolvedPaths) == 0 {
		return false
	}
	r.runWithCapabilities(func() {
		would = !slices.ContainsFunc(c.resolvedPaths, func(p *resolvedPath) bool { return !r.ownsPath(p.path, c.targetsInode) })
	})
	return would
}

// ownsPath reports whether path, and each directory above it whose mode matters, is root's own.
func (r *threadCredentials) ownsPath(path string, onInode bool) bool {
	for p := path; p != ""; p = paths.GetParent(p) {
		var stat unix.Stat_t
		err := unix.Lstat(p, &stat)
		if err != nil && err != unix.ENAMETOOLONG || err == nil && r.ownsFile(stat) {
			continue
		}
		if err != nil || p == path || p == paths.GetParent(path) && !onInode || stat.Mode&unix.S_IXOTH == 0 {
			return false
		}
	}
	return true
}

func (r *threadCredentials) ownsFile(stat unix.Stat_t) bool {
	return int(stat.Uid) == r.uid && int(stat.Gid) == r.gid
}
