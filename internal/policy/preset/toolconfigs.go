package preset

import (
	"path/filepath"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// toolConfigs lists, relative to the home directory, the user's settings for each toolchain's formatters and linters.
// Those tools skip a file that they cannot find, so hiding it would silently change their result.
var toolConfigs = map[settings.Preset]string{
	settings.PresetWorkDir: `.editorconfig .clang-format .clang-tidy .shellcheckrc`,
	settings.PresetGo:      `.golangci.yml .golangci.yaml .golangci.toml`,
	settings.PresetNode:    `.prettierrc .prettierrc.json .prettierrc.yaml .browserslistrc`,
	settings.PresetPython: `.config/ruff/ruff.toml .config/ruff/.ruff.toml .config/ruff/pyproject.toml .config/black .config/mypy/config .mypy.ini
		.pylintrc .config/pylintrc .isort.cfg .config/pypoetry/config.toml`,
	settings.PresetRust: `.rustfmt.toml .config/rustfmt/rustfmt.toml .clippy.toml`,
}

// allowToolConfigs shows each of the grant's toolConfigs, filtered if it may hold a credential.
func (p project) allowToolConfigs(g *Grant) {
	for name := range strings.FieldsSeq(toolConfigs[g.Preset]) {
		file := filepath.Join(p.home, name)
		if rest, isXDG := strings.CutPrefix(name, ".config/"); isXDG {
			file = filepath.Join(p.getHomePath("XDG_CONFIG_HOME", ".config"), rest)
		}
		if !paths.Exists(file) {
			continue
		}
		if text := readText(file); policy.MayHoldCredential(text) {
			p.redactInPlace(g, file, filterIndented)
		} else if text != "" {
			p.allowRead(g, file)
		}
	}
}
