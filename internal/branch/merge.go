package branch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/srtkit/srtkit/internal/host"
)

// mergeBranch computes the merge commit without touching the working tree, which is then only fast-forwarded. git rejects a
// fast-forward that would overwrite the user's changes.
func (c *Checkout) mergeBranch(ctx context.Context, tip string) error {
	if c.Target == "" {
		return errors.New("HEAD is detached, so there is no branch to merge into")
	}
	lock := flock.New(filepath.Dir(c.slot), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	lockCtx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	if _, err := lock.TryLockContext(lockCtx, 10*time.Millisecond); err != nil {
		return fmt.Errorf("waiting for another merge: %w", err)
	}
	if now, err := c.getCurrentBranch(ctx); err != nil || now != c.Target {
		return errors.Join(fmt.Errorf("%s is no longer checked out at %s", c.Target, c.repo.Top), err)
	}
	head, err := c.repo.Run(ctx, "rev-parse", "--verify", "HEAD^{commit}")
	if err != nil {
		return err
	}
	result, err := c.createMergeCommit(ctx, head, tip)
	if err != nil || result == head {
		return err
	}
	if err := c.checkUnprotected(ctx, head, result); err != nil {
		return err
	}
	// A merge that was interrupted would leave the user's files half changed, so it cannot be cancelled.
	_, err = c.repo.Run(context.WithoutCancel(ctx), "merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", result)
	return err
}

// createMergeCommit returns a commit that has both head and tip in its history.
func (c *Checkout) createMergeCommit(ctx context.Context, head, tip string) (string, error) {
	base, err := c.repo.Run(ctx, "merge-base", head, tip)
	switch {
	case getExitCode(err) == 1:
		return "", fmt.Errorf("%s and %s have no history in common", c.Name, c.Target)
	case err != nil:
		return "", err
	case base == tip:
		return head, nil
	case base == head:
		return tip, nil
	}
	out, err := c.repo.Run(ctx, "merge-tree", "--write-tree", "--no-messages", "--name-only", "-z", head, tip)
	tree, conflicts, _ := strings.Cut(out, "\x00")
	if getExitCode(err) == 1 && conflicts != "" {
		return "", fmt.Errorf("%s conflicts with %s in %s", c.Name, c.Target, formatFileList(splitNUL(conflicts)))
	} else if err != nil {
		return "", fmt.Errorf("git merge-tree, which needs git 2.38: %w", err)
	}
	return c.repo.Run(ctx, "commit-tree", "-p", head, "-p", tip, "-m", "Merge branch '"+c.Name+"'", tree)
}

func (c *Checkout) checkUnprotected(ctx context.Context, from, to string) error {
	hosts := append(slices.Clone(c.Config.Settings.Sources), host.ConfigDir(), host.DefaultSettingsFile(), host.SettingsFile(), c.Config.CLIPath)
	for _, path := range append(hosts, listHostPrograms(c.repo.Top)...) {
		if abs, err := filepath.Abs(path); path != "" && err == nil {
			c.protected.add(abs, false)
		}
	}
	out, err := c.repo.Run(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", from, to)
	if touched := slices.DeleteFunc(splitNUL(out), func(file string) bool { return !c.protected.matchesFile(c.repo.Top, file) }); len(touched) > 0 {
		return fmt.Errorf("the commits change %s, which the sandbox may not write; review them, and merge by hand", formatFileList(touched))
	}
	return err
}

func splitNUL(s string) []string { return strings.FieldsFunc(s, func(r rune) bool { return r == 0 }) }

// formatFileList quotes the first five of files, which are untrusted.
func formatFileList(files []string) string {
	const few = 5
	text := strings.Trim(fmt.Sprintf("%q", files[:min(len(files), few)]), "[]")
	if len(files) > few {
		text += fmt.Sprintf(" and %d more", len(files)-few)
	}
	return text
}
