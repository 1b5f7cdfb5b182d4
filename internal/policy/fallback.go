package policy

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/scan"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
)

// This file compiles the rules for ModeMounts and ModeCLI, in which no guard authorizes
// writes. Package mount has the placeholders that those modes need, in fallback_linux.go.

// compileAsCLI adds to the user's rules only the protection of the real home directory and the host's files.
func (c *compiler) compileAsCLI() {
	c.grantAsCLI()
	c.hideMatches()
	c.hideHomes()
	c.redactGitConfigs(c.listHomes(), nil)
	c.protectHostFiles()
	if c.OS == "darwin" {
		c.Filesystem.DenyWrite = c.writeDenied.listPatterns()
	}
}

// grantAsCLI creates no directory, and includes those that srt always makes writable.
func (c *compiler) grantAsCLI() {
	for _, root := range append(c.grants.paths, "/tmp/claude", c.Home+"/.npm/_logs", c.Home+"/.claude/debug") {
		if c.OS == "darwin" || hasNoSymlinks(root) && placeholder.IsOccupied(root) {
			c.addWriteRoot(root)
		} else if slices.Contains(c.grants.paths, root) {
			c.MissingGrants = append(c.MissingGrants, root)
		}
	}
	if c.OS == "darwin" {
		c.Filesystem.AllowWrite = c.grants.listPatterns()
	}
}

func (c *compiler) overlapsGrant(path string) bool {
	return slices.ContainsFunc(c.Writable, func(dir string) bool { return paths.Overlap(path, dir) })
}

// protectHostFiles denies writes to what the host runs or trusts.
func (c *compiler) protectHostFiles() {
	if len(c.Writable) == 0 {
		return
	}
	for _, path := range c.target.HostFiles {
		resolved, links := paths.Resolve(path)
		if !c.overlapsGrant(resolved) {
			continue
		}
		if !paths.Exists(filepath.Dir(resolved)) {
			// Otherwise a placeholder could take all of ~/.config or ~/.cache.
			c.MissingDirs = append(c.MissingDirs, filepath.Dir(resolved))
		}
		c.out.DenyWrite = append(c.out.DenyWrite, resolved)
		for _, link := range links {
			if dir := filepath.Dir(link.Path); filepath.Base(dir) == "bin" {
				c.out.DenyWrite = append(c.out.DenyWrite, dir) // a mount cannot cover a link, only its directory
			}
		}
	}
}

// protectByMounts turns names and globs into the paths that they cover now.
func (c *compiler) protectByMounts() {
	if len(c.Writable) == 0 {
		return
	}
	for _, path := range c.getProject().ListMountPaths(c.disk) {
		if resolved, _ := paths.Resolve(path); c.overlapsGrant(resolved) && (c.given.Default != "allow" || placeholder.IsOccupied(path)) {
			c.out.DenyWrite = append(c.out.DenyWrite, path)
		}
	}
	if c.OS == "darwin" {
		c.Filesystem.DenyWrite = c.writeDenied.listPatterns()
		return
	}
	found := searchGlobs(c.narrowDenyWriteGlobs(), c.disk.Find)
	c.out.DenyWrite = append(c.out.DenyWrite, found.Matches...)
	// A directory that cannot be listed may hide a match.
	for _, dir := range found.Unlisted {
		if paths.IsWithinAny(dir, c.Writable) {
			c.out.DenyWrite = append(c.out.DenyWrite, dir)
		}
	}
}

// narrowDenyWriteGlobs restricts the denyWrite globs to the grants, which avoids a walk of / or ~.
func (c *compiler) narrowDenyWriteGlobs() (narrowed []glob) {
	for _, g := range c.writeDenied.globs {
		g.base = paths.ResolveExisting(g.base)
		anywhere := strings.HasPrefix(g.pattern, "**/") && strings.Count(g.pattern, "/") == 1
		if !anywhere || paths.IsWithinAny(g.base, c.Writable) {
			if c.overlapsGrant(g.base) {
				narrowed = append(narrowed, g)
			}
			continue
		}
		for _, root := range c.Writable {
			if !paths.IsWithin(root, g.base) {
				continue
			}
			narrowed = append(narrowed, glob{base: root, pattern: g.pattern})
			if scan.CompileGlob(g.pattern).Covers(paths.TrimDir(root, g.base)) {
				c.out.DenyWrite = append(c.out.DenyWrite, root)
			}
		}
	}
	return narrowed
}
