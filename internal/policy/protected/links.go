package protected

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxLinkSearch bounds how many directories are listed for links that have a protected name.
const maxLinkSearch = 1000

// findLinks searches near the top of each grant for links that a denyWrite glob covers,
// and for those that have a protected name. Their targets are then protected under their own names too.
func (n *Names) findLinks() (byGlob, byName []string) {
	type pending struct {
		dir    string
		levels int
	}
	var queue []pending
	for _, anchor := range n.searchRoots {
		if anchor != "/" {
			queue = append(queue, pending{anchor, n.Depth})
		}
	}
	for i := 0; i < len(queue) && (i < maxLinkSearch || n.globs != nil); i++ {
		entries, _ := os.ReadDir(queue[i].dir)
		for _, entry := range entries {
			if entry.Type() != fs.ModeSymlink && !entry.IsDir() || entry.Name() == ".git" {
				continue
			}
			path := filepath.Join(queue[i].dir, entry.Name())
			// The top of a grant may itself lie in a protected directory.
			names := getProtectedPaths(path, n.searchRoots)
			switch {
			case entry.IsDir() && (queue[i].levels > 1 || names != nil) && !isPackageDir(entry.Name()):
				queue = append(queue, pending{path, queue[i].levels - 1})
			case entry.IsDir():
			case n.matchesGlob(path, Fold(path), Write):
				byGlob = append(byGlob, path)
			default:
				byName = append(byName, names...)
			}
		}
	}
	return byGlob, byName
}

// getProtectedPaths returns path if it is protected by name, or else the protected names directly in it.
// A name that holds one of anchors does not count.
func getProtectedPaths(path string, anchors []string) (protected []string) {
	elements := strings.Split(path, "/")
	for _, m := range findNameMatches(strings.Split(Fold(path), "/")) {
		named := strings.Join(elements[:m.index+1], "/")
		switch {
		case m.isAncestor:
			protected = append(protected, filepath.Join(filepath.Dir(path), m.name))
		case !slices.ContainsFunc(anchors, func(anchor string) bool { return strings.HasPrefix(anchor+"/", named+"/") }):
			return []string{path}
		}
	}
	return protected
}
