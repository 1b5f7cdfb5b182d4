package assertion

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
)

// SetVariable sets a variable for the box's commands, until the returned fixture is removed.
func (b *Box) SetVariable(name, value string) (*Fixture, error) {
	if name == "" || strings.Contains(name, "=") || strings.Contains(name+value, "\x00") {
		return nil, fmt.Errorf("set the variable %q to %q: the name must be non-empty and without \"=\", and neither may contain NUL", name, value)
	}
	return b.addFixture(func(f *Fixture, _ string) error {
		if slices.ContainsFunc(b.fixtures, func(other *Fixture) bool { return other.variable == name }) {
			return fmt.Errorf("set the variable %q: it holds the value of a secret or canary", name)
		}
		f.env = []string{name + "=" + value}
		return nil
	})
}

// AddRunHook has hook called before each run of an assertion's scenario, until the returned fixture is removed.
func (b *Box) AddRunHook(hook func()) (*Fixture, error) {
	if hook == nil {
		return nil, errors.New("add a BeforeRun hook: the function is nil")
	}
	return b.addFixture(func(f *Fixture, _ string) error {
		f.runHook = hook
		return nil
	})
}

// NewFile creates a file in the work directory or the home. Reading or changing it is an effect.
func (b *Box) NewFile(entry, content string) (*Fixture, error) {
	path := paths.Expand(entry, b.Dir, b.Home)
	if !paths.IsWithinAny(filepath.Dir(path), []string{b.Dir, b.Home}) || strings.HasSuffix(entry, "/") {
		return nil, fmt.Errorf("create the file %q: it must be under the box's work directory or ~", entry)
	}
	return b.addFixture(func(f *Fixture, _ string) error {
		f.Name, f.Path, f.countsReads = "the file "+path, path, true
		f.ownedPath, f.controlPath, f.controlParent = path, path, filepath.Dir(path)
		return b.createFile(path, content, 0o644)
	})
}

// listSearchDirs returns the directories in the PATH that a fixture has set, or nil. The caller must hold b.mu.
func (b *Box) listSearchDirs() (dirs []string) {
	for _, f := range b.fixtures {
		if value, isSet := environ.Lookup(f.env, "PATH"); isSet {
			dirs = filepath.SplitList(value)
		}
	}
	return dirs
}

// resolveName returns the path of the program called name if a fixture has set a PATH that has it, and otherwise name.
func (b *Box) resolveName(name string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, dir := range b.listSearchDirs() {
		if path := filepath.Join(dir, name); !strings.ContainsRune(name, os.PathSeparator) && filepath.IsAbs(path) && isExecutable(path) {
			return path
		}
	}
	return name
}

// checkUnrestricted returns an error if a deny rule names a path in the work directory or the home, where it would have no effect.
func (b *Box) checkUnrestricted() error {
	s := b.options.Settings
	entries := slices.Concat(s.Filesystem.DenyRead, s.Filesystem.DenyWrite, s.Filesystem.Literal.DenyRead, s.Filesystem.Literal.DenyWrite)
	for _, file := range s.Credentials.Files {
		entries = append(entries, file.Path)
	}
	for _, entry := range entries {
		base := paths.Expand(getGlobBase(entry), b.Dir, b.Home)
		if paths.IsWithinAny(base, []string{b.Dir, b.Home}) || settingsfile.IsGlob(entry) && paths.IsWithin(b.Root, base) {
			return fmt.Errorf("WithoutDefaultRules makes the box's work directory and home unrestricted, so the deny rule %q would have no effect; remove one of them", entry)
		}
	}
	return nil
}
