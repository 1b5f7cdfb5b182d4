package srtexec

import (
	"context"
	"os/exec"

	"github.com/srtkit/srtkit/internal/branch"
	"github.com/srtkit/srtkit/internal/command"
)

// A Branch makes commands that work in a private checkout of a git repository.
// They can write all of the checkout and none of the repository. Only what they
// commit to the branch comes back, by [Branch.Land] or [Branch.Merge].
//
// Commands may run at the same time, and so may Branches with different names.
type Branch struct {
	// Name is the branch's.
	Name string

	// Dir is the place in the checkout that matches Config.Dir, and the
	// default Dir of commands. Commands can write the checkout's .git, so run
	// git there only through the Branch.
	Dir string

	// Root is the top of the checkout.
	Root string

	// Resumed says that Dir holds the work that an earlier Branch kept.
	Resumed bool

	// SetAside is empty unless an earlier Branch kept work, and the repository's
	// branch has been deleted or reset since. This Branch then starts afresh, and
	// OpenBranch with the name SetAside resumes that work.
	SetAside string

	checkout *branch.Checkout
}

// A Landing says where the work of a [Branch] is. A field that does not apply is empty.
type Landing struct {
	Branch     string // the repository's branch that holds the commits
	Commit     string // their tip
	MergedInto string // the branch that they were merged into
	Kept       string // the checkout, unless it was removed
	Why        string // what Kept holds that the repository does not
}

// OpenBranch checks out a branch of the repository that holds config.Dir. A new
// branch starts from HEAD, without uncommitted changes. An empty name makes one
// up. The context bounds only the set-up.
//
// The checkout gets the submodules that the repository has checked out, and its
// own copy of ignored dependencies such as node_modules and virtual environments.
//
// A rule about a path in the repository holds for its copy in the checkout too.
func OpenBranch(ctx context.Context, config Config, name string) (*Branch, error) {
	plan, err := branch.NewPlan(ctx, config.toPolicy(), name)
	if err != nil {
		return nil, command.PrefixError(err)
	}
	c, err := plan.Open(ctx)
	if err != nil {
		return nil, command.PrefixError(err)
	}
	return &Branch{Name: c.Name, Dir: c.Dir, Root: c.Root, Resumed: c.Resumed, SetAside: c.SetAside, checkout: c}, nil
}

// Command is [Sandbox.Command] in the checkout.
func (b *Branch) Command(name string, arg ...string) *exec.Cmd {
	return b.CommandContext(context.Background(), name, arg...)
}

// CommandContext is [exec.CommandContext] in the checkout.
func (b *Branch) CommandContext(ctx context.Context, name string, arg ...string) *exec.Cmd {
	return b.checkout.Command(ctx, name, arg)
}

// Open is [Sandbox.Open] in the checkout. The Instance ends when b is closed.
func (b *Branch) Open(ctx context.Context) (*Instance, error) {
	broker, err := b.checkout.Instance(ctx)
	if err != nil {
		return nil, command.PrefixError(err)
	}
	return (*Instance)(broker), nil
}

// Land puts the commits on the repository's branch, and closes b. Wait for all
// commands first. The checkout is removed unless it holds other work, such as
// uncommitted changes or output that git ignores. Caches, and the dependencies
// that OpenBranch copied, are not work. The Landing is valid even with an error.
func (b *Branch) Land(ctx context.Context) (Landing, error) {
	return b.finishCheckout(ctx, branch.Land)
}

// Salvage is the same as Land.
func (b *Branch) Salvage(ctx context.Context) (Landing, error) { return b.Land(ctx) }

// Merge is Land, and then merges the commits into the branch that the
// repository had checked out at OpenBranch. If there is a conflict, other work
// in the checkout, or a change to a file that the policy protects, the user's
// working tree is left as it is, and the error says why. Output that git ignores
// keeps the checkout, and does not prevent the merge.
func (b *Branch) Merge(ctx context.Context) (Landing, error) {
	return b.finishCheckout(ctx, branch.Merge)
}

func (b *Branch) finishCheckout(ctx context.Context, goal branch.Goal) (Landing, error) {
	landing, err := b.checkout.Finish(ctx, goal)
	return Landing(landing), command.PrefixError(err)
}

// Close ends the commands. Unless Land or Merge came first, the checkout is
// kept, and the next OpenBranch of this Name resumes it.
func (b *Branch) Close() error { return command.PrefixError(b.checkout.Close()) }
