package protected

import (
	"cmp"
	"math"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/violation"
)

// An Op is what a command does to a name.
type Op int

// The operations.
const (
	Write          Op = iota // make, replace or change a file
	MakeDir                  //
	MakeLink                 // a symbolic link, which can replace a directory
	Remove                   //
	ChangeMetadata           // change the mode, times or attributes
	StoreValidated           // give a file that git acts on content that the guard has validated
)

// Denials is what a policy protects besides the usual names. Its paths may have links.
type Denials struct {
	Paths     []string
	Globs     []Glob
	Hidden    []string // paths that must not be made or replaced
	Covered   []string // hidden paths, in which what allowRead shows stays read-only
	HostFiles []string
}

// Rules is all that Names are made from. It is plain data.
type Rules struct {
	Project Project
	Denials Denials
}

// Names authorizes writes by path. It is not safe for concurrent use.
type Names struct {
	Project
	directoryTracker
	repositoryCache
	denials  Denials
	granted  map[string]bool
	approved []string // roots that were granted later

	// The remaining fields are computed at the first write, which many commands never make.
	searchRoots   []string
	dotfiles      []string // links that the host follows, whose targets are protected unless a grant names them
	globs         []compiledGlob
	indirect      []string            // protected by denyWrite, though no entry names them
	maskedPaths   map[string][]string // by their folded spelling
	workTreeRoots []string            // the working trees discovered so far
	probed        map[string]bool     // directories that have been checked for a .git
	rules         map[string][]rule
	ancestors     map[string]bool // the folded directories above rules
	protectedIDs  map[fileID]bool // protected files, once one with several names is written
	expires       time.Time
	probeTime     time.Duration // spent on probed since the last refresh
}

type rule struct {
	path    string
	reason  violation.Reason
	isExact bool // it is a link on the way to something protected
}

// New returns the Names for p and d. It accesses no file.
func New(p Project, d Denials) *Names {
	n := &Names{Project: p, directoryTracker: newDirectoryTracker(), denials: d, granted: map[string]bool{}, repositoryCache: newRepositoryCache()}
	for _, root := range p.Grants {
		n.granted[root] = true
	}
	return n
}

// Grant adds a root that may be written.
func (n *Names) Grant(root string) {
	n.approved = append(n.approved, root)
	n.granted[root] = true
}

// FindGrant returns the outermost grant that holds path, or "".
func (n *Names) FindGrant(path string) string {
	outermost := ""
	for p := path; p != ""; p = paths.GetParent(p) {
		if n.granted[p] {
			outermost = p
		}
	}
	if n.granted["/"] {
		return "/"
	}
	return outermost
}

// isReadOnlyException reports whether path is in a hidden directory and in no grant below it. It also matches a hidden path in
// another letter case, which the sandbox's mount table would not.
func (n *Names) isReadOnlyException(path, folded string) bool {
	for p := path; p != "" && !n.granted[p]; p, folded = paths.GetParent(p), paths.GetParent(folded) {
		if spellings := n.maskedPaths[folded]; spellings != nil && (slices.Contains(spellings, p) || foldsCase(paths.GetParent(p))) {
			return true
		}
	}
	return false
}

// CheckWrite returns why op must not be done to path, or "". The path is absolute
// and clean, and only its last name can be a link.
func (n *Names) CheckWrite(path string, op Op) (reason violation.Reason) {
	entry, inGitDir := n.FindGitEntry(path)
	return n.CheckEntryWrite(path, op, entry, inGitDir)
}

// CheckEntryWrite is CheckWrite for a caller that already has the results of FindGitEntry for path.
func (n *Names) CheckEntryWrite(path string, op Op, entry GitEntry, inGitDir bool) (reason violation.Reason) {
	if reason := n.checkName(path, op); reason != "" {
		return reason
	}
	return n.checkGitEntry(path, op, entry, inGitDir)
}

// MustStayReadable reports whether the guard must be able to read and search dir to find the protected paths. A command that
// removed those permissions would defeat this guard, or a later one.
func (n *Names) MustStayReadable(dir string) bool {
	n.refreshRules()
	n.discoverRepositories(dir)
	return n.ancestors[Fold(dir)] || n.isGitDir(dir) || n.isBelowModules(dir+"/name")
}

func (n *Names) checkName(path string, op Op) violation.Reason {
	n.refreshRules()
	n.discoverRepositories(paths.GetParent(path))
	folded := Fold(path)
	for key := folded; ; key = paths.GetParent(key) {
		for _, r := range n.rules[cmp.Or(key, "/")] {
			if (key == folded || !r.isExact) && (paths.IsWithin(path, r.path) || foldsCase(paths.GetParent(path))) {
				return r.reason
			}
		}
		if key == "" {
			break
		}
	}
	switch {
	case n.matchesGlob(path, folded, op):
		return violation.DenyWrite
	case n.isReadOnlyException(path, folded) && n.FindGrant(path) != "":
		return violation.DenyRead
	case op == MakeLink && (n.ancestors[folded] || n.FindGrant(path) == path):
		return violation.DivertingSymlink
	case op == MakeLink && n.redirectsWorkTree(folded):
		return violation.GitWorkTreeSymlink
	case n.hasProtectedName(path, folded, op):
		return violation.ProtectedName
	case len(path) > maxPathLength && repositoryName().MatchString(folded):
		return violation.GitPathTooLong
	}
	return ""
}

// maxPathLength leaves room below PATH_MAX for the names that are looked up beside a path.
// A look-up that fails for its length would be taken for a file that is missing.
const maxPathLength = 4096 - 256

var repositoryName = lazy.Regexp(`/(\.git|head|objects|refs|commondir|gitdir|hooks|config|index|rebase-merge|rebase-apply|sequencer)(/|$)`)

func (n *Names) hasProtectedName(path, folded string, op Op) bool {
	elements := strings.Split(folded, "/")
	for _, m := range findNameMatches(elements) {
		if m.isAncestor && op != MakeLink {
			continue
		}
		spelled := strings.Split(path, "/")
		holder := strings.Join(spelled[:m.index], "/")
		whole := strings.Join(spelled[:min(len(spelled), m.index+1+strings.Count(m.name, "/"))], "/")
		if n.isCreated(holder) && !paths.ContainsAny(holder, n.searchRoots) && !slices.Contains(n.approved, holder) {
			continue
		}
		if slices.Contains(BySrt, m.name) && isWithinDepth(cmp.Or(holder, "/"), n.Dir, n.Depth) {
			return true
		}
		// A grant of ~/.claude is no reason to open its settings.
		near := func(anchor string) bool {
			return isWithinDepth(cmp.Or(holder, "/"), anchor, math.MaxInt) && !isPackageDir(paths.TrimDir(holder, anchor)) || paths.GetParent(anchor) == holder
		}
		if slices.ContainsFunc(n.searchRoots, near) && (m.isAncestor || !n.isExplicitlyGranted(whole)) || slices.ContainsFunc(n.approved, near) {
			return true
		}
	}
	return false
}

// isWithinDepth reports whether dir is among the first levels of anchor, and not in a package. Packages ship editors' settings.
func isWithinDepth(dir, anchor string, levels int) bool {
	if dir == anchor {
		return levels > 0
	}
	rest := paths.TrimDir(dir, anchor)
	return paths.IsWithin(dir, anchor) && strings.Count(rest, "/")+1 < levels && !strings.Contains("/"+rest, "/node_modules/")
}

// packageDirectory matches where package managers unpack libraries, which ship editors' settings.
var packageDirectory = lazy.Regexp(`(^|/)(node_modules|site-packages|pkg/mod|registry/src)(/|$)`)

func isPackageDir(dir string) bool { return packageDirectory().MatchString(dir) }

// foldsCase asks the filesystem whether it ignores case in dir, by looking for
// a name that exists under another spelling.
func foldsCase(dir string) bool {
	swap := func(r rune) rune { return unicode.SimpleFold(r) }
	for ; dir != ""; dir = paths.GetParent(dir) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			other := strings.Map(swap, entry.Name())
			if other != entry.Name() && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == other }) {
				return paths.Exists(dir + "/" + other)
			}
		}
	}
	return false
}
