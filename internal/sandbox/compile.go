//go:build linux || darwin

package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/srt/worker"
)

// A plan is what one sandbox is started from.
type plan struct {
	launch Launch
	spec   *policy.Spec
}

// compilePlan compiles the Factory's Config for launch, and creates the granted directories that are missing.
func (f *Factory) compilePlan(ctx context.Context, w *worker.Worker, launch Launch) (plan, error) {
	p := plan{launch: launch}
	srtProtects, err := w.GetProtectedNames(ctx)
	if err != nil {
		return p, explainNesting(err)
	}
	p.spec, err = policy.Compile(f.config, policy.Target{
		Dir: launch.Dir, Program: launch.Program,
		HostFiles: f.listHostFiles(w), SrtProtects: srtProtects, HasGuard: CheckGuardSupport() == nil,
	})
	if err != nil {
		return p, err
	}
	for _, dir := range p.spec.MissingDirs {
		_ = os.MkdirAll(dir, 0o777) // a command could not create it either
	}
	return p, nil
}

// listHostFiles lists the files that the host runs or trusts when it starts a sandbox.
func (f *Factory) listHostFiles(e *worker.Worker) []string {
	given := f.config.Settings
	// These are protected even while missing, since a command could create one.
	files := []string{host.DefaultSettingsFile(), host.ConfigDir(), host.InstallDir()}
	files = slices.Concat(files, host.ListJournalDirs(), given.Sources)
	self, _ := os.Executable()
	// Node finds a package's dependencies in any node_modules above it.
	install := e.Dir
	if before, _, ok := strings.Cut(install, "/node_modules/"); ok {
		install = before + "/node_modules"
	}
	existing := []string{self, install, e.CLI, e.Node, given.BwrapPath, given.Seccomp.ApplyPath, given.Ripgrep.Command, os.Getenv(host.SettingsVar)}
	for _, file := range append(existing, f.listHostTools()...) {
		if filepath.IsAbs(file) && paths.Exists(file) {
			files = append(files, file)
		}
	}
	return files
}
