package policy

import (
	"fmt"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
)

// checkRootGlobs rejects a denyRead glob that srt would accept and then ignore.
func (c *compiler) checkRootGlobs() error {
	for _, g := range c.hidden.globs {
		if g.base == "/" && !g.alsoLiteral && c.OS != "darwin" {
			return fmt.Errorf("denyRead: %q has no directory to start from, so srt would ignore it on Linux; start it with one, as in \"~/%s\"", g.entry, g.pattern)
		}
	}
	return nil
}

// hideMatches expands the denyRead and allowRead globs. srt would do so in the worker,
// where a large tree or a slow pattern blocks every other sandbox.
func (c *compiler) hideMatches() {
	if c.OS == "darwin" { // Seatbelt matches patterns itself
		c.Filesystem.AllowRead = c.readable.listPatterns()
		c.Filesystem.DenyRead = c.hidden.listPatterns()
		return
	}
	searchable := func(globs []glob) []glob {
		return slices.DeleteFunc(slices.Clone(globs), func(g glob) bool { return g.base == "/" })
	}
	c.out.AllowRead = append(c.out.AllowRead, searchGlobs(searchable(c.readable.globs), c.disk.Find).Matches...)
	found := searchGlobs(addDescendantGlobs(searchable(c.hidden.globs)), c.disk.FindThroughLinks)

	// A directory that cannot be listed may hold a match anywhere.
	if found.Unlisted != nil {
		unlisted := func(path string) bool { return paths.IsWithinAny(path, found.Unlisted) }
		c.out.AllowRead = slices.DeleteFunc(c.out.AllowRead, unlisted)
		c.out.AllowWrite = slices.DeleteFunc(c.out.AllowWrite, unlisted)
		c.Writable = slices.DeleteFunc(c.Writable, unlisted)
	}
	matched := paths.MakeSet(slices.Concat(found.Matches, found.Unlisted))
	for _, link := range found.Links {
		delete(matched, link)
		c.out.DenyRead = append(c.out.DenyRead, link) // srt hides the symlink's target
	}
	shown := map[string]bool{}
	for _, path := range slices.Concat(c.out.AllowRead, c.Writable) {
		shown[path] = true
		shown[paths.ResolveExisting(path)] = true
	}
	c.out.DenyRead = append(c.out.DenyRead, visibility.KeepOutermost(matched, shown)...)
}

// trackHiddenPaths records the denyRead paths that a mount alone does not keep hidden: symlinks, and missing paths.
func (c *compiler) trackHiddenPaths() {
	var r paths.Resolver
	for _, path := range c.hidden.paths {
		resolved, links := r.Resolve(path)
		for _, link := range links {
			c.HiddenLinks = append(c.HiddenLinks, link.Path)
		}
		switch {
		case placeholder.IsOccupied(resolved):
		case c.Mode != ModeGuard && paths.IsWithinAny(resolved, c.Writable):
			c.out.DenyWrite = append(c.out.DenyWrite, path) // a placeholder is created for it
		default:
			c.MissingHidden = append(c.MissingHidden, resolved)
		}
	}
}

// listRequiredMasks lists the credential files that srt would leave readable if it could not mask them.
func (c *compiler) listRequiredMasks() {
	for _, file := range c.config.Settings.Credentials.Files {
		path := paths.ResolveExisting(paths.Expand(file.Path, c.Dir, c.Home))
		if file.Mode == "mask" && file.OnExtractNoMatch != "warn" && placeholder.IsOccupied(path) {
			c.RequiredMasks = append(c.RequiredMasks, path)
		}
	}
}

// HiddenNames is the part of denyRead that the guard checks at each open, so that
// it holds for files which the host creates or replaces later. Its paths have no links.
type HiddenNames struct {
	Checked bool // some rule hides a name in a visible directory

	Missing      []string // hidden paths at which nothing is masked
	Globs        []protected.Glob
	Visible      []string // the exceptions to those
	VisibleGlobs []protected.Glob
}

func (c *compiler) hideByName() {
	homes := c.listHomes(c.Home)
	isInVisibleDirectory := func(path string) bool { return !c.masks.IsMasked(path) && !paths.ContainsAny(path, homes) }
	resolve := func(globs []glob) (resolved []protected.Glob) {
		for _, g := range globs {
			resolved = append(resolved, protected.Glob{Base: paths.ResolveExisting(g.base), Pattern: g.pattern})
		}
		return resolved
	}
	h := HiddenNames{Missing: c.MissingHidden, Globs: resolve(addDescendantGlobs(c.hidden.globs)), VisibleGlobs: resolve(c.readable.globs)}
	h.Checked = h.Globs != nil || c.RequiredMasks != nil || slices.ContainsFunc(c.Redacted, func(r RedactedFile) bool { return r.Replaceable }) ||
		slices.ContainsFunc(c.out.DenyRead, func(path string) bool { return isInVisibleDirectory(paths.ResolveExisting(path)) }) ||
		slices.ContainsFunc(c.MissingHidden, isInVisibleDirectory)
	if !h.Checked {
		return
	}
	for _, path := range slices.Concat(c.out.AllowRead, c.Writable) {
		if !slices.Contains(c.MissingHidden, path) {
			h.Visible = append(h.Visible, paths.ResolveExisting(path))
		}
	}
	c.Hidden = h
}
