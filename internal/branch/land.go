package branch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/sandbox"
)

// A Goal is what Finish is to do with the commits.
type Goal int

// The goals.
const (
	Land  Goal = iota // put them on the branch
	Merge             // and merge that
)

// A Landing says where the work is.
type Landing struct {
	Branch     string // the repository's branch that holds the commits
	Commit     string // their tip; "" if there were none
	MergedInto string
	Kept       string // the checkout, unless it was removed
	Why        string // what Kept holds that the repository does not
}

// Finish brings the commits back, and closes c. It removes the checkout only
// once it knows that nothing would be lost.
func (c *Checkout) Finish(ctx context.Context, goal Goal) (l Landing, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return l, sandbox.ErrClosed
	}
	l.Kept, l.Why = c.Root, "all of the work"
	if running := c.broker.ListRunning(); running != nil {
		return l, fmt.Errorf("%q is still running on branch %s; wait for it first", running[0], c.Name)
	}
	defer func() { err = errors.Join(err, c.close()) }()

	tip, leftover, hasOutput, err := c.inspectCheckout(ctx)
	if err == nil {
		err = c.importObjects(ctx, tip)
	}
	if err != nil {
		return l, fmt.Errorf("cannot take the commits of %s: %w", c.Name, err)
	}
	if tip != c.baseObjects[0] {
		l.Commit = tip
	}
	if l.Commit != "" {
		l.Branch, err = c.updateBranch(ctx, tip)
		if l.Branch == "" {
			return l, err
		}
	}
	if l.Branch == c.Name {
		c.record.Seen = tip
		_ = c.record.write(c.slot) // without it, the checkout is at worst resumed after the branch has been deleted
	}
	l.Why = leftover
	if hasOutput {
		l.Why = strings.TrimPrefix(leftover+" and files that git ignores", " and ")
	}
	if l.Why == "" {
		_ = c.broker.Close() // the deferred call reports it
		if removeErr := c.removeSlot(); removeErr != nil {
			l.Why = "files that could not be removed: " + removeErr.Error()
		} else {
			l.Kept = ""
		}
	}
	switch {
	case err != nil || goal != Merge:
		return l, err
	case leftover != "":
		return l, fmt.Errorf("nothing was merged, since the command left %s", leftover)
	}
	if err := c.mergeBranch(ctx, tip); err != nil {
		return l, fmt.Errorf("nothing was merged: %w", err)
	}
	l.MergedInto = c.Target
	if c.isNameGenerated && l.Branch != "" {
		if _, err := c.repo.Run(ctx, "update-ref", "--no-deref", "-d", heads+l.Branch, tip); err == nil {
			l.Branch, c.record.Seen = "", ""
		}
		if l.Branch == "" && l.Kept != "" {
			_ = c.record.write(c.slot) // without it, the checkout is at worst set aside by the next run
		}
	}
	return l, nil
}

// inspectScript prints the branch's tip, and then a word for each kind of work
// that is not on the branch. Its input is the objects that the repository has.
// Its arguments are the branch, and the pathspecs of the ignored files that count as output.
//
// A submodule that fillScript has marked borrows all of its objects, so any of its own are new work.
const inspectScript = `
git rev-parse --verify "$1^{commit}" || exit
changes=$(git --no-optional-locks -c core.fsmonitor=false status --porcelain --untracked-files=normal --ignore-submodules=none) || exit
others=$(git rev-list --max-count=1 --ignore-missing --all "^$1" --stdin) || exit
[ -z "$changes" ] || echo changes
shift
inspect() {
	dir=$1; shift
	list() { git --git-dir="$dir/.git" --work-tree="$dir" -C "$dir" ls-files "$@"; }
	{ list --others --ignored --exclude-standard -- "$@" || echo failed; } | grep -q . && echo ignored
	list -v | grep -q '^[a-z]' && echo changes
}
[ -z "$others" ] || echo others
for dir in .git/lfs/objects/* .git/modules/* .git/worktrees/*; do [ ! -e "$dir" ] || echo stores; done
nested() {
	(inspect "$@")
	git --git-dir="$1/.git" --work-tree="$1" -C "$1" ls-files --stage | sed -n 's/^160000 [^	]*	//p' | while IFS= read -r path; do
		dir=$1/$path
		case $path in \"*) echo stores ;; esac
		[ -e "$dir/.git" ] || continue
		[ -f "$dir/.git/borrowed" ] && [ ! -e "$dir/.git/lfs/objects" ] || echo stores
		[ -z "$(find "$dir/.git/objects" -type f ! -name alternates)" ] || echo stores
		(shift; nested "$dir" "$@")
	done
}
nested "$GIT_WORK_TREE" "$@"
exit 0
`

// cacheNames are the ignored files and directories that tools rebuild by themselves, and so are not output.
var cacheNames = []string{
	"__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".cache", ".eslintcache", ".stylelintcache", "*.tsbuildinfo",
	".parcel-cache", ".sass-cache", ".turbo", ".gradle", ".ccache", ".zig-cache", "node_modules/.vite", "node_modules/.vite-temp", ".next/cache",
}

var objectName = lazy.Regexp(`^[0-9a-f]+$`)

// newSandboxCommand returns a git command or a script for the top of the checkout. It runs
// under the commands' own policy, since they may have set git up to run anything.
func (c *Checkout) newSandboxCommand(ctx context.Context, input []string, name string, args ...string) *exec.Cmd {
	cmd := c.broker.Command(ctx, name, args)
	cmd.Dir, cmd.Stdin = c.Root, strings.NewReader(strings.Join(input, "\n")+"\n")
	// Without these, a damaged .git would send git to a repository further up.
	cmd.Env = append(cmd.Env, "GIT_DIR="+filepath.Join(c.Root, ".git"), "GIT_WORK_TREE="+c.Root, "GIT_CONFIG_PARAMETERS='core.quotePath=false'")
	return cmd
}

// listExclusions lists the commits that came from the repository, each with the ^ that makes git rev-list leave it out.
func (c *Checkout) listExclusions() (lines []string) {
	for _, object := range c.baseObjects {
		lines = append(lines, "^"+object)
	}
	return lines
}

// inspectCheckout returns the tip of the branch, the work that keeps it from being merged, and whether there is ignored output.
func (c *Checkout) inspectCheckout(ctx context.Context) (tip, leftover string, hasOutput bool, err error) {
	args := []string{"-c", inspectScript, "sh", heads + c.record.Ref, "."}
	for _, name := range cacheNames {
		args = append(args, ":(exclude,glob)**/"+name, ":(exclude,glob)**/"+name+"/**")
	}
	for _, name := range c.record.Copied {
		args = append(args, ":(exclude,literal)"+name)
	}
	out, err := capture.RunForOutput(c.newSandboxCommand(ctx, c.listExclusions(), "sh", args...))
	if err != nil {
		return "", "", false, err
	}
	tip, words, _ := strings.Cut(out, "\n")
	if len(tip) != len(c.baseObjects[0]) || !objectName().MatchString(tip) {
		return "", "", false, fmt.Errorf("git gave %.80q for a commit", tip)
	}
	var kinds []string
	for _, kind := range [][2]string{
		{"changes", "uncommitted changes"}, {"others", "commits on other branches or in the stash"},
		{"stores", "nested repositories or Git LFS files"},
	} {
		if strings.Contains(words, kind[0]) {
			kinds = append(kinds, kind[1])
		}
	}
	return tip, strings.Join(kinds, " and "), strings.Contains(words, "ignored"), nil
}

// importObjects copies the objects of tip, and no others, into the repository.
func (c *Checkout) importObjects(ctx context.Context, tip string) error {
	if tip == c.baseObjects[0] {
		return nil
	}
	// The quarantine is in the slot, so a process that is killed leaves nothing in the repository.
	quarantine := filepath.Join(c.slot, "quarantine")
	if err := os.RemoveAll(quarantine); err != nil {
		return err
	}
	defer os.RemoveAll(quarantine)
	for _, dir := range []string{"info", "pack"} {
		if err := os.MkdirAll(filepath.Join(quarantine, dir), 0o700); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(quarantine, "info", "alternates"), []byte(c.getObjectDir()+"\n"), 0o600); err != nil {
		return err
	}
	quarantined := func(args ...string) *exec.Cmd {
		cmd := c.repo.Command(ctx, args...)
		cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+quarantine, "GIT_NO_LAZY_FETCH=1") // a command must not choose what the host fetches
		return cmd
	}
	revisions := []string{tip, "^" + c.baseObjects[0]}
	err := runPipeline(c.newSandboxCommand(ctx, revisions, "git", "pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset", "--local"),
		quarantined("index-pack", "--strict", "--stdin"))
	if err != nil {
		return err
	}
	if kind, err := capture.RunForOutput(quarantined("cat-file", "-t", tip)); err != nil || kind != "commit" {
		return errors.Join(fmt.Errorf("%s is not a commit", tip), err)
	}
	// Packing the commits again proves that no object is missing, and drops any other that the command sent.
	pack, err := os.Create(filepath.Join(quarantine, "verified.pack"))
	if err != nil {
		return err
	}
	defer pack.Close()
	repack := quarantined("pack-objects", "--quiet", "--revs", "--local", "--non-empty", "--delta-base-offset", "--stdout")
	repack.Stdin, repack.Stdout = strings.NewReader(strings.Join(revisions, "\n")+"\n"), pack
	if _, err := capture.RunForOutput(repack); err != nil {
		return err
	}
	return c.storePack(ctx, pack)
}

// storePack adds a pack to the repository. git reads it from a file, and so finishes even if this process is killed.
func (c *Checkout) storePack(ctx context.Context, pack *os.File) error {
	if size, err := pack.Seek(0, io.SeekEnd); err != nil || size == 0 {
		return err
	}
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return err
	}
	store := c.repo.Command(context.WithoutCancel(ctx), "index-pack", "--stdin")
	store.Stdin = pack
	_, err := capture.RunForOutput(store)
	return err
}

// runPipeline runs "from | to".
func runPipeline(from, to *exec.Cmd) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	from.Stdout, to.Stdin = w, r
	sent := make(chan error, 1)
	go func() {
		_, err := capture.RunForOutput(from)
		_ = w.Close()
		sent <- err
	}()
	_, err = capture.RunForOutput(to)
	_ = r.Close()
	return errors.Join(err, <-sent)
}

// updateBranch moves the branch to tip. If that would lose commits, it creates another branch, and returns that branch's name
// with the error.
func (c *Checkout) updateBranch(ctx context.Context, tip string) (string, error) {
	update := func(name, old string) error {
		_, err := c.repo.Run(ctx, "update-ref", "--no-deref", "-m", "srtkit: commits from a sandbox", heads+name, tip, old)
		return err
	}
	err := c.checkMovable(ctx)
	if err == nil && c.initialTip != "" {
		_, err = c.repo.Run(ctx, "merge-base", "--is-ancestor", c.initialTip, tip)
		if getExitCode(err) == 1 {
			err = errors.New("the update would drop commits from the branch")
		}
	}
	if err == nil {
		err = update(c.Name, c.initialTip)
	}
	if err == nil {
		return c.Name, nil
	}
	err = fmt.Errorf("cannot move branch %s: %w", c.Name, err)
	fallback := generateName()
	if fallbackErr := update(fallback, ""); fallbackErr != nil {
		return "", errors.Join(err, fallbackErr)
	}
	return fallback, err
}
