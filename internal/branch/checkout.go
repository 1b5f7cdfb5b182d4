package branch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Checkout is an open Plan.
type Checkout struct {
	*Plan
	Resumed  bool
	SetAside string // the name under which a stale checkout of this branch is now kept, or ""

	broker      *command.Broker
	lock        *flock.Flock
	initialTip  string   // the repository's branch at Open, or "" if it had none
	baseObjects []string // see startFile
	record      record

	mu     sync.Mutex
	closed bool
}

// Open creates the checkout, or resumes the one that was kept.
func (p *Plan) Open(ctx context.Context) (_ *Checkout, err error) {
	if err := p.checkMovable(ctx); err != nil {
		return nil, fmt.Errorf("%w; name another branch, and merge it", err)
	}
	c := &Checkout{Plan: p}
	c.broker, err = command.New(p.Config)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			if c.lock != nil && !c.Resumed {
				_ = c.removeSlot() // the next Open tries again
			}
			_ = c.Close()
		}
	}()
	c.lock, err = p.lockSlot()
	if err != nil {
		return nil, err
	}
	if err := c.resumeOrCreate(ctx); err != nil {
		return nil, err
	}
	if paths.ResolveExisting(p.Dir) != p.Dir {
		return nil, fmt.Errorf("%s leads through a symbolic link; start from the top of the repository", p.Dir)
	}
	root, err := os.OpenRoot(p.Root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return c, root.MkdirAll("."+strings.TrimPrefix(p.Dir, p.Root), 0o777) // the directory is missing if git tracks nothing in it
}

func (c *Checkout) resumeOrCreate(ctx context.Context) error {
	if err := c.loadState(); err != nil {
		return err
	}
	refs, err := c.readRefs(ctx)
	if err == nil && c.isStale(ctx) {
		err = c.setAside()
	}
	if err != nil {
		return err
	}
	hasMoved := c.record.Seen != c.initialTip
	c.record.Seen = c.initialTip
	if c.Resumed && hasMoved {
		c.fastForward(ctx)
	}
	if c.Resumed {
		return c.record.write(c.slot)
	}
	return c.createCheckout(ctx, refs)
}

// fastForward gives a resumed checkout the commits that the branch has gained
// since. If that is impossible, Finish puts the checkout's commits on a new branch.
func (c *Checkout) fastForward(ctx context.Context) {
	const script = `[ "$(git symbolic-ref HEAD)" = "$1" ] && git merge --quiet --ff-only --no-overwrite-ignore "$2"`
	_, _ = capture.RunForOutput(c.newSandboxCommand(ctx, nil, "sh", "-c", script, "sh", heads+c.record.Ref, c.initialTip))
}

func (p *Plan) lockSlot() (*flock.Flock, error) {
	for {
		if err := os.MkdirAll(p.slot, 0o700); err != nil {
			return nil, err
		}
		lock := flock.New(p.slot, flock.SetFlag(os.O_RDONLY))
		locked, err := lock.TryLock()
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case !locked:
			return nil, fmt.Errorf("another run is working on branch %s, in %s", p.Name, p.Root)
		}
		// The previous holder may have removed the directory just before unlocking it.
		held, _ := lock.Stat()
		if now, err := os.Stat(p.slot); err == nil && os.SameFile(held, now) {
			return lock, nil
		}
		_ = lock.Close()
	}
}

// readRefs sets c.initialTip, and returns the other refs as "object name".
func (c *Checkout) readRefs(ctx context.Context) (others []string, err error) {
	out, err := c.repo.Run(ctx, "for-each-ref", "--format=%(objectname) %(refname) %(symref)", "refs/heads", "refs/tags", "refs/remotes")
	own := heads + c.Name
	for line := range strings.Lines(out) {
		switch fields := strings.Split(strings.TrimSuffix(line, "\n"), " "); {
		case len(fields) != 3:
		case fields[1] == own && fields[2] != "":
			return nil, fmt.Errorf("branch %s is another name for %s", c.Name, fields[2])
		case fields[1] == own:
			c.initialTip = fields[0]
		case strings.HasPrefix(fields[1], own+"/") || strings.HasPrefix(own, fields[1]+"/"):
			return nil, fmt.Errorf("git cannot have a branch %s beside %s", c.Name, strings.TrimPrefix(fields[1], heads))
		default:
			others = append(others, fields[0]+" "+fields[1])
		}
	}
	return others, err
}

func (c *Checkout) createCheckout(ctx context.Context, refs []string) (err error) {
	base := c.initialTip
	if base == "" {
		base, err = c.repo.Run(ctx, "rev-parse", "--quiet", "--verify", "HEAD^{commit}")
		if getExitCode(err) == 1 {
			return fmt.Errorf("%s has no commit for a branch to start from", c.repo.Top)
		} else if err != nil {
			return err
		}
	}
	if err := rundir.RemoveAll(c.Root); err != nil { // a set-up that was killed
		return err
	}
	if remote := c.findPromisorRemote(ctx); remote != "" {
		if err := c.fetchFiles(ctx, remote, base); err != nil {
			return err
		}
	}
	if err := c.writeGitDir(base, refs); err != nil {
		return err
	}
	if err := c.checkoutFiles(ctx); err != nil {
		return err
	}
	if err := c.copyDependencies(ctx); err != nil {
		return err
	}
	if err := c.record.write(c.slot); err != nil {
		return err
	}
	c.baseObjects = []string{base}
	for _, ref := range refs {
		c.baseObjects = append(c.baseObjects, ref[:len(base)])
	}
	return os.WriteFile(filepath.Join(c.slot, startFile), []byte(strings.Join(c.baseObjects, "\n")+"\n"), 0o600)
}

var configEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// writeGitDir does the work of `git init`. Of the user's configuration it takes
// only their name, since the rest may hold tokens, and names programs.
func (c *Checkout) writeGitDir(base string, refs []string) error {
	const sha1Digits = 40
	config := "[core]\n\trepositoryFormatVersion = 0\n"
	if len(base) > sha1Digits {
		config = "[core]\n\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = sha256\n"
	}
	userSettings := hostgit.ConfigReader{Home: host.Home()}.Resolve(c.repo)
	for _, key := range []string{"name", "email"} {
		if value := git.GetValue(userSettings, "user."+key); value != "" {
			config += fmt.Sprintf("[user]\n\t%s = \"%s\"\n", key, configEscaper.Replace(value))
		}
	}
	files := map[string]string{
		"HEAD": "ref: " + heads + c.Name + "\n", heads + c.Name: base + "\n", "config": config + c.submoduleConfig(),
		"packed-refs": strings.Join(append(refs, ""), "\n"), "objects/info/alternates": c.getObjectDir() + "\n",
	}
	for _, name := range []string{"shallow", "info/exclude"} {
		if content, err := privatefd.ReadRegular(filepath.Join(c.repo.Common, name), hostgit.MaxIndexSize); err == nil {
			files[name] = string(content)
		}
	}
	slot, err := os.OpenRoot(c.slot)
	if err != nil {
		return err
	}
	defer slot.Close()
	gitDir := filepath.Join(filepath.Base(c.Root), ".git")
	err = slot.MkdirAll(filepath.Join(gitDir, "hooks"), 0o777)
	for name, content := range files {
		path := filepath.Join(gitDir, name)
		err = errors.Join(err, slot.MkdirAll(filepath.Dir(path), 0o777), slot.WriteFile(path, []byte(content), 0o666))
	}
	return err
}

// checkoutFiles checks the files out, in a sandbox that has none of the user's rules and
// starts outside the checkout. Either would keep git from writing some of them.
func (c *Checkout) checkoutFiles(ctx context.Context) error {
	config := policy.Config{
		Config: settings.Config{
			Settings: c.Config.Settings, Home: c.Config.Home, CLIPath: c.Config.CLIPath, Debug: c.Config.Debug, Env: []string{"GIT_LFS_SKIP_SMUDGE=1"},
		},
		Checkout: c.Root, KeepWorker: true,
	}
	config.Settings.Filesystem = settings.Filesystem{
		AllowGitConfig: config.Settings.Filesystem.AllowGitConfig, // with the same value, this sandbox and the commands' can share a worker
		Literal:        settings.Paths{AllowWrite: []string{c.Root}},
	}
	config.Settings.Filesystem.Literal.AllowRead = c.listBorrowedPaths()
	config.Caches = []string{c.Root} // it holds nothing to protect yet, and a mount is faster than the guard
	b, err := command.New(config)
	if err != nil {
		return err
	}
	defer b.Close()
	cmd := b.Command(ctx, "sh", append([]string{"-c", fillScript, "sh"}, c.fillArguments()...))
	cmd.Dir = filepath.Join(c.slot, "empty")
	if err := os.MkdirAll(cmd.Dir, 0o700); err != nil {
		return err
	}
	defer os.Remove(cmd.Dir)
	_, err = capture.RunForOutput(cmd)
	if err != nil && cmd.Process != nil {
		return fmt.Errorf("cannot check out %s: %w", c.Name, err)
	}
	return err
}

// Command returns a sandboxed command in the checkout.
func (c *Checkout) Command(ctx context.Context, name string, args []string) *exec.Cmd {
	cmd := c.broker.Command(ctx, name, args)
	cmd.Dir = c.Dir
	return cmd
}

// Instance starts a sandbox in the checkout that several commands can share.
func (c *Checkout) Instance(ctx context.Context) (*command.Broker, error) {
	return c.broker.Open(ctx, c.Dir)
}

// removeSlot deletes startFile first, so that a checkout that is half removed is never resumed.
func (c *Checkout) removeSlot() error {
	if err := os.Remove(filepath.Join(c.slot, startFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return rundir.RemoveAll(c.slot)
}

// Close ends the commands, and leaves the checkout where it is.
func (c *Checkout) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.close()
}

func (c *Checkout) close() error {
	c.closed = true
	err := c.broker.Close()
	if c.lock != nil {
		_ = c.lock.Close()
	}
	return err
}
