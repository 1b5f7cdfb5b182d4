package policy

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
)

// A MissingGrant says how an allowWrite path that does not exist is handled.
type MissingGrant int

// The kinds of MissingGrant.
const (
	CreateAsDir  MissingGrant = iota
	MayBeFile                 // such as out.txt: not created, since its type is unknown
	OtherMachine              // such as /Users/x or /home/other/x: it is skipped
)

// ClassifyMissing says how an allowWrite entry is handled if path does not exist.
func ClassifyMissing(entry, path string) MissingGrant {
	nearest := path
	for !paths.Exists(nearest) {
		nearest = filepath.Dir(nearest)
	}
	switch {
	case slices.Contains([]string{"/", "/home", "/Users"}, nearest):
		return OtherMachine
	case !strings.HasSuffix(strings.TrimSuffix(entry, "**"), "/") && strings.Contains(filepath.Base(path)[1:], "."):
		return MayBeFile
	}
	return CreateAsDir
}

func (c *compiler) classifyMissingGrant(root string) MissingGrant {
	if c.OS != "darwin" && paths.IsWithin(root, filepath.Join(c.Home, "Library")) && !paths.Exists(filepath.Join(c.Home, "Library")) {
		return OtherMachine
	}
	for _, entry := range c.given.AllowWrite {
		if paths.Expand(strings.TrimSuffix(entry, "/**"), c.Dir, c.Home) == root && ClassifyMissing(entry, root) == CreateAsDir {
			return CreateAsDir
		}
	}
	return ClassifyMissing("", root)
}

func (c *compiler) addWriteRoot(root string) {
	c.Writable = append(c.Writable, paths.ResolveExisting(root))
	c.out.AllowWrite = append(c.out.AllowWrite, root)
}

// hasNoSymlinks reports whether path has no symlinks, other than macOS's for /tmp and /var.
func hasNoSymlinks(path string) bool {
	resolved, _ := paths.Resolve(path)
	return resolved == path || resolved == "/private"+path
}

// checkGrant returns an error for a root that the sandbox replaces with a filesystem of its own.
func (c *compiler) checkGrant(root string) error {
	ownNodes := []string{"null", "zero", "full", "random", "urandom", "tty", "stdin", "stdout", "stderr", "fd", "pts", "ptmx", "shm"}
	switch {
	case c.OS == "darwin" || !paths.IsWithin(root, "/dev") || root == "/dev" || slices.Contains(ownNodes, paths.TrimDir(root, "/dev")):
		return nil
	case paths.IsWithin(root, "/dev/shm"):
		return fmt.Errorf("allowWrite names %s, but a sandbox has its own /dev/shm, so nothing would reach the host; use a directory elsewhere", root)
	case !paths.Exists(root) || slices.Contains(c.config.AllowDevices, root):
		return nil
	}
	return fmt.Errorf("allowWrite names %s, but a sandbox has its own /dev; use -allow-device, or Config.AllowDevices", root)
}

// checkGrantGlobs returns an error for an allowWrite glob, which srt ignores on Linux, unless another grant makes it redundant.
func (c *compiler) checkGrantGlobs() error {
	for _, g := range c.grants.globs {
		if c.OS != "darwin" && !g.alsoLiteral && !paths.IsWithinAny(paths.ResolveExisting(g.base), c.Writable) {
			return fmt.Errorf("allowWrite has the glob %q, which grants nothing on Linux; name the files, or the directory %s", g.entry, g.base)
		}
	}
	return nil
}

// applyLazyGrants grants each of LazyGrants. The guard lets a command create a missing one, where a mount needs it to exist.
func (c *compiler) applyLazyGrants() {
	for _, root := range c.config.LazyGrants {
		switch {
		case !hasNoSymlinks(root) || paths.IsWithinAny(root, c.Writable):
			continue
		case c.Mode != ModeGuard || c.isInHiddenHome(root):
			c.MissingDirs = append(c.MissingDirs, root)
		default:
			for !paths.Exists(filepath.Dir(root)) {
				root = filepath.Dir(root)
			}
		}
		c.addWriteRoot(root)
	}
}

// allowDevices sets Devices, or returns an error for a path that is not a usable device.
func (c *compiler) allowDevices() error {
	for _, path := range c.config.AllowDevices {
		info, err := os.Stat(path)
		switch {
		case c.OS != "linux":
			err = fmt.Errorf("only Linux has this grant; use allowWrite: %w", errors.ErrUnsupported)
		case err != nil:
		case info.Mode()&os.ModeDevice == 0 || !paths.IsWithin(filepath.Clean(path), "/dev"):
			err = errors.New("the path is not a device under /dev")
		}
		if err != nil {
			return fmt.Errorf("allow device %s: %w", path, err)
		}
		c.Devices = append(c.Devices, filepath.Clean(path))
	}
	return nil
}

func (c *compiler) applyGrants() error {
	var linked []string
	for _, root := range slices.Compact(slices.Sorted(slices.Values(c.grants.paths))) { // parents first
		if err := c.checkGrant(root); err != nil {
			return err
		}
		switch {
		case c.OS != "darwin" && paths.IsWithin(root, "/dev") && root != "/dev": // the sandbox's own is writable
		case !hasNoSymlinks(root):
			linked = append(linked, root)
		case placeholder.IsOccupied(root) || c.Mode == ModeGuard && paths.IsWithinAny(root, c.Writable):
			c.addWriteRoot(root)
		case paths.IsWithinAny(root, c.Writable):
		default:
			if err := c.grantMissing(root); err != nil {
				return err
			}
		}
	}
	for _, root := range linked {
		// A sandboxed command, or a cloned repository, could have planted the link.
		if resolved, _ := paths.Resolve(root); paths.Exists(root) && !paths.IsWithinAny(resolved, c.Writable) {
			return fmt.Errorf("allowWrite names %s, which leads through a symbolic link, so srt would grant nothing; name %s itself", root, resolved)
		}
	}
	if c.OS == "darwin" {
		c.Filesystem.AllowWrite = c.grants.listPatterns()
	}
	c.applyLazyGrants()
	return c.checkGrantGlobs()
}

func (c *compiler) grantMissing(root string) error {
	switch kind := c.classifyMissingGrant(root); {
	case kind == OtherMachine || placeholder.Is(root):
		c.MissingGrants = append(c.MissingGrants, root)
	case kind == CreateAsDir || slices.Contains(c.config.Caches, root):
		c.MissingDirs = append(c.MissingDirs, root)
		c.addWriteRoot(root)
	case c.OS == "darwin" || c.Mode == ModeGuard && !c.isInHiddenHome(root):
		c.addWriteRoot(root)
	default: // a mount needs something to bind
		return fmt.Errorf("allowWrite names %s, which does not exist, so nothing could be written there; create it first, or allow the directory that holds it", root)
	}
	return nil
}

// allowSockets rejects a path that goes through a symlink in a grant, which a command could have created.
func (c *compiler) allowSockets() error {
	listed := c.config.Settings.Network.AllowUnixSockets
	c.TmpSockets = c.config.TmpSockets || len(listed) > 0
	for _, entry := range listed {
		resolved, links := paths.Resolve(paths.ExpandUncleaned(entry, c.Dir, c.Home))
		if slices.ContainsFunc(links, func(l paths.Link) bool {
			return paths.IsWithinAny(l.Path, c.Writable) || paths.IsWithin(l.Path, c.Dir) && c.Dir != "/"
		}) {
			return fmt.Errorf("allowUnixSockets names %s, which leads through a symbolic link that a command could have made; name %s itself", entry, resolved)
		}
		c.SocketPaths = append(c.SocketPaths, resolved)
	}
	return nil
}
