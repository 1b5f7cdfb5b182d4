package advice

import (
	"path/filepath"
	"regexp"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A toolchain describes the jobs that one preset is for.
type toolchain struct {
	preset   settings.Preset
	programs pattern // the executables that make its calls
	paths    pattern // the caches that the preset replaces

	// These match command lines: any of its own, those that write to the project, and those that use a registry.
	commands, writes, installs pattern
}

type pattern = func() *regexp.Regexp

// matchCommand matches a script in which some command begins with start.
func matchCommand(start string) pattern {
	return lazy.Regexp(`(^|[;&|(\n])\s*(\S+=\S* +)*(\S*/)?(` + start + `)($|[\s;&|)])`)
}

var goModuleCache = lazy.Regexp(`/pkg/mod/(cache|golang\.org)(/|$)`)

var toolchains = []toolchain{
	{
		settings.PresetGo, lazy.Regexp(`^(go|gopls|.*\.test)$`), lazy.Regexp(`/(go-build|go/telemetry|go/pkg|\.cache/(golangci-lint|staticcheck|gopls))(/|$)`),
		matchCommand(`go|golangci-lint|staticcheck`), matchCommand(`go (build|generate|get|fmt|fix|work|mod (init|tidy|vendor|edit))`), matchCommand(`go (get|mod (tidy|download)|(run|install) \S+@\S+)`),
	},
	{
		settings.PresetNode, lazy.Regexp(`^(node|nodejs|pnpm)$`), lazy.Regexp(`/(\.npm|pnpm/store|\.pnpm-store|\.yarn/berry|\.cache/(yarn|pnpm|ms-playwright))(/|$)`),
		matchCommand(`p?np[mx]|yarn|tsx|jest|vitest`), matchCommand(`(p?npm|yarn) (i|install|ci|add|update|uninstall|remove|pack|(run )?build)`),
		matchCommand(`(p?npm|yarn) (i|install|ci|add|update|dlx|view)|npx (-y|--yes)`),
	},
	{
		settings.PresetPython, lazy.Regexp(`^(python|pypy)[\d.]*$`), lazy.Regexp(`/(\.cache/(pip|uv)|__pycache__|\.venv)(/|$)`),
		matchCommand(`pip[\d.]*|pytest|uvx?|python[\d.]* -m (venv|pip|pytest)`), matchCommand(`uv (add|lock|sync)`),
		matchCommand(`(python[\d.]* -m |uv )?pip[\d.]*( -\S+)* install|uv (add|lock|sync)`),
	},
	{
		settings.PresetRust, lazy.Regexp(`^(cargo|rustc|rustup)$`), lazy.Regexp(`/(\.cargo|\.rustup)(/|$)`),
		matchCommand(`cargo`), matchCommand(`cargo( [-+]\S+)* (add|update|fmt|fix|init|build|run|test|check|clippy|bench|doc|[bcrt])`), matchCommand(`cargo (add|update|fetch|install)`),
	},
	{
		settings.PresetJava, lazy.Regexp(`^(java|javac)$`), lazy.Regexp(`/(\.m2|\.gradle|hsperfdata_[^/]*)(/|$)`),
		matchCommand(`javac?|mvnw?`), matchCommand(`javac|mvnw?( -\S+)* (clean|compile|test|package|verify|install)`), matchCommand(`mvnw?`),
	},
}

// findPresetByPath returns a preset, not yet in use, that keeps commands from needing a path.
func (s Situation) findPresetByPath(path string) settings.Preset {
	for _, t := range toolchains {
		if s.lacksPreset(t.preset) && t.paths().MatchString(path) {
			return t.preset
		}
	}
	return ""
}

// findPresetByProgram returns a preset, not yet in use, for the program that was denied.
func (s Situation) findPresetByProgram(d violation.Denial) settings.Preset {
	for _, t := range toolchains {
		if s.lacksPreset(t.preset) && t.programs().MatchString(filepath.Base(d.Program)) {
			return t.preset
		}
	}
	return ""
}
