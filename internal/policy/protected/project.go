package protected

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/policy/scan"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
)

// A Project is where a sandbox may write. Its paths have no links.
type Project struct {
	Dir            string
	Homes          []string
	Grants         []string
	Checkout       string // a grant in which the host never runs anything, or ""
	Depth          int    // how many levels of each grant the names apply to
	AllowGitConfig bool
}

// listSearchRoots returns the directories from which Depth is counted.
func (p Project) listSearchRoots() []string {
	anchors := slices.Concat([]string{p.Dir}, p.Grants)
	if top := hostgit.FindTop(p.Dir); top != "" {
		anchors = append(anchors, top)
	}
	slices.Sort(anchors)
	return slices.Compact(anchors)
}

// isExplicitlyGranted reports whether a grant names path or a descendant, which disables the protections that srtkit adds.
func (p Project) isExplicitlyGranted(path string) bool {
	return paths.ContainsAny(path, p.Grants) || paths.IsWithin(path, p.Checkout)
}

func (p Project) newConfigReader() hostgit.ConfigReader {
	return hostgit.ConfigReader{Home: p.Homes[0], Untrusted: p.Grants}
}

// ListMountPaths returns what mounts must cover, beyond what srt does. They cannot tell
// a harmless write to a repository from another, so they cover all of it.
func (p Project) ListMountPaths(disk *scan.Disk) (covered []string) {
	var globs []scan.Glob
	for level := range p.Depth {
		for _, name := range append([]string{".git", WorkspaceFiles}, allNames...) {
			globs = append(globs, scan.CompileGlob(strings.Repeat("*/", level)+name))
		}
	}
	inPackage := regexp.MustCompile(`(^|/)node_modules/.*/`)
	for _, anchor := range p.listSearchRoots() {
		names := append([]string{".git"}, allNames...)
		if anchor != p.Dir { // placeholders are created only in the working directory
			names = slices.DeleteFunc(names, func(name string) bool { return !placeholder.IsOccupied(filepath.Join(anchor, name)) })
		} else if paths.IsWithinAny(anchor, p.Grants) {
			for _, path := range disk.Find(anchor, globs).Matches {
				if name := paths.TrimDir(path, anchor); !inPackage.MatchString(name) && placeholder.IsOccupied(path) {
					names = append(names, name)
				}
			}
		}
		for _, name := range names {
			covered = append(covered, filepath.Join(anchor, name))
		}
		if placeholder.IsOccupied(filepath.Join(anchor, ".git")) {
			covered = slices.Concat(covered, hostgit.ListGitDirs(anchor), p.ListGitPrograms(anchor), p.listSubmoduleGitFiles(anchor))
		}
	}
	covered = append(covered, slices.DeleteFunc(p.listHomeFiles(disk), func(path string) bool { return !placeholder.IsOccupied(path) })...)
	slices.Sort(covered)
	return slices.DeleteFunc(slices.Compact(covered), p.isExplicitlyGranted)
}

// ListIndirectPaths returns what is protected in the working tree at Dir because something else leads there.
func (p Project) ListIndirectPaths() []string {
	return slices.Concat(p.ListGitPrograms(p.Dir), p.listHomeFiles(new(scan.Disk)))
}

// listSubmoduleGitFiles returns the .git of each submodule, which git follows as soon as it exists.
func (p Project) listSubmoduleGitFiles(top string) (pointers []string) {
	_, settings := p.newConfigReader().Read(filepath.Join(top, ".gitmodules"))
	for _, s := range settings {
		if strings.HasSuffix(s.Key, ".path") && filepath.IsLocal(s.Value) {
			pointers = append(pointers, filepath.Join(top, s.Value, ".git"))
		}
	}
	return pointers
}

// listHomeFiles returns the homes' own protected names, and what their dotfiles link to.
func (p Project) listHomeFiles(disk *scan.Disk) (files []string) {
	var visit func(dir string, levels int)
	visit = func(dir string, levels int) {
		entries, _ := disk.List(dir)
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			switch {
			case slices.Contains(p.Homes, dir) && (entry.Name()[0] != '.' || entry.Name() == ".cache" || entry.Name() == ".local"):
			case paths.IsWithin(path, p.Dir) && !slices.Contains(p.Homes, p.Dir):
			case entry.Type() == fs.ModeSymlink:
				if target := paths.ResolveExisting(path); paths.IsWithinAny(target, p.Grants) && !paths.IsWithin(target, dir) || levels == 2 && paths.IsWithinAny(target, p.Grants) {
					files = append(files, target)
				}
			case entry.IsDir() && entry.Name() == ".config":
				visit(path, 1)
			case entry.IsDir() && levels > 0:
				visit(path, 0)
			}
		}
	}
	for _, home := range p.Homes {
		visit(home, 2)
		for _, name := range slices.Concat(InHome, allNames) {
			files = append(files, filepath.Join(home, name))
		}
	}
	return files
}
