// Package runconfig works out srtrun's configuration from flags, variables and
// files, and keeps the record of which repositories' files the user trusts.
package runconfig

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Variables that users set, beside host.CLIVar and host.SettingsVar.
const (
	DebugVar    = "SRTKIT_DEBUG"
	AllowEnvVar = "SRTKIT_ALLOW_ENV"
)

// A Choice is a value, and who chose it. With no Source, nobody has.
type Choice[T any] struct {
	Value  T      `json:"value"`
	Source string `json:"source"`
}

func (c Choice[T]) withFallback(next Choice[T]) Choice[T] {
	if c.Source != "" {
		return c
	}
	return next
}

// Choices is what can be configured.
type Choices struct {
	CLIPath  Choice[string]   `json:"cliPath"`
	Settings Choice[string]   `json:"settings"`
	Debug    Choice[bool]     `json:"debug"`
	AllowEnv Choice[[]string] `json:"allowEnv"`

	// Presets come from a variable or a file. Those of -preset are added to them.
	Presets Choice[[]settings.Preset] `json:"configuredPresets"`
}

func (c Choices) withFallback(next Choices) Choices {
	return Choices{c.CLIPath.withFallback(next.CLIPath), c.Settings.withFallback(next.Settings), c.Debug.withFallback(next.Debug), c.AllowEnv.withFallback(next.AllowEnv), c.Presets.withFallback(next.Presets)}
}

// A Config is the choices that won, and the policy that they name.
type Config struct {
	Choices
	Policy settings.Settings
}

// Load puts flags before the variables, the repository's file, the user's file
// and the defaults. No command under the policy can change those files.
func Load(flags Choices, dir string, getenv func(name string) string) (Config, error) {
	variables, err := readVariables(getenv)
	if err != nil {
		return Config{}, err
	}
	repo, err := readRepoConfig(dir)
	if err == nil {
		err = repo.checkTrusted()
	}
	if err != nil {
		return Config{}, err
	}
	user, err := readUserConfig()
	if err != nil {
		return Config{}, err
	}
	const byDefault = "default"
	c := Config{Choices: flags.withFallback(variables).withFallback(repo.Choices).withFallback(user).withFallback(Choices{
		Choice[string]{"", byDefault}, Choice[string]{host.SettingsFile(), byDefault},
		Choice[bool]{false, byDefault}, Choice[[]string]{[]string{}, byDefault},
		Choice[[]settings.Preset]{[]settings.Preset{}, byDefault},
	})}
	c.Policy, err = readPolicy(c.Settings, repo, dir)
	if err != nil {
		return Config{}, err
	}
	// A file that was overridden in this run may apply in the next, so it is protected too.
	// So are the places where a new .srtkit.json would be found before the trusted one.
	others := settingsfile.ResolveSources(repo.path, repo.Settings.Value, repo.CLIPath.Value, GetUserFile(), user.Settings.Value, user.CLIPath.Value)
	c.Policy.Sources = slices.Concat(others, repo.missingPaths, c.Policy.Sources)
	return c, nil
}

// ReadFileChoices returns what the files choose for a command in dir, which may be
// "", trusted or not. It passes over what Load would refuse, so it is only for checkers.
func ReadFileChoices(dir string) Choices {
	var repo repoConfig
	if dir != "" {
		repo, _ = readRepoConfig(dir)
	}
	user, _ := readUserConfig()
	return repo.withFallback(user)
}

// GetSettingsFile returns the settings file that the repository's file in dir names,
// trusted or not, or else what is wrong with that file.
func GetSettingsFile(dir string) (string, error) {
	repo, err := readRepoConfig(dir)
	return repo.Settings.Value, err
}

func readPolicy(file Choice[string], repo repoConfig, dir string) (s settings.Settings, err error) {
	switch {
	case file.Value == "":
		return s, nil
	case file == repo.Settings:
		return settingsfile.Load(file.Value, repo.content[file.Value]) // the very bytes that were trusted
	}
	path := paths.JoinUncleaned(dir, file.Value)
	data, err := jsonfile.ReadBytes(path)
	if err != nil {
		return s, fmt.Errorf("settings (from %s): %w", file.Source, err)
	}
	return settingsfile.Load(path, data)
}

// GetUserFile returns the path of the user's own configuration.
func GetUserFile() string { return filepath.Join(host.ConfigDir(), "config.json") }

// readVariables takes an empty variable for an unset one, as srtexec does.
func readVariables(getenv func(name string) string) (c Choices, err error) {
	if value := getenv(host.CLIVar); value != "" {
		c.CLIPath = Choice[string]{value, "$" + host.CLIVar}
	}
	if value := getenv(host.SettingsVar); value != "" {
		c.Settings = Choice[string]{value, "$" + host.SettingsVar}
	}
	if value := getenv(AllowEnvVar); value != "" {
		c.AllowEnv = Choice[[]string]{SplitList(value), "$" + AllowEnvVar}
	}
	if value := getenv(host.PresetsVar); value != "" {
		c.Presets.Source = "$" + host.PresetsVar
		c.Presets.Value, err = parsePresets(value)
		if err != nil {
			return c, fmt.Errorf("%s: %w", host.PresetsVar, err)
		}
	}
	if value := getenv(DebugVar); value != "" {
		c.Debug.Source = "$" + DebugVar
		c.Debug.Value, err = strconv.ParseBool(value)
		if err != nil {
			return c, fmt.Errorf("%s takes 1, true, 0 or false, not %q", DebugVar, value)
		}
	}
	return c, nil
}

// SplitList splits at commas, and drops the space around each item.
func SplitList(list string) []string {
	items := []string{}
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}
