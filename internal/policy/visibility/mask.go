package visibility

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// A TmpfsMask makes a directory, such as a home, empty and read-only, except for the paths
// in Visible. It is an allowlist, since no list of secrets is ever complete.
type TmpfsMask struct {
	Dir     string
	Visible []string     // sorted, without symlinks, and none within another
	Links   []paths.Link // symlinks to recreate in the empty directory
}

// Exposes reports whether path is within one of m.Visible.
func (m TmpfsMask) Exposes(path string) bool { return paths.IsWithinAny(path, m.Visible) }

// WithVisible returns a normalized copy of m that also exposes those of more that are in m.Dir.
func (m TmpfsMask) WithVisible(more []string) TmpfsMask {
	visible := paths.MakeSet(m.Visible)
	for _, path := range more {
		if path != m.Dir && paths.IsWithin(path, m.Dir) {
			visible[path] = true
		}
	}
	normalized := TmpfsMask{Dir: m.Dir, Visible: KeepOutermost(visible, nil)}
	for _, link := range m.Links {
		if paths.IsWithin(link.Path, m.Dir) && !normalized.Exposes(link.Path) && !slices.Contains(normalized.Links, link) {
			normalized.Links = append(normalized.Links, link)
		}
	}
	return normalized
}

// KeepOutermost returns the sorted paths of set, without those that have an
// ancestor in set, unless a path between the two is in exceptions.
func KeepOutermost(set, exceptions map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(set)), func(path string) bool {
		for ancestor := path; ancestor != "/" && !exceptions[ancestor]; {
			ancestor = filepath.Dir(ancestor)
			if set[ancestor] && !exceptions[ancestor] {
				return true
			}
		}
		return false
	})
}
