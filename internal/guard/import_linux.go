package guard

import (
	"cmp"
	"crypto/rand"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/nofollow"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/guard/journal"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
)

// TMPDIR and a grant are different mounts in the sandbox, so the kernel answers a rename between them with EXDEV. The guard
// cannot simply rename on the host: the command can change TMPDIR during the check, and a descriptor of a moved directory
// would stay writable. So it rebuilds the tree from hard links where no command can reach it, checks that, and renames it.

// importFromTemp handles the rename of from, which is in TMPDIR, to the granted path to. It leaves
// to the kernel, and so to EXDEV, all that is not plainly allowed, since programs then copy.
func (c *call) importFromTemp(from, to *resolvedPath, flags int) {
	rulesets, _ := c.getRulesets()
	if _, inGitDir := c.getGitEntry(to); inGitDir || rulesets != nil || flags&^unix.RENAME_NOREPLACE != 0 || !c.isOnSameDevice(from, to) ||
		c.View.ContainsMount(from.path) || !from.hasType(unix.S_IFDIR) && (from.hasTrailingSlash || to.hasTrailingSlash) {
		return
	}
	workDir := c.JournalDir + "/import-" + rand.Text()
	if unix.Mkdir(workDir, 0o700) != nil {
		return
	}
	defer rundir.RemoveAll(workDir) //nolint:errcheck // it goes with the sandbox's directory at the latest
	_ = unix.Chmod(workDir, 0o700)  // the umask may be a command's
	staged := &resolvedPath{path: workDir + "/staged"}
	sourceDir, err := c.closeAfterAttempt(nofollow.Open(c.hostRoot, path.Dir(from.path), unix.O_DIRECTORY))
	var names []string
	if err != nil || c.rebuildTree(sourceDir, from.name, staged.path, "", &names) != nil || unix.Lstat(staged.path, &staged.stat) != nil {
		return
	}
	defer c.Names.EndMove(false)
	if !c.authorizeChange(to, staged.getCreateOp()) || to.exists() && !c.authorizeChange(to, protected.Remove) || c.isMountPoint(to) {
		return
	}
	if reason, err := c.findMoveDenial(staged, to); reason != "" || err != nil || !c.authorizeRepositoryMarker(to, staged.getCreateOp(), staged.hasType(unix.S_IFREG)) {
		return
	}
	var steps []journal.Step
	for _, name := range names[1:] {
		steps = append(steps, journal.Step{Operation: journal.Replace, Path: to.path + name})
	}
	isRenamed := c.performChange(func() error {
		if err := c.recordSteps(steps, to); err != nil {
			return err
		}
		if err := unix.Renameat(sourceDir, from.name, unix.AT_FDCWD, workDir+"/source"); err != nil {
			return err
		}
		err := unix.Renameat2(unix.AT_FDCWD, staged.path, to.dir, to.name, uint(flags))
		if err != nil {
			_ = unix.Renameat(unix.AT_FDCWD, workDir+"/source", sourceDir, from.name) // the reverse has just succeeded
		}
		return err
	}, to)
	c.Names.EndMove(isRenamed)
	if isRenamed && to.exists() {
		c.Names.ForgetInode(to.stat)
	}
}

func (c *call) isInTemp(p *resolvedPath) bool {
	return c.TempDir != "" && p.path != c.TempDir && paths.IsWithin(p.path, c.TempDir)
}

func (c *call) isOnSameDevice(from, to *resolvedPath) bool {
	var dir unix.Stat_t
	return unix.Fstat(to.dir, &dir) == nil && dir.Dev == from.stat.Dev
}

// rebuildTree creates root+suffix from name in dir, with new directories and hard links, and appends each suffix to names.
func (c *call) rebuildTree(dir int, name, root, suffix string, names *[]string) error {
	var stat unix.Stat_t
	fd, err := unix.Openat(dir, name, pathOnly|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// The command can still write a file that it has open, so it must not be one that git acts on.
	if err := unix.Fstat(fd, &stat); err != nil || protected.IsDotGit(suffix) {
		return cmp.Or(err, error(unix.EXDEV))
	}
	target := root + suffix
	*names = append(*names, suffix)
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return unix.Linkat(unix.AT_FDCWD, getFDPath(fd), unix.AT_FDCWD, target, unix.AT_SYMLINK_FOLLOW)
	}
	entries, err := os.ReadDir(getFDPath(fd))
	err = cmp.Or(err, unix.Mkdir(target, 0o700), unix.Chmod(target, 0o700))
	c.Names.AddCreatedDirectory(target)
	for _, entry := range entries {
		if err == nil {
			err = c.rebuildTree(fd, entry.Name(), root, suffix+"/"+entry.Name(), names)
		}
	}
	return cmp.Or(err, unix.Chmod(target, stat.Mode&0o7777), unix.UtimesNano(target, []unix.Timespec{stat.Atim, stat.Mtim}))
}
