package srtexec

import (
	"context"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/branch"
	"github.com/srtkit/srtkit/internal/command"
)

// A Plan is what a [Config] comes to once its presets are applied.
type Plan struct {
	// Settings is the policy, with the presets' rules.
	Settings Settings
	// Presets says what each preset adds.
	Presets []PresetGrant
	// Env names the variables that commands get. It never holds a value.
	Env []string
	// Checkout is where a [Branch] would work, and MergeInto the branch that
	// [Branch.Merge] would change, which is empty if HEAD is detached. Only
	// [Config.BranchPlan] sets them.
	Checkout, MergeInto string
}

// A PresetGrant is what one preset adds to a [Plan].
type PresetGrant struct {
	Name       Preset   `json:"name"`                 // the preset
	AllowRead  []string `json:"allowRead,omitempty"`  // absolute paths
	AllowWrite []string `json:"allowWrite,omitempty"` // absolute paths
	DenyWrite  []string `json:"denyWrite,omitempty"`  // absolute paths
	Env        []string `json:"env,omitempty"`        // the names of the variables that it sets
}

// Plan returns what [New] would set up. It starts no sandbox and changes nothing.
func (c Config) Plan() (Plan, error) {
	plan, err := command.NewPlan(c.toPolicy())
	if err != nil {
		return Plan{}, command.PrefixError(err)
	}
	return newPlan(plan), nil
}

// BranchPlan is Plan for [OpenBranch].
func (c Config) BranchPlan(ctx context.Context, name string) (Plan, error) {
	checkout, err := branch.NewPlan(ctx, c.toPolicy(), name)
	if err != nil {
		return Plan{}, command.PrefixError(err)
	}
	plan, err := command.NewPlan(checkout.Config)
	if err != nil {
		return Plan{}, command.PrefixError(err)
	}
	shown := newPlan(plan)
	shown.Checkout = checkout.Root
	shown.MergeInto = checkout.Target
	return shown, nil
}

func newPlan(plan command.Plan) Plan {
	shown := Plan{Settings: plan.Settings, Env: environ.ListNames(plan.Environ())}
	for _, g := range plan.Grants {
		shown.Presets = append(shown.Presets, PresetGrant{g.Preset, g.AllowRead, g.AllowWrite, g.DenyWrite, environ.ListNames(g.Env)})
	}
	return shown
}
