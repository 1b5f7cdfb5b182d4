package runconfig

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Check returns the plan of the sandbox that srtrun would start in dir, or the
// reason why it would not. It starts nothing and changes nothing.
func (o *Options) Check(ctx context.Context, dir string, getenv func(name string) string) (plan srtexec.Plan, err error) {
	dir, err = paths.ResolveDir(dir)
	if err != nil {
		return plan, fmt.Errorf("resolve the working directory: %w", err)
	}
	_, config, err := o.Resolve(dir, getenv)
	if err != nil {
		return plan, err
	}
	plan, err = o.Plan(ctx, config)
	if err != nil || o.IsOnBranch() { // a checkout has to be made before more can be said
		return plan, err
	}
	target := policy.Target{Dir: dir, HasGuard: sandbox.CheckGuardSupport() == nil}
	if len(o.Command) > 0 {
		target.Program = findProgram(o.Command[0], dir)
	}
	spec, err := policy.Compile(policy.Config{Config: settings.Config{Settings: plan.Settings, AllowDevices: o.Devices}}, target)
	if err != nil || target.Program == "" {
		return plan, err
	}
	return plan, spec.NewView().CheckVisible(target.Program)
}

// findProgram returns the file that a command in dir would run, or "" if there is none here.
func findProgram(name, dir string) string {
	if strings.Contains(name, "/") {
		name = paths.JoinUncleaned(dir, name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return ""
	}
	return path
}

// Plan returns what config comes to, in place or on a branch.
func (o *Options) Plan(ctx context.Context, config srtexec.Config) (srtexec.Plan, error) {
	if !o.IsOnBranch() {
		return config.Plan()
	}
	plan, err := config.BranchPlan(ctx, o.Branch)
	if err == nil && o.Merge && plan.MergeInto == "" {
		err = errors.New("HEAD is detached, so there is no branch to merge into")
	}
	return plan, err
}

// IsHiddenByDefault reports whether a command in dir needs a rule to read path.
func IsHiddenByDefault(path, dir string) bool {
	spec, err := policy.Compile(policy.Config{}, policy.Target{Dir: dir, HasGuard: true})
	return err == nil && spec.NewView().GetKind(path) == visibility.Hidden
}
