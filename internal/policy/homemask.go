package policy

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy/visibility"
)

// listHomes returns the caller's home and others, outermost first. Another home
// changes what ~ means, but the caller's own secrets stay on disk.
func (c *compiler) listHomes(others ...string) []string {
	homes := append([]string{paths.ResolveExisting(host.Home())}, others...)
	slices.Sort(homes)
	return slices.DeleteFunc(slices.Compact(homes), func(home string) bool { return !filepath.IsAbs(home) })
}

// isPrivate reports whether programs keep their state under name, at the top of a home directory.
func isPrivate(name string) bool { return name[0] == '.' || name == "Library" || name == "snap" }

// isExplicitlyAllowed reports whether the settings ask for all of a directory.
func (c *compiler) isExplicitlyAllowed(dir string) bool {
	return slices.ContainsFunc(slices.Concat(c.out.AllowRead, c.grants.paths, c.Writable), func(path string) bool {
		return paths.IsWithin(dir, path)
	})
}

// isInHiddenHome reports whether the home mask could expose path only by a bind mount of path itself.
func (c *compiler) isInHiddenHome(path string) bool {
	return slices.ContainsFunc(c.listHomes(c.Home), func(home string) bool {
		if !paths.IsWithin(path, home) || c.isExplicitlyAllowed(home) {
			return false
		}
		first, _, _ := strings.Cut(paths.TrimDir(path, home), "/")
		above := filepath.Dir(path)
		return (isPrivate(first) || !paths.Exists(filepath.Join(home, first))) && (!paths.IsWithin(above, c.Dir) || paths.IsWithin(home, c.Dir))
	})
}

func (c *compiler) hideHomes(others ...string) {
	homes := c.listHomes(others...)
	stores := listStores(homes)
	for _, home := range homes {
		if home != "/" && paths.IsDir(home) && !c.isExplicitlyAllowed(home) {
			c.HomeMasks = append(c.HomeMasks, c.buildHomeMask(home, homes, stores))
		}
	}
	c.masks = visibility.NewView(nil, c.HomeMasks...)
	c.hideStores(stores)
}

// A maskBuilder collects the paths that one home mask exposes.
type maskBuilder struct {
	mask visibility.TmpfsMask
	*compiler
	resolver  paths.Resolver
	stores    []string
	untrusted []string // where a command or a clone could have created a symlink
}

func (c *compiler) buildHomeMask(home string, homes, stores []string) visibility.TmpfsMask {
	d := &maskBuilder{mask: visibility.TmpfsMask{Dir: home}, compiler: c, stores: stores}
	project := []string{c.Dir}
	if top := hostgit.FindTop(c.Dir); top != "" && !paths.IsWithin(home, top) {
		project = append(project, top)
		if repo, err := hostgit.Find(c.Dir); err == nil {
			project = append(project, repo.GitDir, repo.Common)
		}
	}
	project = slices.DeleteFunc(project, func(dir string) bool { return paths.IsWithin(home, dir) })
	d.untrusted = slices.Concat(project, c.Writable)

	entries, _ := c.disk.List(home)
	for _, entry := range entries {
		switch path := filepath.Join(home, entry.Name()); {
		case isPrivate(entry.Name()):
		case entry.Type() == fs.ModeSymlink: // its target is not exposed
			_, links := d.resolver.Resolve(path)
			d.mask.Links = append(d.mask.Links, links[:min(1, len(links))]...)
		default:
			d.mask.Visible = append(d.mask.Visible, path)
		}
	}
	for _, path := range slices.Concat(project, c.out.AllowRead, c.SocketPaths, homes) {
		d.exposePath(path)
	}
	for _, root := range c.Writable { // some are about to be created
		d.addVisible(root)
	}
	d.exposeToolchains()
	d.exposeGitConfig()
	return d.mask.WithVisible(nil)
}

func (d *maskBuilder) addVisible(path string) {
	if path != d.mask.Dir && paths.IsWithin(path, d.mask.Dir) {
		d.mask.Visible = append(d.mask.Visible, path)
	}
}

// exposePath exposes path, with the symlinks that it goes through, and returns it resolved. It
// returns "" if path is missing, or goes through an untrusted symlink.
func (d *maskBuilder) exposePath(path string) (resolved string) {
	resolved, links := d.resolver.Resolve(path)
	if !paths.Exists(resolved) || slices.ContainsFunc(links, func(l paths.Link) bool { return paths.IsWithinAny(l.Path, d.untrusted) }) {
		return ""
	}
	d.mask.Links = append(d.mask.Links, links...)
	d.addVisible(resolved)
	return resolved
}

// convertMasksToRules expresses the home masks as rules for Seatbelt. There allowRead
// overrides denyRead, so paths that the user has denied are omitted.
func (c *compiler) convertMasksToRules() {
	denied := slices.Clone(c.out.DenyRead)
	for _, v := range c.HomeMasks {
		c.out.DenyRead = append(c.out.DenyRead, v.Dir)
		shown := slices.Clone(v.Visible)
		for _, link := range v.Links {
			if target := paths.ResolveExisting(link.Path); !c.masks.IsMasked(target) && !paths.ContainsAny(target, denied) {
				shown = append(shown, link.Path)
			}
		}
		for _, path := range shown {
			if !paths.IsWithinAny(path, denied) {
				c.out.AllowRead = append(c.out.AllowRead, path)
			}
		}
	}
}
