package preset

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// venvMarker distinguishes a .venv that a sandbox populated from one that the host created and trusts.
const venvMarker = ".made-in-srtkit"

func grantPython(p project, g *Grant) error {
	dir := p.grantCache(g)
	g.Env = []string{
		"PYTHONPYCACHEPREFIX=" + dir + "/bytecode", "PIP_CACHE_DIR=" + dir + "/pip", "PIP_DISABLE_PIP_VERSION_CHECK=1", "UV_CACHE_DIR=" + dir + "/uv",
	}
	g.Sockets = true
	g.Files = map[string]string{}
	if files := p.listPipConfigs(); !slices.ContainsFunc(files, p.isExplicitlyReadable) {
		g.Files["pip.conf"] = mergePipConfigs(files)
		g.Env = append(g.Env, "PIP_CONFIG_FILE="+dir+"/pip.conf")
	}
	// As the system's file, the user's uv.toml still gives way to the project's.
	file := filepath.Join(p.getHomePath("XDG_CONFIG_HOME", ".config"), "uv/uv.toml")
	if text := readText(file); text != "" && !p.isExplicitlyReadable(file) {
		kept, err := filterTOML(text, nil)
		if err != nil {
			return fmt.Errorf("read %s: %w", file, err)
		}
		g.Files["xdg/uv/uv.toml"] = kept
		g.Env = append(g.Env, "XDG_CONFIG_DIRS="+dir+"/xdg:"+cmp.Or(os.Getenv("XDG_CONFIG_DIRS"), "/etc/xdg"))
	}
	if p.Checkout == "" && !p.hasPreset(settings.PresetWorkDir) && canWrite(p.Dir) {
		g.Claims = []policy.Claim{{Dir: filepath.Join(p.Dir, ".venv"), Marker: venvMarker, Files: map[string]string{".gitignore": "*\n"}}}
	}
	return nil
}

// listPipConfigs returns the user's files, in the order in which pip reads them.
func (p project) listPipConfigs() []string {
	if file := os.Getenv("PIP_CONFIG_FILE"); paths.Exists(file) {
		return []string{file}
	}
	return []string{
		filepath.Join(p.home, ".pip/pip.conf"),
		filepath.Join(p.getHomePath("XDG_CONFIG_HOME", ".config"), "pip/pip.conf"),
		filepath.Join(p.home, "Library/Application Support/pip/pip.conf"),
	}
}

// mergePipConfigs returns the filtered settings of files as one file, in which the last value of each wins.
// pip rejects a file that repeats a section or a key.
func mergePipConfigs(files []string) string {
	sections := map[string]map[string]string{}
	for _, file := range files {
		var section, key string
		for line := range strings.Lines(filterIndented(readText(file))) {
			switch split := strings.IndexAny(line, "=:"); {
			case line[0] == '[':
				section, key = line, ""
				if sections[section] == nil {
					sections[section] = map[string]string{}
				}
			case key != "" && (line[0] == ' ' || line[0] == '\t'): // a continuation line
				sections[section][key] += line
			case section != "" && split > 0:
				key = strings.ToLower(strings.ReplaceAll(strings.TrimSpace(line[:split]), "_", "-"))
				sections[section][key] = line[split+1:]
			}
		}
	}
	var merged strings.Builder
	for _, section := range slices.Sorted(maps.Keys(sections)) {
		merged.WriteString(section)
		for _, key := range slices.Sorted(maps.Keys(sections[section])) {
			merged.WriteString(key + " =" + sections[section][key])
		}
	}
	return merged.String()
}
