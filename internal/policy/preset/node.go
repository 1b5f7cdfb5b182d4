package preset

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/redact"
)

func grantNode(p project, g *Grant) error {
	dir := p.grantCache(g)
	g.Env = []string{
		"npm_config_cache=" + dir + "/npm", "npm_config_update_notifier=false",
		"PNPM_HOME=" + dir + "/pnpm", "pnpm_config_store_dir=" + dir + "/pnpm/store",
		"YARN_CACHE_FOLDER=" + dir + "/yarn", "YARN_GLOBAL_FOLDER=" + dir + "/yarn-global",
		"XDG_RUNTIME_DIR=" + dir, // pnpm 12 would otherwise lock its store in /tmp
	}
	g.Sockets = true
	p.redirectCaches(g)

	// As a file, unlike variables, it has lower precedence than the project's .npmrc.
	npmrc := p.getHomePath("npm_config_userconfig", ".npmrc")
	if path := os.Getenv("NPM_CONFIG_USERCONFIG"); filepath.IsAbs(path) {
		npmrc = path
	}
	if !p.isExplicitlyReadable(npmrc) {
		g.Files = map[string]string{"npmrc": filterNpmrc(readText(npmrc))}
		npmrc = dir + "/npmrc"
	}
	g.Env = append(g.Env, "npm_config_userconfig="+npmrc)
	// pnpm and Yarn find these by the home directory alone.
	pnpmConfig := filepath.Join(p.getHomePath("XDG_CONFIG_HOME", ".config"), "pnpm")
	for _, file := range []string{p.home + "/.npmrc", pnpmConfig + "/rc"} {
		p.redactInPlace(g, file, filterNpmrc)
	}
	for _, file := range []string{pnpmConfig + "/config.yaml", p.home + "/.yarnrc.yml", p.home + "/.yarnrc"} {
		p.redactInPlace(g, file, filterIndented)
	}

	// Vite compiles its configuration to a file there, loads that, and removes it.
	if modules := filepath.Join(p.Dir, "node_modules"); p.Checkout == "" && paths.Exists(modules+"/.bin/vitest") && paths.ResolveExisting(modules) == modules && canWrite(modules) {
		g.AllowWrite = append(g.AllowWrite, modules+"/.vite-temp")
	}
	g.IgnoredDenials = []string{"/node_modules/.vite"}
	return nil
}

// redirectCaches gives pnpm and node-gyp a cache through XDG_CACHE_HOME, the one variable that npm
// does not warn about. The granted parts of the user's cache are linked into it.
func (p project) redirectCaches(g *Grant) {
	g.Env = append(g.Env, "XDG_CACHE_HOME="+g.Cache+"/xdg")
	g.Links = map[string]string{}
	hostCache, fs := p.getHomePath("XDG_CACHE_HOME", ".cache"), p.Settings.Filesystem
	p.allowRead(g, hostCache+"/ms-playwright") // the browsers that the host has installed
	for _, entry := range slices.Concat(fs.AllowRead, fs.Literal.AllowRead, fs.AllowWrite, fs.Literal.AllowWrite, g.AllowRead, []string{hostCache + "/node/corepack"}) {
		if path := paths.Expand(entry, p.Dir, p.home); path != hostCache && paths.IsWithin(path, hostCache) && paths.Exists(path) {
			g.Links["xdg/"+paths.TrimDir(path, hostCache)] = path
		}
	}
}

// npmKey matches the name of a setting. One that starts with a registry's URL is a credential.
var npmKey = lazy.Regexp(`^(@[\w.~-]+:)?\w[\w.-]*(\[\])?$`)

func filterNpmrc(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		key, value, hasValue := strings.Cut(line, "=")
		key = strings.Trim(key, " \t\n\"'")
		if strings.HasPrefix(key, "[") {
			break // npm reads nothing from a section
		}
		if !hasValue {
			value = "true"
		}
		// A comment at the end of the line could be an old token.
		value = strings.TrimSpace(redact.RegistryURLs(value))
		if end := strings.IndexAny(value, "#;"); end >= 0 {
			value = strings.TrimSpace(value[:end])
		}
		if npmKey().MatchString(key) && isPassedOn(key, value) {
			kept.WriteString(key + "=" + value + "\n")
		}
	}
	return kept.String()
}
