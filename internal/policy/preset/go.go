package preset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/redact"
	"github.com/srtkit/srtkit/internal/host"
)

func grantGo(p project, g *Grant) error {
	env, err := readGoEnv([]string{"GOMODCACHE", "GOPROXY", "GONOPROXY", "GOENV", "GOPATH", "GOBIN"})
	if err != nil {
		return err
	}
	dir, modules := p.grantCache(g), env["GOMODCACHE"]
	// The file of "go env -w" may be hidden, or in another home. A variable overrides it.
	written := slices.DeleteFunc(strings.Split(readText(env["GOENV"]), "\n"), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return os.Getenv(name) != ""
	})
	g.Env = append(p.filterVariables(g.Preset, written), "GONOPROXY="+env["GONOPROXY"],
		"GOCACHE="+dir+"/build", "GOPATH="+dir+"/path", "GOLANGCI_LINT_CACHE="+dir+"/golangci-lint", "STATICCHECK_CACHE="+dir+"/staticcheck", "GOPLSCACHE="+dir+"/gopls")
	// GOPATH must be writable for the checksum database, but installed programs belong where they go natively.
	bin := p.getGoBinDir(env)
	g.OutputLinks = map[string]string{"path/bin": bin}
	if !paths.Exists(bin) { // the go command cannot create it through a dangling link
		g.Env = append(g.Env, "GOBIN="+bin)
	}
	// Each go command would otherwise write counters to the user's configuration directory,
	// and those denials would be mistaken for the cause of a failure.
	g.Env = append(g.Env, "TEST_TELEMETRY_DIR="+dir+"/telemetry")
	g.Files = map[string]string{"telemetry/mode": "off"}
	g.Sockets = true
	g.IgnoredDenials = []string{"/.cache/goimports"} // an index that linters can do without
	p.allowRead(g, modules)
	if getParentName() == "go" {
		grantTestOutputs(g, p.Dir, os.Args[1:])
	}
	if p.isOffline() {
		if !paths.Exists(modules) { // the go command would fail to create it, which hides the real error
			modules = dir + "/path/pkg/mod"
		}
		g.Env = append(g.Env, "GOMODCACHE="+modules, "GOPROXY=off")
		return nil
	}
	// Downloads need a writable module cache. The modules in go.sum, private ones too,
	// are linked from the host's cache, and any other is downloaded.
	downloads := filepath.Join(modules, "cache/download")
	g.Links = listPinnedModules(p.Dir, downloads)
	maps.Copy(g.Links, listToolchainLinks(modules))
	g.Env = append(g.Env, "GOMODCACHE="+dir+"/path/pkg/mod", "GOPROXY="+addFallbackProxy(redact.RegistryURLs(env["GOPROXY"]), downloads))
	return nil
}

// getGoBinDir returns where "go install" puts programs, given the host's go env.
func (p project) getGoBinDir(env map[string]string) string {
	path, _, _ := strings.Cut(env["GOPATH"], string(filepath.ListSeparator))
	if path == "" || path == filepath.Join(host.Home(), "go") {
		path = filepath.Join(p.getCommandHome(), "go")
	}
	return cmp.Or(env["GOBIN"], filepath.Join(path, "bin"))
}

// FindGoBinDir returns where "go install" puts programs on the host, or "".
func FindGoBinDir() string {
	env, err := readGoEnv([]string{"GOPATH", "GOBIN"})
	if err != nil {
		return ""
	}
	return project{home: host.Home()}.getGoBinDir(env)
}

func readGoEnv(names []string) (env map[string]string, err error) {
	tool := host.FindTool("go")
	if tool == "" {
		return nil, errors.New("go is not on PATH")
	}
	// In the project, go.mod could have the host download and run a toolchain.
	cmd := exec.Command(tool, append([]string{"env", "-json"}, names...)...)
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "GOTOOLCHAIN=local")
	out, err := capture.RunForOutput(cmd)
	if err == nil {
		err = json.Unmarshal([]byte(out), &env)
	}
	if err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	return env, nil
}

// proxyListEnd matches the element of a GOPROXY list after which the go command reads no more.
var proxyListEnd = lazy.Regexp(`(^|[,|])\s*(direct|off)\s*($|[,|].*)`)

// addFallbackProxy adds the host's download cache to proxies, for when they fail or the policy denies them.
func addFallbackProxy(proxies, downloads string) string {
	fallback := (&url.URL{Scheme: "file", Path: downloads}).String()
	end := proxyListEnd().FindString(proxies)
	switch first := strings.TrimSuffix(proxies, end); {
	case first != "":
		return first + "|" + fallback + end
	case strings.TrimSpace(end) == "off":
		return fallback
	}
	return proxies
}

// listSumFiles returns the go.sum of the module that holds dir, and those of its workspace.
func listSumFiles(dir string) (files []string) {
	if module := paths.FindRoot(dir, "go.mod"); module != "" {
		files = append(files, filepath.Join(module, "go.sum"))
	}
	goWork := cmp.Or(os.Getenv("GOWORK"), filepath.Join(paths.FindRoot(dir, "go.work"), "go.work"))
	workspace, err := modfile.ParseWork(goWork, []byte(readText(goWork)), nil)
	if !filepath.IsAbs(goWork) || err != nil { // the go command reports an invalid file
		return files
	}
	for _, use := range workspace.Use {
		files = append(files, filepath.Join(paths.Expand(use.Path, filepath.Dir(goWork), ""), "go.sum"))
	}
	return append(files, goWork+".sum")
}

// listToolchainLinks returns symlinks to the Go toolchains that the host has downloaded into modules.
func listToolchainLinks(modules string) map[string]string {
	links := map[string]string{}
	for _, pattern := range []string{"golang.org/toolchain@*", "cache/download/golang.org/toolchain/@v/*.zip*"} {
		names, _ := fs.Glob(os.DirFS(modules), pattern)
		for _, name := range names {
			links["path/pkg/mod/"+name] = filepath.Join(modules, name)
		}
	}
	return links
}

// listPinnedModules returns symlinks to the host's files of each module that the project at dir pins.
func listPinnedModules(dir, downloads string) map[string]string {
	var sums strings.Builder
	for _, file := range listSumFiles(dir) {
		sums.WriteString(readText(file) + "\n")
	}
	links := map[string]string{}
	for line := range strings.Lines(sums.String()) {
		fields := strings.Fields(line)
		if len(fields) != 3 {
			continue // the go command reports it
		}
		version, onlyGoMod := strings.CutSuffix(fields[1], "/go.mod")
		path, pathErr := module.EscapePath(fields[0])
		version, versionErr := module.EscapeVersion(version)
		if pathErr != nil || versionErr != nil {
			continue
		}
		extensions := []string{".zip", ".info"}
		if onlyGoMod {
			extensions = []string{".mod"}
		}
		for _, extension := range extensions {
			name := path + "/@v/" + version + extension
			if target := filepath.Join(downloads, name); paths.Exists(target) {
				links["path/pkg/mod/cache/download/"+name] = target
			}
		}
	}
	return links
}

var (
	testBinary = lazy.Regexp(`^/.*/b\d+/[^/]+\.test$`)
	testOutput = lazy.Regexp(`^-test\.((cover|cpu|mem|block|mutex)profile|trace|testlogfile)$`)
)

// grantTestOutputs is for a program that `go test -exec` has started with args.
// It grants the files that the go command asks the test binary to write. Anyone
// else's arguments could name any file, so the parent must be checked first.
func grantTestOutputs(g *Grant, packageDir string, args []string) {
	binary := slices.IndexFunc(args, testBinary().MatchString)
	if binary < 0 {
		return
	}
	var outputDir string
	var hasArtifacts bool
	var outputs []string
	for _, arg := range args[binary+1:] {
		switch flag, value, _ := strings.Cut(arg, "="); {
		case flag == "-test.artifacts":
			hasArtifacts = value != "false"
		case value == "":
		case flag == "-test.fuzzcachedir": // the generated corpus, which is only data
			g.LazyGrants = append(g.LazyGrants, paths.ResolveExisting(value), filepath.Join(packageDir, "testdata", "fuzz"))
		case flag == "-test.outputdir":
			outputDir = value
		case flag == "-test.gocoverdir":
			g.AllowWrite = append(g.AllowWrite, paths.ResolveExisting(value))
		case testOutput().MatchString(flag):
			outputs = append(outputs, value)
		}
	}
	if hasArtifacts {
		g.LazyGrants = append(g.LazyGrants, filepath.Join(paths.ResolveExisting(cmp.Or(outputDir, packageDir)), "_artifacts"))
	}
	for _, path := range outputs {
		if !filepath.IsAbs(path) {
			path = filepath.Join(outputDir, path)
		}
		dir, _ := paths.ResolveDir(filepath.Dir(path))
		if dir != "" && path != os.DevNull { // otherwise the test binary reports the error
			g.Outputs = append(g.Outputs, filepath.Join(dir, filepath.Base(path)))
		}
	}
	g.AllowWrite = append(g.AllowWrite, g.Outputs...)
}
