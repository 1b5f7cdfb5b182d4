package policy

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/scan"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
)

// entries is one list of a policy, made absolute.
type entries struct {
	paths []string
	globs []glob
}

// A glob is one interpretation of an entry: a real directory, and a pattern under it.
type glob struct {
	entry, base, pattern string
	alsoLiteral          bool // the entry is also the path of an existing file
}

type effect bool

const allows, denies effect = true, false

// resolveEntries makes the entries absolute. One with brackets or stars in
// names that exist is both a path and a glob, as in srt.
func (c *compiler) resolveEntries(patterns, literal []string, e effect) (list entries) {
	for _, entry := range literal {
		list.paths = append(list.paths, c.resolvePathEntry(entry, e)...)
	}
	for _, entry := range patterns {
		name := strings.TrimSuffix(entry, "/**")
		if name == "" {
			name = "/"
		}
		globs, isPath := c.parseGlobEntry(entry, name, e)
		list.globs = append(list.globs, globs...)
		if isPath {
			list.paths = append(list.paths, c.resolvePathEntry(name, e)...)
		}
	}
	return list
}

// resolvePathEntry returns the paths that entry names. After a symlink, ".." resolves differently lexically and on disk.
// A deny rule covers both. An allow rule keeps its spelling, so that the symlink in it is detected.
func (c *compiler) resolvePathEntry(entry string, e effect) []string {
	asText := paths.Expand(entry, c.Dir, c.Home)
	if !strings.Contains(entry, "..") {
		return []string{asText}
	}
	uncleaned := paths.ExpandUncleaned(entry, c.Dir, c.Home)
	onDisk, _ := paths.Resolve(uncleaned)
	switch meant, _ := paths.Resolve(asText); {
	case onDisk == meant:
		return []string{asText}
	case e == denies:
		return []string{asText, onDisk}
	case filepath.IsAbs(entry) || entry[0] == '~':
		return []string{uncleaned}
	}
	return []string{asText} // srt cleans a relative entry as text
}

// parseGlobEntry returns the globs of entry, and whether it is also a path. The
// working and home directories are never part of a pattern.
func (c *compiler) parseGlobEntry(entry, name string, e effect) (globs []glob, isPath bool) {
	if !settingsfile.IsGlob(name) {
		return nil, true
	}
	names := strings.Split(strings.TrimRight(name, "/"), "/")
	for i, part := range names {
		if !settingsfile.IsGlob(part) {
			continue
		}
		above := strings.Join(names[:i], "/")
		if i > 0 {
			above += "/"
		}
		bases := c.resolvePathEntry(above, e)
		if e == denies || !slices.Contains(names[i:], "..") {
			for _, base := range bases {
				globs = append(globs, glob{entry: entry, base: base, pattern: filepath.Clean(strings.Join(names[i:], "/"))})
			}
		}
		if !paths.Exists(filepath.Join(bases[0], part)) {
			return globs, false
		}
	}
	for i := range globs {
		globs[i].alsoLiteral = true
	}
	return globs, true
}

// listPatterns returns the entries that are globs, for Seatbelt to match.
func (list entries) listPatterns() (patterns []string) {
	for _, g := range list.globs {
		patterns = append(patterns, g.entry)
	}
	return slices.Compact(patterns)
}

// addDescendantGlobs adds, for each entry that ends in /**, the pattern for what lies under its matches.
func addDescendantGlobs(globs []glob) []glob {
	globs = slices.Clone(globs)
	for _, g := range globs {
		if strings.HasSuffix(g.entry, "/**") {
			g.pattern += "/**"
			globs = append(globs, g)
		}
	}
	return globs
}

// searchGlobs walks each base once, for all of its globs.
func searchGlobs(globs []glob, find func(string, []scan.Glob) scan.Found) (all scan.Found) {
	byBase := map[string][]scan.Glob{}
	for _, g := range globs {
		byBase[g.base] = append(byBase[g.base], scan.CompileGlob(g.pattern))
	}
	for _, base := range slices.Sorted(maps.Keys(byBase)) {
		found := find(base, byBase[base])
		all.Matches = append(all.Matches, found.Matches...)
		all.Links = append(all.Links, found.Links...)
		all.Unlisted = append(all.Unlisted, found.Unlisted...)
	}
	return all
}
