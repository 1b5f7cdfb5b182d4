package protected

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/policy/scan"
	"github.com/srtkit/srtkit/internal/violation"
)

// refreshRules resolves the rules' symbolic links again, since the host may change them. It uses at most 2% of the elapsed
// time, and runs at least once a second. A write that precedes a refresh is equivalent to one just before the host's change.
func (n *Names) refreshRules() {
	began := time.Now()
	if began.Before(n.expires) {
		return
	}
	if n.searchRoots == nil {
		n.loadStaticRules()
		began = time.Now()
	}
	n.rules, n.ancestors, n.probed, n.protectedIDs = map[string][]rule{}, map[string]bool{}, map[string]bool{}, nil
	n.refreshRepositories()
	var r paths.Resolver
	n.protectPaths(&r, violation.DenyWrite, n.denials.Paths...)
	n.protectPaths(&r, violation.DenyWrite, n.indirect...)
	n.protectPaths(&r, violation.ProtectedName, n.denials.HostFiles...)
	for _, g := range n.denials.Globs {
		n.protectPaths(&r, "", g.Base)
	}
	for _, path := range n.denials.Hidden {
		n.addRule(rule{path: path, reason: violation.DenyRead, isExact: paths.Exists(path)})
	}
	for _, anchor := range n.searchRoots {
		for _, name := range allNames {
			// The name itself is recognised wherever it is. This is for where it leads.
			path := filepath.Join(anchor, name)
			if _, links := r.Resolve(path); links != nil && (anchor == n.Dir && slices.Contains(BySrt, name) || !n.isExplicitlyGranted(paths.ResolveExisting(path))) {
				n.protectPaths(&r, violation.ProtectedName, path)
			}
		}
	}
	n.protectUnlessGranted(&r, n.dotfiles)
	for _, top := range n.workTreeRoots {
		n.protectRepository(&r, top)
	}
	for _, anchor := range n.searchRoots {
		n.discoverRepositories(anchor)
	}
	if n.workTreeRoots == nil { // the user's own configuration holds for any repository that is yet to be made
		n.protectUnlessGranted(&r, n.ListGitPrograms(n.Dir))
	}
	n.expires = time.Now().Add(min(50*(time.Since(began)+n.probeTime), time.Second))
	n.probeTime = 0
}

// loadStaticRules computes the rules that need no refresh.
func (n *Names) loadStaticRules() {
	n.searchRoots = n.Project.listSearchRoots()
	n.dotfiles = n.listHomeFiles(new(scan.Disk))
	for _, g := range n.denials.Globs {
		n.globs = append(n.globs, compileGlob(g))
	}
	var named []string
	n.indirect, named = n.findLinks()
	n.dotfiles = append(n.dotfiles, named...)
	for _, path := range n.denials.Paths {
		// As in srt, a file that stands where a protected path needs a directory is protected too.
		if _, err := os.Lstat(path); errors.Is(err, syscall.ENOTDIR) {
			for !paths.Exists(path) {
				path = filepath.Dir(path)
			}
			n.indirect = append(n.indirect, path)
		}
	}
	var r paths.Resolver
	n.maskedPaths = map[string][]string{}
	for _, path := range n.denials.Covered {
		resolved, _ := r.Resolve(path)
		n.maskedPaths[Fold(resolved)] = append(n.maskedPaths[Fold(resolved)], resolved)
	}
}

// protectPaths protects paths, and the links on their way. With no reason, it protects only the links.
func (n *Names) protectPaths(r *paths.Resolver, reason violation.Reason, spelled ...string) {
	for _, path := range spelled {
		resolved, links := r.Resolve(path)
		if reason != "" {
			n.addRule(rule{path: resolved, reason: reason})
		}
		for _, link := range links {
			n.addRule(rule{path: link.Path, reason: cmp.Or(reason, violation.DenyWrite), isExact: true})
		}
	}
}

func (n *Names) protectUnlessGranted(r *paths.Resolver, files []string) {
	for _, file := range files {
		if resolved, _ := r.Resolve(file); !n.isExplicitlyGranted(resolved) {
			n.protectPaths(r, violation.ProtectedName, file)
		}
	}
}

func (n *Names) addRule(r rule) {
	key := Fold(r.path)
	n.rules[key] = append(n.rules[key], r)
	n.addAncestors(key)
}

// discoverRepositories protects what git runs for each working tree at or above dir.
func (n *Names) discoverRepositories(dir string) {
	if n.probed[dir] {
		return
	}
	began := time.Now()
	defer func() { n.probeTime += time.Since(began) }()
	for ; dir != "" && !n.probed[dir]; dir = paths.GetParent(dir) {
		n.probed[dir] = true
		if !slices.Contains(n.workTreeRoots, dir) && paths.Exists(dir+"/.git") {
			n.workTreeRoots = append(n.workTreeRoots, dir)
			n.protectRepository(new(paths.Resolver), dir)
		}
	}
}

func (n *Names) protectRepository(r *paths.Resolver, top string) {
	n.protectUnlessGranted(r, n.ListGitPrograms(top))
	for _, dir := range hostgit.ListGitDirs(top) {
		n.addAncestors(Fold(dir))
	}
}

func (n *Names) addAncestors(folded string) {
	for dir := paths.GetParent(folded); dir != "" && !n.ancestors[dir]; dir = paths.GetParent(dir) {
		n.ancestors[dir] = true
	}
}
