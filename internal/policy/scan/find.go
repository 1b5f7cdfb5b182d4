package scan

import (
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// Found is the result of a search, as absolute paths whose directories have no symlinks.
type Found struct {
	Matches  []string
	Links    []string // those of Matches that are symbolic links
	Unlisted []string // directories that could not be read
}

// Find returns what lies under root and matches any of globs. It follows no links below root.
func (d *Disk) Find(root string, globs []Glob) Found { return d.findMatches(root, globs, false) }

// FindThroughLinks is Find, but also searches the directories that symlinks point to.
func (d *Disk) FindThroughLinks(root string, globs []Glob) Found {
	return d.findMatches(root, globs, true)
}

// A searchNode is a directory, and the match state of each glob at that directory.
type searchNode struct {
	dir      string
	progress []matchState
}

type search struct {
	root   string
	globs  []Glob
	follow bool

	mu      sync.Mutex
	found   Found
	pending []searchNode
	entered map[string][]matchState
	seen    map[string]bool
}

func (d *Disk) findMatches(root string, globs []Glob, follow bool) Found {
	s := &search{root: paths.ResolveExisting(root), globs: globs, follow: follow, entered: map[string][]matchState{}, seen: map[string]bool{}}
	first := searchNode{dir: s.root}
	for _, g := range globs {
		first.progress = append(first.progress, g.getStartState())
	}
	for s.pending = []searchNode{first}; len(s.pending) > 0; {
		from := s.pending[0]
		s.pending = s.pending[1:]
		if s.markVisited(from) {
			matches, unlisted := d.walkTree(from.dir, func(dir string) func(fs.DirEntry) walkAction { return s.makeFilter(filepath.Join(from.dir, dir)) })
			s.found.Matches = append(s.found.Matches, matches...)
			s.found.Unlisted = append(s.found.Unlisted, unlisted...)
		}
	}
	return s.found
}

// markVisited reports whether p is new. Symlinks can lead to one directory by exponentially many paths.
func (s *search) markVisited(p searchNode) bool {
	key := ""
	if s.follow {
		var steps []byte
		for _, each := range p.progress {
			steps = binary.AppendUvarint(steps, uint64(len(each)))
			for _, step := range each {
				steps = binary.AppendUvarint(steps, uint64(step))
			}
		}
		key = p.dir + "\x00" + string(steps)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.follow && s.seen[key] {
		return false
	}
	s.seen[key] = true
	s.entered[p.dir] = p.progress
	return true
}

func (s *search) makeFilter(dir string) func(fs.DirEntry) walkAction {
	s.mu.Lock()
	here := s.entered[dir]
	delete(s.entered, dir)
	s.mu.Unlock()
	return func(entry fs.DirEntry) (v walkAction) {
		for i, g := range s.globs {
			if g.matchesFrom(here[i], entry.Name()) {
				v = keep
			}
		}
		isLink := entry.Type() == fs.ModeSymlink
		if !isLink && !entry.IsDir() {
			return v
		}
		below := searchNode{dir: filepath.Join(dir, entry.Name())}
		for i, g := range s.globs {
			p := g.consumeText(here[i], entry.Name()+"/")
			slices.Sort(p)
			below.progress = append(below.progress, p)
		}
		open := slices.ContainsFunc(below.progress, func(p matchState) bool { return len(p) > 0 })
		if isLink {
			s.recordSymlink(below, v == keep, open && s.follow)
		} else if open && s.markVisited(below) {
			v |= descend
		}
		return v
	}
}

func (s *search) recordSymlink(link searchNode, matches, follow bool) {
	var next []searchNode
	if follow {
		if info, err := os.Stat(link.dir); err == nil && info.IsDir() {
			// A symlink to an ancestor would extend the search to the whole disk.
			if target := paths.ResolveExisting(link.dir); !paths.IsWithin(link.dir, target) && !paths.IsWithin(s.root, target) {
				next = []searchNode{{target, link.progress}}
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, next...)
	if matches {
		s.found.Links = append(s.found.Links, link.dir)
	}
}
