package mcplint

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/runconfig"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
)

// This file is about what srt and srtrun read besides their arguments.

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// findVariable returns the value that the config gives a variable, or nil. assigned
// holds the NAME=value words of the command line, which win.
func (c *checker) findVariable(name string, assigned []word) *word {
	for _, w := range assigned {
		if value, ok := strings.CutPrefix(w.text, name+"="); ok {
			return &word{value, w.from, w.whole}
		}
	}
	for _, v := range c.listVariables() {
		if v.name == name && v.value.text != "" {
			return &v.value
		}
	}
	return nil
}

// isForRunner reports whether a variable is meant for srtrun, and not for the server.
func (v variable) isForRunner() bool { return strings.HasPrefix(v.name, "SRTKIT_") }

// isPlainName reports whether -allow-env would take name for that one variable.
func isPlainName(name string) bool { return name != "" && !strings.ContainsAny(name, "*?[\\,= \t\r\n") }

func (c *checker) checkEnv(line []word, in invocation, assigned []word) {
	// srtrun takes the first list that is given, and does not merge them.
	allowEnv := runconfig.ReadFileChoices(c.getWorkingDir()).AllowEnv.Value
	source := "allowEnv in srtrun's config"
	if list := c.findVariable(runconfig.AllowEnvVar, assigned); list != nil {
		allowEnv, source = runconfig.SplitList(list.text), runconfig.AllowEnvVar
	}
	if flagged := in.options.Choices.AllowEnv.Value; flagged != nil || len(allowEnv) == 0 {
		allowEnv, source = flagged, ""
	}
	for _, v := range c.listVariables() {
		if environ.IsForwarded(allowEnv, v.name) || v.isForRunner() {
			continue
		}
		var fix jsonedit.Fix
		if source != "" { // a flag would replace that list
			c.reportFinding(lint.Env, v.key, fix, "never sees %q, because srtrun does not forward it; add it to %s", v.name, source)
			continue
		}
		if len(line) > 1 && line[1].whole && isPlainName(v.name) && strings.TrimSpace(v.name) == v.name {
			fix = jsonedit.InsertBefore(line[1].from, jsonedit.Quote("-allow-env", v.name)...)
		}
		c.reportFinding(lint.Env, v.key, fix, `never sees %q, because srtrun does not forward it; add "-allow-env", %q to srtrun's flags`, v.name, v.name)
	}
}

// findSettingsWord returns what names the server's settings file, or nil if it has the built-in policy.
func (c *checker) findSettingsWord(runner settingslint.Runner, flagged *word, assigned []word) *word {
	if flagged != nil && flagged.text != "" {
		return flagged
	}
	if runner == settingslint.Srtkit {
		if named := c.findVariable(host.SettingsVar, assigned); named != nil {
			return named
		}
		if path := runconfig.ReadFileChoices(c.getWorkingDir()).Settings.Value; path != "" {
			return &word{path, c.getCommand(), true}
		}
	}
	if path := filepath.Join(c.Home, ".srt-settings.json"); paths.Exists(path) {
		return &word{path, c.getCommand(), true}
	}
	return nil
}

// checkSettings returns the server's settings file, which is "" if it has none,
// and whether that can be found and has no findings.
func (c *checker) checkSettings(runner settingslint.Runner, flagged *word, assigned []word) (path string, usable bool) {
	named := c.findSettingsWord(runner, flagged, assigned)
	if named == nil {
		return "", true
	}
	report := func(format string, args ...any) {
		c.reportFinding(lint.SettingsFile, named.from, jsonedit.Fix{}, format, args...)
	}
	if strings.HasPrefix(named.text, "~/") && named.whole {
		report("names the settings file %q, and no shell is there to expand ~; write the full path", named.text)
		return "", false
	}
	path, known := c.resolvePath(*named)
	if !known {
		if _, expands := c.expandVariables(*named); expands {
			report("names the settings file %q, which is relative to a directory that the client chooses; write the full path", named.text)
		}
		return "", false
	}
	count, err := c.Settings(Reference{path, runner, c.getWorkingDir()})
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err // its path may hold a variable's value
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		report("cannot start, because its settings file %q does not exist; create it, or correct the path", named.text)
	case err != nil:
		report("names the settings file %q, which cannot be read: %v; name a readable file", named.text, err)
	case count > 0:
		report("runs under the settings file %q, which has findings; repair those", named.text)
	}
	return path, err == nil && count == 0
}
