package protected

import (
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/scan"
)

// A Glob is a denyWrite pattern under a directory.
type Glob struct{ Base, Pattern string }

type compiledGlob struct {
	base             string
	exact, folded    scan.Glob
	matchesLockFiles bool // such as **/*.lock, which is not meant to stop git
}

func compileGlob(g Glob) compiledGlob {
	return compiledGlob{
		base: paths.ResolveExisting(g.Base), exact: scan.CompileGlob(g.Pattern), folded: scan.CompileGlob(Fold(g.Pattern)),
		matchesLockFiles: strings.HasSuffix(g.Pattern, "lock") && !strings.Contains(g.Base+"/"+g.Pattern, ".git/"),
	}
}

// DeniesLink reports whether a denyWrite glob covers a link, and so what is written through it.
func (n *Names) DeniesLink(path string) bool {
	n.refreshRules()
	return n.matchesGlob(path, Fold(path), Write)
}

func (n *Names) matchesGlob(path, folded string, op Op) bool {
	for _, g := range n.globs {
		if g.matchesLockFiles && strings.Contains(path, "/.git/") {
			continue
		}
		if op == MakeLink && (paths.IsWithin(g.base, path) || paths.IsWithin(path, g.base) && g.exact.LeadsThrough(paths.TrimDir(path, g.base))) {
			return true
		}
		if base := Fold(g.base); folded != base && paths.IsWithin(folded, base) {
			if paths.IsWithin(path, g.base) && g.exact.Covers(paths.TrimDir(path, g.base)) || g.folded.Covers(paths.TrimDir(folded, base)) && foldsCase(paths.GetParent(path)) {
				return true
			}
		}
	}
	return false
}
