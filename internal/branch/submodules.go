package branch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
)

// A submodule is one that the user has checked out.
type submodule struct {
	name      string
	parent    string // the repository that holds it, relative to the top
	path      string // relative to parent
	objectDir string
}

// findSubmodules lists those of the repository at parent, each before its own. It
// runs no git in them, since a sandbox may have written their configuration.
func (p *Plan) findSubmodules(ctx context.Context, parent string) (found []submodule) {
	dir := filepath.Join(p.repo.Top, parent)
	list := filepath.Join(dir, ".gitmodules")
	if info, err := os.Lstat(list); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	out, _ := p.repo.Run(ctx, "config", "--file", list, "-z", "--get-regexp", `^submodule\..*\.path$`) // it fails if there is none
	for _, entry := range splitNUL(out) {
		key, path, _ := strings.Cut(entry, "\n")
		top := filepath.Join(dir, path)
		if !filepath.IsLocal(path) || top == dir || paths.ResolveExisting(top) != top {
			continue
		}
		repo, err := hostgit.Find(top)
		objects := paths.ResolveExisting(filepath.Join(repo.Common, "objects"))
		// Commands will be able to read the objects, so a link must not choose another place.
		isOurs := paths.IsWithinAny(objects, []string{p.repo.Top, p.repo.Common}) && objects == filepath.Join(repo.Common, "objects")
		if err != nil || repo.Top != top || !isOurs {
			continue
		}
		name := strings.TrimSuffix(strings.TrimPrefix(key, "submodule."), ".path")
		found = append(found, submodule{name, parent, filepath.Clean(path), objects})
		found = append(found, p.findSubmodules(ctx, filepath.Join(parent, path))...)
	}
	return found
}

// listBorrowedPaths returns the object directories that the checkout reads.
func (p *Plan) listBorrowedPaths() []string {
	dirs := []string{p.getObjectDir()}
	for _, s := range p.submodules {
		dirs = append(dirs, s.objectDir)
	}
	return dirs
}

// submoduleConfig marks the submodules as set up, so that `git submodule update --init` has nothing to do.
func (p *Plan) submoduleConfig() (config string) {
	for _, s := range p.submodules {
		if s.parent == "." && !strings.Contains(s.name, "\n") {
			url := filepath.Dir(s.objectDir)
			config += fmt.Sprintf("[submodule \"%s\"]\n\tactive = true\n\turl = \"%s\"\n", configEscaper.Replace(s.name), configEscaper.Replace(url))
		}
	}
	return config
}

// fillScript checks out the files of the checkout at $1. Three more arguments for
// each submodule give its parent, its path and its objects. A submodule stays
// empty if the branch does not have it, or if the user's copy lacks the commit.
const fillScript = `
set -e
cd "$1"; shift
fill() { git -C "$1" -c core.fsmonitor=false read-tree --reset -u HEAD; }
fill .
while [ $# -gt 0 ]; do
	parent=./$1 path=$2 dir=./$1/$2 objects=$3; shift 3
	[ -d "$parent/.git" ] && [ ! -e "$dir/.git" ] || continue
	commit=$(git -C "$parent" --literal-pathspecs ls-tree HEAD -- "$path" | sed -n 's/^160000 commit \([0-9a-f]*\).*/\1/p')
	[ -n "$commit" ] || continue
	git init --quiet --template= --object-format="$(git rev-parse --show-object-format)" "$dir"
	printf '%s\n' "$objects" >"$dir/.git/objects/info/alternates"
	if git -C "$dir" update-ref --no-deref HEAD "$commit" 2>/dev/null; then
		[ ! -r "$objects/../shallow" ] || cp "$objects/../shallow" "$dir/.git/"
		fill "$dir"
		: >"$dir/.git/borrowed"
	else
		rm -rf "$dir/.git"
	fi
done
`

// fillArguments returns the arguments of fillScript.
func (p *Plan) fillArguments() []string {
	args := []string{p.Root}
	for _, s := range p.submodules {
		args = append(args, s.parent, s.path, s.objectDir)
	}
	return args
}
