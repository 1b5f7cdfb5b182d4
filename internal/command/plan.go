// Package command makes exec.Cmd values, and does the caller's part when one is
// started: it readies a sandbox, takes the launcher's call, and ties the two together.
package command

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/preset"
	"github.com/srtkit/srtkit/internal/sandbox"
)

// A Plan is a configuration to which its presets have been applied.
type Plan struct {
	policy.Config
	Grants []preset.Grant
}

// NewPlan changes nothing on disk, and leaves the caller's slices and maps as they are.
func NewPlan(config policy.Config) (Plan, error) {
	config.AllowEnv, config.Env = slices.Clone(config.AllowEnv), slices.Clone(config.Env)
	for _, pattern := range config.AllowEnv {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" || strings.Contains(pattern, "=") {
			name, _, _ := strings.Cut(pattern, "=")
			return Plan{}, fmt.Errorf("AllowEnv takes names, or patterns such as AWS_*, without values; check %q", name)
		}
	}
	grants, err := preset.ListGrants(config, sandbox.CheckGuardSupport())
	config.Presets = nil // grants has them expanded
	for _, g := range grants {
		config.Settings = g.AddTo(config.Settings)
		config.Claims = slices.Concat(config.Claims, g.Claims)
		config.Redacted = slices.Concat(config.Redacted, g.Redacted)
		config.LazyGrants = slices.Concat(config.LazyGrants, g.LazyGrants)
		config.Presets = append(config.Presets, g.Preset)
		config.TmpSockets = config.TmpSockets || g.Sockets
		config.PrivateTmp = config.PrivateTmp || g.PrivateTmp
		if g.Cache != "" {
			config.Caches = append(slices.Clip(config.Caches), g.Cache)
		}
	}
	return Plan{config, grants}, err
}

// Environ returns the default environment of a command.
func (p Plan) Environ() []string {
	env := []string{}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		// With a home of its own, the command has its own ~/.config too.
		if environ.IsForwarded(p.AllowEnv, name) && (p.Home == "" || name != "HOME" && name != "XDG_CONFIG_HOME") {
			env = append(env, entry)
		}
	}
	if p.Home != "" {
		env = append(env, "HOME="+p.Home)
	}
	for _, g := range p.Grants {
		env = environ.Merge(env, g.Env)
	}
	return environ.Merge(env, p.Env)
}
