package mcplint

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/preset"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A fetcher is a program, such as npx, that downloads a server and then runs it.
// The zero value is for a line that has none.
type fetcher struct {
	program   word
	presets   []settings.Preset // it cannot start without the last
	cache     string            // where that is otherwise, below the home directory
	cacheFlag bool              // the line chooses another
	hosts     []string
	offline   bool // it takes the server from its cache, and cannot download it
}

// unwrapCommand strips wrappers such as env and sh -c from line, and returns the assignments that they make.
func unwrapCommand(line []word) (rest, assigned []word) {
	for i, w := range line {
		switch {
		case w.isAssignment():
			assigned = append(assigned, w)
		case w.isShell() && hasScript(line[i:]):
			rest, more := unwrapCommand(getLastCommand(line[i+2].splitWords()))
			return rest, append(assigned, more...)
		case !slices.Contains([]string{"env", "exec", "nice", "nohup"}, w.getProgramName()):
			return line[i:], assigned
		}
	}
	return nil, assigned
}

func (c *checker) detectFetcher(line []word) (f fetcher) {
	line, assigned := unwrapCommand(line)
	if len(line) < 2 {
		return f
	}
	args := getTexts(line[1:])
	name := line[0].getProgramName()
	is := func(program string, subcommands ...string) bool {
		return name == program && slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(subcommands, arg) })
	}
	// The first choice of registry wins: the line's, the config's, and then the user's.
	chosen := func(flags []string, variables ...string) string {
		choice := getFlagValue(args, flags...)
		for _, name := range variables {
			if w := c.findVariable(name, assigned); w != nil && choice == "" {
				choice, _ = c.expandVariables(*w)
			}
		}
		for _, name := range variables {
			choice = cmp.Or(choice, os.Getenv(name))
		}
		return choice
	}
	npm := func() []string {
		return c.getNpmHosts(args, chosen([]string{"--registry"}, "npm_config_registry", "NPM_CONFIG_REGISTRY"))
	}
	home := settings.PresetPrivateHome
	switch {
	case name == "npx" || is("npm", "exec", "x"):
		if c.isInstalled(getNpmPackage(args)) {
			return f
		}
		f = fetcher{presets: []settings.Preset{settings.PresetNode}, cache: ".npm", hosts: npm()}
	case name == "pnpx" || is("pnpm", "dlx"):
		f = fetcher{presets: []settings.Preset{settings.PresetNode}, cache: ".cache", hosts: npm()}
	case name == "bunx" || is("yarn", "dlx") || is("bun", "x"):
		f = fetcher{presets: []settings.Preset{settings.PresetNode, home}, cache: ".cache", hosts: npm()}
	case name == "uvx" || is("uv", "run") || is("pipx", "run"):
		f = fetcher{presets: []settings.Preset{settings.PresetPython, home}, cache: ".cache/uv", hosts: preset.PublicRegistries[settings.PresetPython]}
		index := preset.GetDomainEntry(chosen([]string{"--default-index", "--index-url"}, "UV_DEFAULT_INDEX", "UV_INDEX_URL"))
		if index != "" && index != "pypi.org" {
			f.hosts = []string{index}
		}
	case is("go", "run", "tool"):
		f = fetcher{presets: []settings.Preset{settings.PresetGo}, cache: ".cache/go-build"}
		if slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "@") }) {
			proxy, _, _ := strings.Cut(strings.ReplaceAll(chosen(nil, "GOPROXY"), "|", ","), ",")
			f.hosts = []string{cmp.Or(preset.GetDomainEntry(proxy), "proxy.golang.org")}
		}
		if slices.Equal(f.hosts, []string{"proxy.golang.org"}) {
			f.hosts = append(f.hosts, "sum.golang.org")
		}
	default:
		return f
	}
	if strings.HasPrefix(getNpmPackage(args), "github:") {
		f.hosts = append(slices.Clip(f.hosts), "github.com", "codeload.github.com")
	}
	f.program = line[0]
	f.cacheFlag = getFlagValue(args, "--cache", "--cache-dir") != ""
	if slices.Contains(args, "--offline") {
		f.hosts, f.offline = nil, !is("uv", "run") // which has the project's environment
	}
	return f
}

// getFlagValue returns the value that args give the first of these flags to have one.
func getFlagValue(args []string, flags ...string) string {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(flags, name):
		case joined:
			return value
		case i+1 < len(args):
			return args[i+1]
		}
	}
	return ""
}

// getNpmPackage returns the package that the arguments of npx or its like name.
func getNpmPackage(args []string) string {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case strings.HasPrefix(arg, "--package") || arg == "-p":
			return getFlagValue(args[i:], "--package", "-p")
		case slices.Contains([]string{"--registry", "--cache", "--prefix", "--loglevel"}, arg):
			i++
		case !strings.HasPrefix(arg, "-") && !slices.Contains([]string{"exec", "x", "dlx"}, arg):
			return arg
		}
	}
	return ""
}

// isInstalled reports whether npx would find a package in the project, and fetch nothing.
func (c *checker) isInstalled(pkg string) bool {
	modules := filepath.Join(c.getWorkingDir(), "node_modules")
	return c.getWorkingDir() != "" && filepath.IsLocal(pkg) && (paths.Exists(filepath.Join(modules, pkg)) || paths.Exists(filepath.Join(modules, ".bin", pkg)))
}

// getNpmHosts returns the registry, and that of the package's scope if it has its own.
func (c *checker) getNpmHosts(args []string, chosen string) []string {
	hosts := []string{cmp.Or(preset.GetDomainEntry(chosen), preset.GetDomainEntry(c.getNpmSetting("registry")), "registry.npmjs.org")}
	scope, _, _ := strings.Cut(getNpmPackage(args), "/")
	if own := preset.GetDomainEntry(c.getNpmSetting(scope + ":registry")); own != "" && own != hosts[0] {
		hosts = append(hosts, own)
	}
	return hosts
}

// getNpmSetting reads the project's .npmrc, and then the user's.
func (c *checker) getNpmSetting(key string) (value string) {
	users := cmp.Or(os.Getenv("NPM_CONFIG_USERCONFIG"), os.Getenv("npm_config_userconfig"), filepath.Join(c.Home, ".npmrc"))
	for _, file := range []string{filepath.Join(c.getWorkingDir(), ".npmrc"), users} {
		if !filepath.IsAbs(file) || value != "" || !isRegular(file) {
			continue
		}
		data, _ := jsonfile.ReadBytes(file)
		text, _ := jsonfile.Decode(data)
		for line := range strings.Lines(string(text)) {
			name, given, _ := strings.Cut(line, "=")
			if strings.TrimSpace(name) == key {
				value = strings.Trim(strings.TrimSpace(given), `"'`)
			}
		}
	}
	return value
}
