package branch

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	names "github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/policy/scan"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
)

// protected is what a merge must not change. A command that cannot write a file
// can still make a commit that does.
type protected struct {
	paths []string // in lower case, since the file system may ignore it
	globs []scan.Glob
}

func (p *protected) add(path string, mayBeGlob bool) {
	path = strings.TrimSuffix(path, "/**")
	for _, spelling := range []string{path, paths.ResolveExisting(path)} {
		spelling = strings.ToLower(spelling)
		p.paths = append(p.paths, spelling)
		if mayBeGlob && settingsfile.IsGlob(spelling) {
			p.globs = append(p.globs, scan.CompileGlob(spelling))
		}
	}
}

// listHostPrograms returns the files of a working tree that git's configuration or the user's dotfiles lead to.
func listHostPrograms(top string) []string {
	return names.Project{Dir: top, Homes: []string{paths.ResolveExisting(host.Home())}, Grants: []string{top}}.ListIndirectPaths()
}

// matchesFile reports whether a change to file, which is relative to top, would reach
// something protected. A file in the place of a directory above one may be a link.
func (p *protected) matchesFile(top, file string) bool {
	if names.IsProtectedInTree(file) {
		return true
	}
	path := strings.ToLower(filepath.Join(top, file))
	if slices.ContainsFunc(p.paths, func(kept string) bool { return paths.Overlap(path, kept) }) {
		return true
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if slices.ContainsFunc(p.globs, func(g scan.Glob) bool { return g.Match(filepath.Split(path)) }) {
			return true
		}
	}
	return false
}
