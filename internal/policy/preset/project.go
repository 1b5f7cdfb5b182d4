package preset

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A manifest identifies the projects of one toolchain.
type manifest struct {
	preset  settings.Preset
	program string // the preset is skipped unless this is installed; "" if it needs none
	files   []string
}

var manifests = []manifest{
	{settings.PresetGo, "go", []string{"go.mod", "go.work"}},
	{settings.PresetNode, "", []string{"package.json"}},
	{settings.PresetPython, "", []string{"pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile", "tox.ini", "pytest.ini"}},
	{settings.PresetRust, "", []string{"Cargo.toml"}},
	{settings.PresetJava, "", []string{"pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"}},
}

// Expand returns names, sorted, with the presets that PresetProject stands for in dir.
// Without the guard, that is not PresetGit, since .git must then stay read-only.
func Expand(names []settings.Preset, dir string, hasGuard bool) []settings.Preset {
	expanded := slices.Clone(names)
	if slices.Contains(names, settings.PresetProject) {
		expanded = append(expanded, settings.PresetWorkDir)
		top := findProjectRoot(dir)
		if hasGuard && hostgit.FindTop(dir) == top {
			expanded = append(expanded, settings.PresetGit)
		}
		found := listProjectFiles(top, dir)
		for _, m := range manifests {
			if slices.ContainsFunc(m.files, func(name string) bool { return found[name] }) && (m.program == "" || host.FindTool(m.program) != "") {
				expanded = append(expanded, m.preset)
			}
		}
	}
	slices.Sort(expanded)
	return slices.Compact(expanded)
}

// findProjectRoot returns the top of the repository that holds dir, or dir if there
// is none. A repository of dotfiles, which holds the home directory, does not count.
func findProjectRoot(dir string) string {
	if top := hostgit.FindTop(dir); top != "" && !paths.IsWithin(paths.ResolveExisting(host.Home()), top) {
		return top
	}
	return dir
}

// listProjectFiles returns the names in the first levels of top, and in each directory from there down to dir.
func listProjectFiles(top, dir string) map[string]bool {
	const searchDepth = 2 // reaches services/api/go.mod
	found := map[string]bool{}
	var list func(dir string, depth int)
	list = func(dir string, depth int) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			found[entry.Name()] = true
			if depth > 0 && entry.IsDir() && entry.Name()[0] != '.' && !slices.Contains([]string{"node_modules", "vendor", "testdata", "target"}, entry.Name()) {
				list(filepath.Join(dir, entry.Name()), depth-1)
			}
		}
	}
	list(top, searchDepth)
	for ; dir != top && paths.IsWithin(dir, top); dir = filepath.Dir(dir) {
		list(dir, 0)
	}
	return found
}
