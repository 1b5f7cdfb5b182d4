package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
)

// Toolchains are the paths in a home directory that hold installed programs, and that the home mask exposes.
var Toolchains = []string{
	".nvm", ".fnm", ".volta", ".nodenv", ".bun/bin", ".bun/install/global", ".deno/bin", ".pyenv", ".rbenv", ".rvm", ".goenv", ".jenv",
	".rustup", ".cargo/bin", ".cargo/env", ".cargo/git", ".cargo/registry", ".sdkman", ".asdf", ".ghcup", ".nix-profile",
	".local/lib", ".local/pipx", ".local/share/fnm", ".local/share/mise", ".local/share/pipx", ".local/share/pnpm",
	".local/share/uv/python", ".local/share/uv/tools", ".local/state/mise", ".cache/node/corepack",
	".tool-versions", ".node-version", ".nvmrc", ".python-version", ".ruby-version",
}

// ToolchainConfigs select versions and mirrors. Each is exposed unless it appears to hold a credential.
var ToolchainConfigs = []string{".cargo/config", ".cargo/config.toml", ".config/go/env", ".config/mise/config.toml"}

// maxConfigSize is far above the size of any toolchain's configuration.
const maxConfigSize = 16 << 20

var credential = lazy.Regexp(`(?i)token|passw|secret|api[-_]?key|://[^/\s]*@|(?m)^\s*\[env\]`)

// MayHoldCredential reports whether the text of one of ToolchainConfigs keeps that file hidden.
func MayHoldCredential(text string) bool { return credential().MatchString(text) }

// toolchainVars override a toolchain's default location.
var toolchainVars = []string{"GOROOT", "GOMODCACHE", "JAVA_HOME", "RUSTUP_HOME", "PYENV_ROOT", "NVM_DIR", "MISE_DATA_DIR"}

// sharedDirs lists the directories in which many programs keep their state.
var sharedDirs = []string{".", ".local", ".local/share", ".local/state", ".config", ".cache", "Library", "Library/Application Support", "snap"}

func (d *maskBuilder) isShared(dir string) bool {
	return paths.IsWithin(d.mask.Dir, dir) || slices.Contains(sharedDirs, paths.TrimDir(dir, d.mask.Dir)) ||
		slices.ContainsFunc([]string{"XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"}, func(name string) bool { return os.Getenv(name) == dir })
}

// exposeDir is exposePath for a directory that the user's environment names.
func (d *maskBuilder) exposeDir(dir string) string {
	if resolved, _ := d.resolver.Resolve(dir); !filepath.IsAbs(dir) || !paths.IsWithin(resolved, d.mask.Dir) && !paths.IsWithin(dir, d.mask.Dir) || d.isShared(resolved) {
		return ""
	}
	return d.exposePath(dir)
}

func (d *maskBuilder) exposeToolchains() {
	home := d.mask.Dir
	for _, name := range Toolchains {
		if first, _, _ := strings.Cut(name, "/"); d.disk.Has(home, first) {
			d.exposeDir(filepath.Join(home, name))
		}
	}
	variables := os.Environ()
	for _, name := range ToolchainConfigs {
		text, err := privatefd.ReadRegular(filepath.Join(home, name), maxConfigSize)
		if err == nil && !MayHoldCredential(string(text)) {
			d.exposePath(filepath.Join(home, name))
		}
		if name == ".config/go/env" {
			variables = append(variables, strings.Split(string(text), "\n")...)
		}
	}
	for _, entry := range variables {
		switch name, value, _ := strings.Cut(entry, "="); {
		case name == "GOPATH":
			d.exposeDir(value + "/pkg/mod")
		case name == "LD_LIBRARY_PATH":
			for _, dir := range filepath.SplitList(value) {
				d.exposeDir(dir)
			}
		case slices.Contains(environ.CAVariables, name):
			for _, path := range filepath.SplitList(value) {
				d.exposeCertificates(path)
			}
		case slices.Contains(toolchainVars, name):
			d.exposeDir(value)
		}
	}
	for _, dir := range host.SearchPath() {
		d.exposePathDir(dir)
	}
	d.exposeProgram(d.target.Program)
}

func (d *maskBuilder) exposePathDir(dir string) {
	known := d.mask.Exposes(dir)
	dir = d.exposeDir(dir)
	if dir == "" {
		return
	}
	d.exposeInstallation(dir)
	if known && d.isHiddenByDefault(dir) {
		return // a toolchain's links stay within it
	}
	entries, _ := d.disk.List(dir)
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink && !paths.IsWithinAny(dir, d.untrusted) {
			d.exposeProgram(filepath.Join(dir, entry.Name()))
		}
	}
}

func (d *maskBuilder) isHiddenByDefault(path string) bool {
	return path != d.mask.Dir && paths.IsWithin(path, d.mask.Dir) && isPrivate(paths.TrimDir(path, d.mask.Dir))
}

// exposeProgram follows even a symlink in the project, as from a virtual
// environment to its Python, since it exposes only an executable file.
func (d *maskBuilder) exposeProgram(program string) {
	resolved, links := d.resolver.Resolve(program)
	if info, err := os.Stat(resolved); program == "" || err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return
	}
	isUntrusted := slices.ContainsFunc(links, func(l paths.Link) bool { return paths.IsWithinAny(l.Path, d.untrusted) })
	dir := filepath.Dir(resolved)
	if isUntrusted && (filepath.Base(dir) != "bin" || paths.IsWithinAny(resolved, d.stores)) {
		return
	}
	d.mask.Links = append(d.mask.Links, links...)
	if d.mask.Exposes(resolved) || !d.isHiddenByDefault(resolved) {
		return
	}
	d.addVisible(resolved)
	if before, after, inPackage := strings.Cut(resolved, "/node_modules/"); inPackage && after != "" {
		d.addVisible(before + "/node_modules")
	} else if filepath.Base(dir) == "bin" {
		d.addVisible(dir)
		d.exposeInstallation(dir)
	}
}

// installationFiles are the files at the top of an installation that its programs need.
var installationFiles = []string{"pyvenv.cfg", "VERSION", "version", "go.env", "release", "package.json"}

var secretName = lazy.Regexp(`(?i)^\.|credential|secret|token|auth|^keys?$|^certs?$|^logs?$|^history|^sessions?$|^config$`)

// exposeInstallation exposes the siblings of the directory bin. Tools keep and rewrite
// their credentials in files at that level, so files are omitted.
func (d *maskBuilder) exposeInstallation(bin string) {
	top := filepath.Dir(bin)
	if filepath.Base(top) == "node_modules" {
		d.addVisible(top)
	}
	if !slices.Contains([]string{"bin", "sbin", "shims", "condabin"}, filepath.Base(bin)) ||
		!d.isHiddenByDefault(top) || d.mask.Exposes(top) || d.isShared(top) || paths.IsWithinAny(top, d.stores) {
		return
	}
	entries, _ := d.disk.List(top)
	for _, entry := range entries {
		path := filepath.Join(top, entry.Name())
		isLibrary := entry.Type() == fs.ModeSymlink && strings.HasPrefix(entry.Name(), "lib")
		if entry.IsDir() && !secretName().MatchString(entry.Name()) || isLibrary || slices.Contains(installationFiles, entry.Name()) {
			d.exposePath(path)
		}
	}
}

// exposeGitConfig exposes the user's git configuration, and the files that it names.
func (d *maskBuilder) exposeGitConfig() {
	reader := hostgit.ConfigReader{Home: d.mask.Dir, Untrusted: d.untrusted}
	user := reader.ListUserFiles()
	for _, file := range user[1:] {
		d.exposePath(filepath.Join(filepath.Dir(file), "ignore"))
		d.exposePath(filepath.Join(filepath.Dir(file), "attributes"))
	}
	files, settings := reader.Read(user...)
	for _, s := range settings {
		if slices.Contains([]string{"core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template"}, s.Key) {
			files = append(files, paths.ExpandUncleaned(s.Value, "/nonexistent", d.mask.Dir))
		} else if strings.HasSuffix(s.Key, ".sslcainfo") || strings.HasSuffix(s.Key, ".sslcapath") {
			d.exposeCertificates(paths.Expand(s.Value, "/nonexistent", d.mask.Dir))
		}
	}
	for _, file := range files {
		if resolved, _ := d.resolver.Resolve(file); !d.isShared(resolved) {
			d.exposePath(file)
		}
	}
}
