package runconfig

import (
	"fmt"
	"os"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec"
)

// Resolve returns the choices that win for srtrun in dir, given its variables,
// and the sandbox that they describe. It starts nothing and changes nothing.
func (o *Options) Resolve(dir string, getenv func(name string) string) (Config, srtexec.Config, error) {
	chosen, err := Load(o.Choices, dir, getenv)
	if err == nil {
		err = o.Rules.checkEffective(dir)
	}
	if err != nil {
		return Config{}, srtexec.Config{}, err
	}
	config := srtexec.Config{
		Settings:     o.Rules.AddTo(chosen.Policy, dir),
		Presets:      slices.Concat(chosen.Presets.Value, o.Presets),
		Dir:          dir,
		AllowEnv:     chosen.AllowEnv.Value,
		CLIPath:      chosen.CLIPath.Value,
		Monitor:      true,
		Limits:       o.Limits,
		HomeName:     o.HomeName,
		AllowDevices: o.Devices,
	}
	if chosen.Debug.Value {
		config.Debug = os.Stderr
	}
	for _, file := range o.EnvFiles {
		file = paths.JoinUncleaned(dir, file)
		env, err := ReadEnvFile(file)
		if err != nil {
			return Config{}, srtexec.Config{}, fmt.Errorf("-env-file: %w", err)
		}
		config.Env = append(config.Env, env...)
		config.Settings.Sources = append(settingsfile.ResolveSources(file), config.Settings.Sources...)
	}
	return chosen, config, nil
}
