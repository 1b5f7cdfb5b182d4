package main

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
)

// A file may be settings or an MCP config.
type file struct {
	path         string // absolute
	named        bool   // on the command line, so it must be one of the two
	onlySettings bool
	forSrtkit    bool // it says that the srt CLI does not read it
	mayBeForeign bool // it may be another tool's, so -fix leaves it alone
}

// A packageSet is the arguments of one run of go vet.
type packageSet struct {
	dir  string
	args []string
}

// targets are the files and packages that the arguments name.
type targets struct {
	files      []file
	packages   []packageSet
	roots      []string // the directories that -fix may write in
	unreadable []string
}

func getAbsolutePath(path string) string {
	abs, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return abs
}

// getDisplayPath returns the absolute path relative to the current directory, if it is under that.
func getDisplayPath(path string) string {
	if rel, err := filepath.Rel(getAbsolutePath("."), path); err == nil && filepath.IsLocal(rel) {
		return rel
	}
	return path
}

func findTargets(ctx context.Context, args []string) (*targets, error) {
	t := &targets{}
	var importPaths []string
	for _, arg := range args {
		path, recursive := strings.CutSuffix(filepath.ToSlash(arg), "/...")
		if recursive {
			path += "/"
		}
		info, err := os.Stat(path)
		switch {
		case err == nil && info.IsDir():
			t.addDirectory(getAbsolutePath(path), recursive)
		case err == nil && filepath.Ext(path) == ".go":
			t.addPackage(filepath.Dir(getAbsolutePath(path)), getAbsolutePath(path))
		case err == nil:
			t.files = append(t.files, file{path: getAbsolutePath(path), named: true})
			t.roots = append(t.roots, filepath.Dir(getAbsolutePath(path)))
		case strings.HasPrefix(arg, "-"):
			return nil, newUsageError("%s: flags go before packages and files", arg)
		case !strings.Contains(path, "...") && (strings.HasPrefix(path, ".") || filepath.IsAbs(path) || isJSON(path) || jsonedit.IsTOML(path) || filepath.Ext(path) == ".go"):
			return nil, usageError{err}
		default:
			importPaths = append(importPaths, arg)
		}
	}
	return t, t.addImportPaths(ctx, importPaths)
}

func (t *targets) addImportPaths(ctx context.Context, patterns []string) error {
	if patterns == nil {
		return nil
	}
	var stderr bytes.Buffer
	list := exec.CommandContext(ctx, "go", append([]string{"list", "-find", "-f", "{{.Dir}}"}, patterns...)...)
	list.Stderr = &stderr
	dirs, err := list.Output()
	if err != nil || len(dirs) == 0 {
		if stderr.Len() == 0 {
			fmt.Fprint(&stderr, err)
		}
		return newUsageError("%s: no such file, directory or package: %s", strings.Join(patterns, " "), bytes.TrimSpace(stderr.Bytes()))
	}
	for dir := range strings.Lines(string(dirs)) {
		t.walkDirectory(strings.TrimSpace(dir), false)
	}
	t.packages = append(t.packages, packageSet{getAbsolutePath("."), patterns})
	return nil
}

func (t *targets) addPackage(dir, arg string) {
	isFile := func(arg string) bool { return filepath.Ext(arg) == ".go" }
	i := slices.IndexFunc(t.packages, func(set packageSet) bool { return set.dir == dir && isFile(set.args[0]) == isFile(arg) })
	if i < 0 {
		i, t.packages = len(t.packages), append(t.packages, packageSet{dir: dir})
	}
	t.packages[i].args = append(t.packages[i].args, arg)
}

// addDirectory takes Go packages as the go command does. Above any module, it
// takes each outermost module.
func (t *targets) addDirectory(dir string, recursive bool) {
	t.roots = append(t.roots, dir)
	goDirs, module := t.walkDirectory(dir, recursive), paths.FindRoot(dir, "go.mod")
	switch {
	case module != "":
		if slices.ContainsFunc(goDirs, func(d string) bool { return paths.FindRoot(d, "go.mod") == module }) {
			if recursive {
				dir = filepath.Join(dir, "...")
			}
			t.addPackage(module, dir)
		}
	case !recursive && goDirs != nil:
		t.addPackage(dir, ".") // go vet says what is missing
	default:
		var modules []string
		for _, d := range goDirs {
			if module := paths.FindRoot(d, "go.mod"); module != "" && !paths.IsWithinAny(module, modules) {
				modules = append(modules, module)
				t.addPackage(module, "./...")
			}
		}
	}
}

func isJSON(name string) bool {
	return slices.Contains([]string{".json", ".jsonc", ".code-workspace"}, strings.ToLower(filepath.Ext(name)))
}

// walkDirectory collects the files that may be configs, of dir and of the hidden directories in it, such
// as .vscode. It returns the directories that hold Go files, parents first.
func (t *targets) walkDirectory(dir string, recursive bool) (goDirs []string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.unreadable = append(t.unreadable, err.Error())
	}
	hidden := strings.HasPrefix(filepath.Base(dir), ".") && !slices.Contains(t.roots, dir)
	if !hidden && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return filepath.Ext(e.Name()) == ".go" }) {
		goDirs = []string{dir}
	}
	for _, entry := range entries {
		switch name, path := entry.Name(), filepath.Join(dir, entry.Name()); {
		case !entry.IsDir():
			if isJSON(name) || name == "config.toml" {
				t.files = append(t.files, file{path: path})
			}
		case hidden || name[0] == '_' || slices.Contains([]string{".git", "node_modules", "vendor", "testdata"}, name):
		case recursive || name[0] == '.':
			goDirs = append(goDirs, t.walkDirectory(path, recursive)...)
		}
	}
	return goDirs
}
