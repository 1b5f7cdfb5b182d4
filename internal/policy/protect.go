package policy

import (
	"cmp"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/protected"
)

func (c *compiler) getProject() protected.Project {
	return protected.Project{
		Dir: c.Dir, Homes: c.listHomes(c.Home), Grants: c.Writable, Checkout: c.Checkout,
		Depth: cmp.Or(c.config.Settings.MandatoryDenySearchDepth, 3), AllowGitConfig: c.given.AllowGitConfig,
	}
}

// protectByName leaves every write to the guard, except those to srtkit's own caches.
func (c *compiler) protectByName() {
	var globs []protected.Glob
	for _, g := range c.writeDenied.globs {
		globs = append(globs, protected.Glob{Base: g.base, Pattern: g.pattern})
	}
	for _, name := range c.target.SrtProtects {
		if !slices.Contains(protected.BySrt, name) {
			globs = append(globs, protected.Glob{Base: c.Dir, Pattern: "**/" + name})
		}
	}
	direct := slices.DeleteFunc(slices.Clone(c.config.Caches), func(cache string) bool {
		meets := func(path string) bool { return paths.Overlap(path, cache) }
		return !slices.Contains(c.Writable, cache) || slices.ContainsFunc(c.writeDenied.paths, meets) ||
			slices.ContainsFunc(globs, func(g protected.Glob) bool { return meets(g.Base) })
	})
	project := c.getProject()
	project.Grants = slices.DeleteFunc(slices.Clone(c.Writable), func(root string) bool { return slices.Contains(direct, root) })
	c.Protected = &protected.Rules{Project: project, Denials: protected.Denials{
		Paths: c.writeDenied.paths, Globs: globs, Hidden: slices.Concat(c.MissingHidden, c.HiddenLinks), Covered: c.out.DenyRead, HostFiles: c.target.HostFiles,
	}}
	// In srt a grant is visible inside a hidden directory, but does not unmask a hidden file.
	hiddenFiles := map[string]bool{}
	for _, root := range project.Grants {
		hiddenFiles[root] = !paths.IsDir(root) && slices.ContainsFunc(c.out.DenyRead, func(path string) bool { return paths.ResolveExisting(path) == root })
	}
	for _, root := range c.out.AllowWrite {
		if !hiddenFiles[root] && !slices.Contains(direct, root) && c.out.DenyRead != nil && root != "/" {
			c.out.AllowRead = append(c.out.AllowRead, root)
		}
	}
	c.out.AllowWrite, c.out.DenyWrite = direct, nil
	c.Filesystem.Default = ""
}
