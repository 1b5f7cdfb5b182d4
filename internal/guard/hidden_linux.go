package guard

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/base/nofollow"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/scan"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/srt/wrap"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// hiddenNames applies denyRead by name. A mask belongs to the inode that was
// there at the start, so it misses a file that the host creates or replaces later.
type hiddenNames struct {
	missing, visible    map[string]bool
	globs, visibleGlobs []rootedGlob
	created             map[paths.InodeID]bool // the matches that the sandbox has made, and so may read
	hasMasks            bool
}

type rootedGlob struct {
	base string
	scan.Glob
}

func newHiddenNames(rules policy.HiddenNames, table []wrap.Mount) hiddenNames {
	compile := func(globs []protected.Glob) (compiled []rootedGlob) {
		for _, g := range globs {
			compiled = append(compiled, rootedGlob{g.Base, scan.CompileGlob(g.Pattern)})
		}
		return compiled
	}
	return hiddenNames{
		missing: paths.MakeSet(rules.Missing), visible: paths.MakeSet(rules.Visible),
		globs: compile(rules.Globs), visibleGlobs: compile(rules.VisibleGlobs), created: map[paths.InodeID]bool{},
		hasMasks: slices.ContainsFunc(table, func(m wrap.Mount) bool { return m.Substitute == wrap.Mask || m.Hides() && m.Dest != wrap.SSHConfig }),
	}
}

func matchesAny(globs []rootedGlob, file string) bool {
	return slices.ContainsFunc(globs, func(g rootedGlob) bool {
		return file != g.base && paths.IsWithin(file, g.base) && g.Match(path.Split(paths.TrimDir(file, g.base)))
	})
}

// matchPath reports whether a rule matches file or an ancestor, and whether the match is hidden now. wasFound says that file
// existed a moment ago, in which case it is hidden even if it is missing now.
func (h *hiddenNames) matchPath(file string, wasFound bool) (matches, hides bool) {
	if len(h.missing)+len(h.globs) == 0 {
		return false, false
	}
	for p := file; p != "" && !h.visible[p] && !matchesAny(h.visibleGlobs, p); p = paths.GetParent(p) {
		if !h.missing[p] && !matchesAny(h.globs, p) {
			continue
		}
		matches = true
		if id, exists := paths.GetInodeID(p); (exists || wasFound) && !h.created[id] {
			return true, true
		}
	}
	return matches, false
}

// addCreated lets the sandbox read the file at source, if a rule matches target, the name that it gives it.
func (h *hiddenNames) addCreated(source, target string) {
	if !matchesAny(h.globs, target) {
		return
	}
	if id, exists := paths.GetInodeID(source); exists {
		h.created[id] = true
	}
}

// handleHiddenRead sets the result of a read of p that a name rule covers. The call cannot continue in the kernel, since the
// host could create the file before the kernel resolves the path.
func (c *call) handleHiddenRead(p *resolvedPath, flags int) {
	if !c.Hide || p == nil || c.reply != continueReply || c.isDeferred || flags&unix.O_ACCMODE != unix.O_RDONLY {
		return
	}
	mask, isTmpfsMask := c.View.FindMask(p.path)
	switch {
	case p.visibility == visibility.Replaced && flags&(unix.O_PATH|unix.O_TRUNC|unix.O_EXCL) == 0:
		_ = c.replyWithFile(flags, func() (int, error) { // it has answered
			return unix.Open(c.View.FindMount(p.path).Source, unix.O_RDONLY|unix.O_CLOEXEC|flags&unix.O_DIRECTORY, 0)
		})
	case p.visibility != visibility.Hidden && !p.matchesHidden, isTmpfsMask, mask != "" && p.hasType(unix.S_IFDIR):
	case p.visibility == visibility.Hidden && (mask == p.path || mask == "" && p.exists()):
		c.setResult(unix.EACCES)
	case p.visibility != visibility.Hidden && p.exists(): // the sandbox has made it
	case flags&unix.O_CREAT != 0:
		c.setResult(unix.EROFS)
	default:
		c.setResult(unix.ENOENT)
	}
}

// isMaskedInside reports whether the sandbox finds something else at p than the
// host does, as when the host has moved a hidden file and its mask has followed it.
func (c *call) isMaskedInside(p *resolvedPath) bool {
	if !c.hidden.hasMasks || !p.exists() || p.isHostBacked {
		return false
	}
	var inside unix.Stat_t
	dir, err := c.closeAfterAttempt(nofollow.Open(c.Root, path.Dir(p.path), unix.O_DIRECTORY))
	if err == nil {
		err = unix.Fstatat(dir, p.name, &inside, unix.AT_SYMLINK_NOFOLLOW)
	}
	return err != nil || !isSameFile(inside, p.stat)
}

// denyHiddenRead reports a read of a hidden file, unless there is no such file.
func (c *call) denyHiddenRead(p *resolvedPath) {
	// A tmpfs mask can be listed, and contains the entries that are meant to be visible.
	_, isTmpfsMask := c.View.FindMask(p.path)
	if (!isTmpfsMask || !p.exists()) && paths.Exists(p.path) {
		c.addDenial(p, settings.DeniedRead, c.getHiddenReason(p))
	}
}
