package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/doctor/mcplint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
	"github.com/srtkit/srtkit/internal/runconfig"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// A fileChecker checks settings files and MCP configs, from memory once they
// have been read, so that fixes can be tried before anything is written.
type fileChecker struct {
	*options
	*targets
	schema *settingslint.Schema

	configs, settings []file
	claudeFiles       []file   // Claude Code's settings
	srtrunDirs        []string // those that have a config for srtrun
	errors            []string
	loaded            map[string]*content // by real path
	byName            map[string]*content // by the name in findings
}

type content struct {
	name, path string
	saved, now []byte
	fixable    bool
	unsaved    bool // its edits could not be written
}

func newFileChecker(o *options, schema *settingslint.Schema, t *targets) *fileChecker {
	c := &fileChecker{options: o, targets: t, schema: schema, loaded: map[string]*content{}, byName: map[string]*content{}}
	for _, f := range t.files {
		c.classifyFile(f)
	}
	return c
}

func (c *fileChecker) addError(format string, args ...any) {
	c.errors = append(c.errors, fmt.Sprintf(format, args...))
}

// checkRegular returns an error unless path is a regular file and not a placeholder. Reading another type
// could block.
func checkRegular(path string) error {
	info, err := os.Stat(path)
	if err == nil && (!info.Mode().IsRegular() || placeholder.Is(path)) {
		return errors.New("not a regular file")
	}
	return err
}

func (c *fileChecker) getContent(f file) *content { return c.loaded[paths.ResolveExisting(f.path)] }

func (c *fileChecker) cacheContent(f file, data []byte) *content {
	resolved := paths.ResolveExisting(f.path)
	if c.loaded[resolved] == nil {
		c.loaded[resolved] = &content{name: getDisplayPath(f.path), path: f.path, saved: data, now: data}
	}
	text := c.loaded[resolved]
	c.byName[text.name] = text
	// A checked file must not be able to aim -fix at a file elsewhere.
	inRoots := slices.ContainsFunc(c.roots, func(root string) bool { return paths.IsWithin(resolved, paths.ResolveExisting(root)) })
	text.fixable = text.fixable || f.named || inRoots && !f.mayBeForeign && !settingslint.IsClaudeSettingsFile(f.path)
	return text
}

// loadFile returns a file that a config names.
func (c *fileChecker) loadFile(path string) (*content, error) {
	if text := c.loaded[paths.ResolveExisting(path)]; text != nil {
		return text, nil
	}
	if err := checkRegular(path); err != nil {
		return nil, err
	}
	data, err := jsonfile.ReadBytes(path)
	if err != nil {
		return nil, err
	}
	return c.cacheContent(file{path: path}, data), nil
}

func (c *fileChecker) newMCPConfig(f file) mcplint.Config {
	return mcplint.Config{Name: c.getContent(f).name, Path: f.path, Environment: c.getEnvironment()}
}

func (c *fileChecker) checkFiles(ctx context.Context) result {
	var findings []lint.Finding
	checked := map[*content]bool{}
	follow := func(ref mcplint.Reference) (int, error) {
		text, err := c.loadFile(ref.Path)
		if err != nil {
			return 0, err
		}
		found := c.checkSettings(text, ref.Runner, ref.Dir, ref.Dir != "")
		findings = append(findings, found...)
		checked[text] = true
		return len(found), nil
	}
	for _, f := range c.configs {
		config := c.newMCPConfig(f)
		config.Settings = follow
		found := config.Check(ctx, c.getContent(f).now)
		findings = append(findings, c.filterEnabled(found)...)
	}
	for _, f := range c.claudeFiles {
		text, use := c.getContent(f), c.getEnvironment()
		use.File = f.path
		findings = append(findings, c.filterEnabled(settingslint.CheckClaudeSandbox(text.name, text.now, use))...)
	}
	failures := slices.Clone(c.errors)
	for _, dir := range c.srtrunDirs {
		path, err := runconfig.GetSettingsFile(dir)
		if path != "" {
			_, err = follow(mcplint.Reference{Path: path, Runner: settingslint.Srtkit, Dir: dir})
			if err != nil {
				err = fmt.Errorf("%s: its settings file: %w", getDisplayPath(filepath.Join(dir, runconfig.RepoFile)), err)
			}
		}
		if err != nil {
			failures = append(failures, err.Error())
		}
	}
	for _, f := range c.settings {
		// A server that uses the file tells more of how it is used.
		if text := c.getContent(f); f.named || !checked[text] {
			findings = append(findings, c.checkSettings(text, c.getRunner(f), guessDir(f), false)...)
		}
	}
	return result{Findings: lint.SortFindings(findings), Errors: failures}
}

// getRunner returns the program that reads a settings file which no server names.
func (c *fileChecker) getRunner(f file) settingslint.Runner {
	isNamedFrom := func(dir string) bool {
		chosen := runconfig.ReadFileChoices(dir).Settings.Value
		return chosen != "" && paths.ResolveExisting(chosen) == paths.ResolveExisting(f.path)
	}
	switch {
	case c.runner != "":
		return settingslint.Runner(c.runner)
	case f.path == host.DefaultSettingsFile(): // the srt CLI reads it too
	case f.forSrtkit || isNamedFrom(filepath.Dir(f.path)) || isNamedFrom(getAbsolutePath(".")):
		return settingslint.Srtkit
	}
	return settingslint.CLI
}

// guessDir returns where a settings file is likely to be used.
func guessDir(f file) string {
	switch {
	case f.onlySettings || f.path == host.DefaultSettingsFile():
		return "" // everywhere
	case f.named:
		return getAbsolutePath(".")
	}
	return filepath.Dir(f.path)
}

// getEnvironment describes the host.
func (c *fileChecker) getEnvironment() settingslint.Environment {
	return settingslint.Environment{OS: c.os, Home: host.Home(), OnThisHost: c.os == runtime.GOOS, SearchPath: host.SearchPath()}
}

func (c *fileChecker) checkSettings(text *content, runner settingslint.Runner, dir string, certain bool) []lint.Finding {
	use := c.getEnvironment()
	use.Runner, use.Dir, use.DirIsCertain = runner, dir, certain
	use.SrtInstall, use.File = c.getSrtInstallPaths(), text.path
	return c.filterEnabled(settingslint.CheckFile(text.name, text.now, use, c.schema))
}

// getSrtInstallPaths returns the files that make up the srt in use.
func (c *fileChecker) getSrtInstallPaths() []string {
	clis, _ := host.FindCLI("")
	if clis == nil {
		return nil
	}
	// Node loads a package's dependencies from the node_modules above it.
	dir := c.schema.Info().Dir
	if before, _, ok := strings.Cut(dir, "/node_modules/"); ok {
		dir = before + "/node_modules"
	}
	return []string{dir, clis[0]}
}

func (o *options) filterEnabled(findings []lint.Finding) []lint.Finding {
	return slices.DeleteFunc(findings, func(f lint.Finding) bool { return !o.enabled[f.Check] })
}
