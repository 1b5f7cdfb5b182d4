package hermetic

import (
	"cmp"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// profileFlags are the flags that name a profile for the test binary to write.
var profileFlags = []string{"test.cpuprofile", "test.memprofile", "test.blockprofile", "test.mutexprofile", "test.trace"}

// forwardedVariables names the variables that say how to build, run and print, and hold no secret.
var forwardedVariables = strings.Fields(`CI GITHUB_ACTIONS NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE COLORTERM COLORFGBG
	TERM_PROGRAM TERM_PROGRAM_VERSION COLUMNS LINES ZONEINFO SSL_CERT_FILE SSL_CERT_DIR
	GODEBUG GOGC GOMAXPROCS GOMEMLIMIT GOTRACEBACK GORACE GOCOVERDIR GOROOT GOFLAGS GOWORK GOTOOLCHAIN GOEXPERIMENT GOFIPS140
	GO111MODULE GOOS GOARCH GOAMD64 GOARM64 CGO_* CC CXX AR PKG_CONFIG PKG_CONFIG_PATH`)

func getFlagValue(name string) string {
	f := flag.Lookup(name)
	if f == nil {
		return ""
	}
	return f.Value.String()
}

// appendFlags returns this process's arguments, with more flags after its own.
func appendFlags(more []string) []string {
	end := len(os.Args) - flag.NArg()
	if os.Args[end-1] == "--" {
		end--
	}
	return slices.Concat(os.Args[1:end], more, os.Args[end:])
}

// preparePolicy adds to the user's policy what tests need. Call cleanup after the last run, even after an error.
func (s *suite) preparePolicy() (cleanup func(), err error) {
	config := policy.Config{Config: settings.Config{Dir: s.dir, AllowEnv: s.options.AllowEnv}}
	if s.options.Settings != nil {
		config.Settings = *s.options.Settings
	}
	if host.FindTool("go") != "" {
		config.Presets = []settings.Preset{settings.PresetGo}
	}
	// The plan is made for the real home, so that a nested go build finds its cache again next time.
	plan, err := command.NewPlan(config)
	if err != nil {
		return func() {}, err
	}
	outputs := outputPaths{}
	s.presetOptions = plan.PresetOptions
	updates := listUpdateVariables(os.Environ(), s.options.AllowEnv)
	s.env = slices.Concat(listEmptyVariables(os.Environ()), updates, []string{insideVar + "=1", "PWD=" + s.dir})
	if slices.ContainsFunc(updates, isEnabled) {
		outputs.addDir(s.dir)
	}
	for _, g := range plan.Grants {
		s.env = environ.Merge(s.env, g.Env)
		outputs.err = errors.Join(outputs.err, os.MkdirAll(g.Cache, 0o700))
	}
	outputs.addFromFlags(s.dir)
	rules := &plan.Settings.Filesystem.Literal
	rules.AllowRead = slices.Concat(rules.AllowRead, []string{findSourceRoot(paths.ResolveExisting(s.dir))}, outputs.paths)
	rules.AllowWrite = slices.Concat(rules.AllowWrite, outputs.paths)
	// What the preset's ignoreViolations names is written to the private home here, and srt is slow to check any such setting.
	plan.Settings.IgnoreViolations = config.Settings.IgnoreViolations
	// On macOS a sandbox has no loopback of its own, and httptest.NewServer needs to bind one.
	plan.Settings.Network.AllowLocalBinding = plan.Settings.Network.AllowLocalBinding || runtime.GOOS == "darwin"
	s.options.IsUnrestricted = false // The whole box is, and "." is not its work directory.
	s.options.Settings = &plan.Settings
	s.options.AllowEnv = slices.Concat(s.options.AllowEnv, forwardedVariables)
	return outputs.removeEmptyDirs, outputs.err
}

// findSourceRoot returns the workspace or else the module that holds dir.
func findSourceRoot(dir string) string {
	return cmp.Or(paths.FindRoot(dir, "go.work"), paths.FindRoot(dir, "go.mod"), dir)
}

// outputPaths are the paths that the flags ask the test binary to write. Only what
// exists can be granted, so they are made first.
type outputPaths struct {
	paths       []string
	createdDirs []string // parents first
	err         error
}

func (o *outputPaths) addFromFlags(dir string) {
	inOutputDir := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(getFlagValue("test.outputdir"), path)
	}
	for _, name := range append(profileFlags, "test.coverprofile") {
		if getFlagValue(name) != "" {
			o.addFile(inOutputDir(getFlagValue(name)))
		}
	}
	o.addDir(getFlagValue("test.gocoverdir"))
	o.addDir(os.Getenv("GOCOVERDIR"))
	if getFlagValue("test.artifacts") == "true" {
		o.addDir(inOutputDir("_artifacts"))
	}
	if getFlagValue("test.fuzz") != "" {
		o.addDir(getFlagValue("test.fuzzcachedir"))
		o.addDir(filepath.Join(dir, "testdata", "fuzz"))
	}
	flag.Visit(func(f *flag.Flag) {
		if (strings.Contains(f.Name, "update") || strings.Contains(f.Name, "golden")) && f.Value.String() == "true" {
			o.addDir(dir)
		}
	})
}

func (o *outputPaths) addFile(path string) {
	if !paths.Exists(path) {
		o.err = errors.Join(o.err, os.WriteFile(path, nil, 0o666))
	}
	o.grantPath(path)
}

func (o *outputPaths) addDir(path string) {
	if path != "" {
		o.makeDir(path)
		o.grantPath(path)
	}
}

func (o *outputPaths) makeDir(path string) {
	if !paths.Exists(path) {
		o.makeDir(filepath.Dir(path))
		o.createdDirs = append(o.createdDirs, path)
		err := os.Mkdir(path, 0o777)
		if !errors.Is(err, os.ErrExist) { // Another package's tests may share it.
			o.err = errors.Join(o.err, err)
		}
	}
}

func (o *outputPaths) grantPath(path string) {
	path, err := filepath.Abs(path)
	o.err = errors.Join(o.err, err)
	// A device, as in -coverprofile=/dev/null, is writable without a rule.
	if !paths.IsWithin(path, "/dev") {
		o.paths = append(o.paths, paths.ResolveExisting(path))
	}
}

// removeEmptyDirs removes the directories that were made and stayed empty, where the source would show them.
func (o *outputPaths) removeEmptyDirs() {
	for _, dir := range slices.Backward(o.createdDirs) {
		if slices.Contains(strings.Split(dir, string(filepath.Separator)), "testdata") {
			_ = os.Remove(dir)
		}
	}
}
