// Package preset says what common jobs need, beyond a policy. It returns data,
// and changes nothing on disk until a Grant is prepared.
package preset

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec/settings"
)

var presets = map[settings.Preset]func(project, *Grant) error{
	settings.PresetGo: grantGo, settings.PresetNode: grantNode, settings.PresetPython: grantPython,
	settings.PresetRust: grantRust, settings.PresetJava: grantJava, settings.PresetGit: grantGit,
	settings.PresetWorkDir: grantWorkDir, settings.PresetPrivateHome: grantHome, settings.PresetPrivateTmp: grantTmp,
	settings.PresetProject: func(project, *Grant) error { return nil }, // Expand adds the presets that it stands for
}

// ListNames returns every preset, sorted.
func ListNames() []settings.Preset { return slices.Sorted(maps.Keys(presets)) }

// A Grant is what one preset adds. Its paths are absolute.
type Grant struct {
	Preset                           settings.Preset
	AllowRead, AllowWrite, DenyWrite []string
	Env                              []string
	Cache                            string   // a directory of srtkit's own, to be made; it is in AllowWrite too
	IgnoredDenials                   []string // substrings of denials that do not affect the job

	Claims     []policy.Claim
	Redacted   []policy.RedactedFile
	LazyGrants []string // writable, but not created if they are missing
	Sockets    bool     // commands may have Unix sockets in their TMPDIR
	PrivateTmp bool

	// Prepare creates these. The keys of the first three are relative to Cache.
	Files       map[string]string // with their content
	Links       map[string]string // with their targets
	OutputLinks map[string]string // like Links, but they replace what is there, so that no output stays in the cache
	Outputs     []string          // empty files, unless they exist
}

// A project is the Config that presets are applied to, with its paths resolved.
type project struct {
	policy.Config
	home, cache string
	variables   []string // the names and patterns of those that commands get
	asks        bool     // the user may allow more hosts while commands run
	guardErr    error    // why the guard cannot run, if it cannot
}

func (p project) hasPreset(name settings.Preset) bool { return slices.Contains(p.Presets, name) }

// grantCache grants a directory in the project's cache, and returns it.
func (p project) grantCache(g *Grant) string {
	g.Cache = filepath.Join(p.cache, string(g.Preset))
	g.AllowWrite = append(g.AllowWrite, g.Cache)
	return g.Cache
}

// ListGrants returns what each of config.Presets adds. guardErr is why the guard cannot run, or nil.
func ListGrants(config policy.Config, guardErr error) ([]Grant, error) {
	return project{Config: config, asks: config.Approve != nil, guardErr: guardErr}.listGrants()
}

func (p project) listGrants() (grants []Grant, err error) {
	if p.HomeName != "" {
		p.Presets = append(slices.Clip(p.Presets), settings.PresetPrivateHome)
	}
	if len(p.Presets) == 0 {
		return nil, nil
	}
	p.Presets = slices.Compact(slices.Sorted(slices.Values(p.Presets)))
	p.variables = slices.Concat(p.AllowEnv, environ.ListNames(p.Env))
	p.home = paths.ResolveExisting(cmp.Or(p.Home, host.Home()))
	p.Dir, err = paths.ResolveDir(p.Dir)
	if err == nil {
		p.cache, err = p.getCacheDir()
	}
	if err != nil {
		return nil, err
	}
	p.Presets = Expand(p.Presets, p.Dir, p.guardErr == nil)
	for _, name := range p.Presets {
		if presets[name] == nil {
			return nil, fmt.Errorf("there is no preset %q; choose from %q", name, ListNames())
		}
		g := Grant{Preset: name}
		if err := presets[name](p, &g); err != nil {
			return nil, fmt.Errorf("preset %s: %w", name, err)
		}
		g.Env = environ.Merge(p.filterVariables(name, os.Environ()), g.Env)
		p.allowToolConfigs(&g)
		p.allowCAFiles(&g)
		grants = append(grants, g)
	}
	return grants, nil
}

// getCacheDir returns the cache directory for this project under this policy. A cache holds executables, so
// sharing one would give a sandbox the permissions of every other sandbox that uses it.
func (p project) getCacheDir() (string, error) {
	cache := host.CacheDir()
	if p.Home != "" {
		cache = filepath.Join(p.Home, ".cache", "srtkit")
	}
	cache, err := filepath.Abs(cache)
	if err != nil {
		return "", err
	}
	root := hostgit.FindTop(p.Dir)
	if root == "" {
		root = p.Dir
	}
	rights := struct {
		Settings   settings.Settings
		Presets    []settings.Preset
		Variables  []string
		InCheckout bool
		Dir        string
		Asks       bool     `json:",omitzero"`
		HomeName   string   `json:",omitzero"`
		Devices    []string `json:",omitzero"`
	}{p.Settings, p.Presets, slices.Sorted(slices.Values(p.variables)), p.Checkout != "", "", p.asks, p.HomeName, p.AllowDevices}
	if p.hasPreset(settings.PresetWorkDir) || hasRelativeGrant(p.Settings.Filesystem) {
		rights.Dir = p.Dir
	}
	encoded, err := json.Marshal(rights)
	sum := sha256.Sum256(encoded)
	return filepath.Join(paths.ResolveExisting(cache), "projects", paths.MakeKey(root), fmt.Sprintf("%x", sum[:12])), err
}

func hasRelativeGrant(fs settings.Filesystem) bool {
	for _, list := range settingsfile.GetPathLists(&fs) {
		for _, entry := range slices.Concat(*list.Patterns, *list.Literal) {
			if (list.Key == "allowRead" || list.Key == "allowWrite") && !filepath.IsAbs(paths.Expand(entry, "", "/")) {
				return true
			}
		}
	}
	return false
}

// listTexts returns the variables and the files that the grant gives its toolchain.
func (g Grant) listTexts() []string {
	texts := slices.Concat(g.Env, slices.Sorted(maps.Values(g.Files)))
	for _, file := range g.Redacted {
		texts = append(texts, file.Content)
	}
	return texts
}

// AddTo returns s with the grant's rules. It shares no list that it changes.
func (g Grant) AddTo(s settings.Settings) settings.Settings {
	literal := &s.Filesystem.Literal
	literal.AllowRead = slices.Concat(literal.AllowRead, g.AllowRead)
	literal.AllowWrite = slices.Concat(literal.AllowWrite, g.AllowWrite)
	literal.DenyWrite = slices.Concat(literal.DenyWrite, g.DenyWrite)
	if g.IgnoredDenials != nil {
		ignored := map[string][]string{}
		maps.Copy(ignored, s.IgnoreViolations)
		ignored["*"] = slices.Concat(ignored["*"], g.IgnoredDenials)
		s.IgnoreViolations = ignored
	}
	return s
}
