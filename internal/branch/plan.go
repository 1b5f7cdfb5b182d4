// Package branch gives sandboxed commands a private checkout of a repository,
// and brings their commits back.
//
// The checkout borrows the repository's objects, read-only. git runs in it only
// inside a sandbox. Commits come out as a pack, which the host checks in a
// quarantine before the repository sees it.
package branch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec/settings"
)

const (
	heads       = "refs/heads/"
	checkoutDir = "checkout" // in a slot
)

// A Plan is where a checkout will be, and the policy for it. Making one changes
// nothing on disk.
type Plan struct {
	Name   string
	Root   string // of the checkout
	Dir    string // where commands start
	Target string // the branch that the user has checked out, or ""
	Config policy.Config

	repo            hostgit.Repo
	slot            string // holds Root, and what the host knows of it
	isNameGenerated bool   // the user did not choose Name
	protected       protected
	submodules      []submodule
}

// NewPlan plans a checkout of the repository that holds config.Dir. An empty name makes one up.
func NewPlan(ctx context.Context, config policy.Config, name string) (*Plan, error) {
	dir, err := paths.ResolveDir(config.Dir)
	if err != nil {
		return nil, err
	}
	p := &Plan{Name: name, isNameGenerated: name == ""}
	if p.isNameGenerated {
		p.Name = generateName()
	}
	p.repo, err = hostgit.Find(dir)
	if err != nil {
		return nil, err
	}
	if err := p.checkName(ctx); err != nil {
		return nil, err
	}
	p.Target, err = p.getCurrentBranch(ctx)
	if err != nil {
		return nil, err
	}
	if config.Settings.Filesystem.Disabled {
		return nil, errors.New("filesystem.disabled would leave the repository writable; remove it from the settings")
	}
	var ownHome string
	if config.Home != "" {
		ownHome, err = filepath.Abs(config.Home)
		if err != nil {
			return nil, err
		}
	}
	home := paths.ResolveExisting(cmp.Or(ownHome, host.Home()))
	p.slot = filepath.Join(getStoreDir(ownHome), paths.MakeKey(p.repo.Top), paths.MakeKey(p.Name))
	p.Root = filepath.Join(p.slot, checkoutDir)
	p.submodules = p.findSubmodules(ctx, ".")
	p.Dir = p.Root + strings.TrimPrefix(dir, p.repo.Top)

	trees, err := p.listWorktrees(ctx)
	if err != nil {
		return nil, err
	}
	users := []string{p.repo.Top, p.repo.Common}
	for _, tree := range trees {
		if paths.Exists(tree.path) && !slices.Contains(users, tree.path) {
			users = append(users, tree.path)
		}
	}
	if paths.IsWithinAny(p.slot, users) {
		return nil, fmt.Errorf("the checkout would be at %s, inside the repository; point XDG_STATE_HOME outside it", p.Root)
	}
	config.Settings = p.relocateSettings(config.Settings, dir, home, users)
	config.Presets = slices.Concat(config.Presets, []settings.Preset{settings.PresetGit})
	config.Checkout = p.Root
	p.Config = config
	return p, nil
}

func (p *Plan) checkName(ctx context.Context) error {
	// With --branch, git would turn @{-1} into the name of another branch.
	_, err := p.repo.Run(ctx, "check-ref-format", heads+p.Name)
	if getExitCode(err) == 1 || p.Name == "HEAD" || p.Name == "@" || p.Name[0] == '-' || strings.ContainsRune(p.Name, 0) {
		return fmt.Errorf("%q is not a valid name for a branch", p.Name)
	}
	return err
}

func generateName() string {
	return "srtkit/" + time.Now().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
}

// relocateSettings returns s as it applies to the checkout. Each rule still means what it
// meant in dir, and one about the working tree also covers the copy. No entry
// stays relative, since a command could swap its directory for a link.
func (p *Plan) relocateSettings(s settings.Settings, dir, home string, users []string) settings.Settings {
	fs := &s.Filesystem
	for _, list := range settingsfile.GetPathLists(fs) {
		for _, entries := range []*[]string{list.Patterns, list.Literal} {
			var moved []string
			for _, entry := range *entries {
				path := paths.Expand(entry, dir, home)
				if strings.HasSuffix(entry, "/") && path != "/" {
					path += "/" // it marks a directory that is to be made
				}
				switch {
				case list.Key != "allowWrite":
					moved = append(append(moved, path), p.mapToCheckout(path, list.Key != "allowRead")...)
				case !paths.IsWithinAny(filepath.Clean(path), users):
					moved = append(moved, path)
				}
				if list.Key == "denyWrite" || list.Key == "denyRead" && paths.IsWithin(path, p.repo.Top) && filepath.Clean(path) != p.repo.Top {
					p.protected.add(filepath.Clean(path), entries == list.Patterns)
				}
			}
			*entries = moved
		}
	}
	var files []settings.CredentialFile
	for _, file := range s.Credentials.Files {
		path := paths.Expand(file.Path, dir, home)
		p.protected.add(path, true)
		for _, file.Path = range append([]string{path}, p.mapToCheckout(path, true)...) {
			files = append(files, file)
		}
	}
	s.Credentials.Files = files
	fs.Literal.AllowWrite = append(fs.Literal.AllowWrite, p.Root)
	fs.Literal.AllowRead = append(fs.Literal.AllowRead, p.listBorrowedPaths()...)
	fs.Literal.DenyWrite = append(fs.Literal.DenyWrite, users...)
	return s
}

// mapToCheckout returns the entry for the checkout that matches one for the working tree.
func (p *Plan) mapToCheckout(path string, denies bool) []string {
	if above, name, anywhere := strings.Cut(path, "/**/"); denies && anywhere && paths.IsWithin(p.repo.Top, paths.ResolveExisting(above+"/")) {
		return []string{p.Root + "/**/" + name}
	}
	for _, spelling := range []string{path, paths.ResolveExisting(path)} {
		if paths.IsWithin(spelling, p.repo.Top) && !paths.IsWithin(spelling, filepath.Join(p.repo.Top, ".git")) && filepath.Clean(spelling) != p.repo.Top {
			return []string{p.Root + strings.TrimPrefix(spelling, p.repo.Top)}
		}
	}
	return nil
}

func (p *Plan) getObjectDir() string {
	return paths.ResolveExisting(filepath.Join(p.repo.Common, "objects"))
}

// getCurrentBranch returns "" for a detached HEAD.
func (p *Plan) getCurrentBranch(ctx context.Context) (string, error) {
	ref, err := p.repo.Run(ctx, "symbolic-ref", "--quiet", "HEAD")
	if getExitCode(err) == 1 {
		return "", nil
	}
	return strings.TrimPrefix(ref, heads), err
}

type worktree struct{ path, branch string }

func (p *Plan) listWorktrees(ctx context.Context) (trees []worktree, err error) {
	out, err := p.repo.Run(ctx, "worktree", "list", "--porcelain")
	for line := range strings.SplitSeq(out, "\n") {
		if path, ok := strings.CutPrefix(line, "worktree "); ok {
			trees = append(trees, worktree{path: paths.ResolveExisting(path)})
		} else if name, ok := strings.CutPrefix(line, "branch "+heads); ok && trees != nil {
			trees[len(trees)-1].branch = name
		}
	}
	return trees, err
}

// checkMovable returns an error if the branch is checked out in one of the user's worktrees.
func (p *Plan) checkMovable(ctx context.Context) error {
	trees, err := p.listWorktrees(ctx)
	if i := slices.IndexFunc(trees, func(t worktree) bool { return t.branch == p.Name }); i >= 0 {
		return fmt.Errorf("branch %s is checked out at %s", p.Name, trees[i].path)
	}
	return err
}

func getExitCode(err error) int {
	var exit interface{ ExitCode() int }
	if errors.As(err, &exit) {
		return exit.ExitCode()
	}
	return 0
}
