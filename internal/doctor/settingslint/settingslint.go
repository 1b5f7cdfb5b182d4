// Package settingslint finds what is wrong with srt settings: what srt rejects,
// what it accepts and ignores, and what undoes the sandbox.
package settingslint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Runner is the program that reads the settings.
type Runner string

// The runners. Srtkit, which is srtexec and srtrun, enforces more than the CLI.
const (
	CLI    Runner = "srt"
	Srtkit Runner = "srtkit"
	Claude Runner = "claude" // Claude Code, which hands its sandbox block to srt's library
)

// An Environment describes the host and the program that use the settings.
type Environment struct {
	OS     string // "linux" or "darwin"
	Runner Runner
	Home   string

	// Dir is what relative entries are relative to, or "" if that is unknown.
	// Unless DirIsCertain, it is a guess, and "." and ".." are not checked by it.
	Dir          string
	DirIsCertain bool

	// OnThisHost enables the checks that read the filesystem.
	OnThisHost bool

	// What a sandbox must not write, as absolute paths.
	SearchPath, SrtInstall []string
	File                   string
}

// An Issue is a finding located by a JSON pointer into a Settings.
type Issue struct {
	Check      lint.Check
	Pointer    string
	Message    string
	Suggestion string // a value that is safe to put there, if known

	kind string // the same for entries of one list that have the same problem
}

type checker struct {
	Environment
	settings.Settings
	issues []Issue
}

// CheckValues checks what s says, whatever form it was written in.
func CheckValues(s settings.Settings, use Environment) []Issue {
	c := &checker{Environment: use, Settings: s}
	if c.Dir != "" {
		c.Dir = c.resolvePath(c.Dir) // as a process knows its directory
	}
	for _, p := range settingsfile.Check(s) {
		issue := Issue{Check: lint.Variable, Pointer: p.Pointer, Message: p.Message}
		if isDenyList(p.Pointer) {
			issue.Suggestion = p.Suggestion
		}
		c.issues = append(c.issues, issue)
	}
	c.checkPlatformKeys()
	c.checkWeakeningSwitches()
	c.checkSockets()
	c.checkDomains()
	if !s.Filesystem.Disabled {
		c.checkPathEntries()
		c.checkWritable()
	}
	return c.issues
}

// isDenyList reports whether a pointer is in a list that can only take rights away.
func isDenyList(pointer string) bool {
	return slices.ContainsFunc([]string{"/filesystem/denyRead/", "/filesystem/denyWrite/", "/network/deniedDomains/"},
		func(list string) bool { return strings.HasPrefix(pointer+"/", list) })
}

func (c *checker) reportIssue(check lint.Check, pointer, format string, args ...any) {
	c.issues = append(c.issues, Issue{Check: check, Pointer: pointer, Message: fmt.Sprintf(format, args...)})
}

// An entry is one string of a list.
type entry struct {
	list    string // a pointer
	index   int
	text    string
	literal bool
}

func (e entry) getPointer() string { return e.list + "/" + strconv.Itoa(e.index) }

func (c *checker) reportEntry(check lint.Check, e entry, format string, args ...any) {
	c.reportIssue(check, e.getPointer(), "%s: %q %s", jsonfile.FormatPointer(e.list), e.text, fmt.Sprintf(format, args...))
	c.issues[len(c.issues)-1].kind = e.list + format
}

// getSrtrunAdvice returns advice, or "" if the Runner cannot be replaced by srtrun.
func (c *checker) getSrtrunAdvice(advice string) string {
	if c.Runner == Claude {
		return ""
	}
	return advice
}

// groupIssues makes one issue of many entries in one list that have the same problem.
func groupIssues(issues []Issue) (kept []Issue) {
	const many = 4
	counts := map[string]int{}
	for _, issue := range issues {
		counts[issue.kind]++
	}
	reported := map[string]bool{}
	for _, issue := range issues {
		switch count := counts[issue.kind]; {
		case issue.kind == "" || count < many:
			kept = append(kept, issue)
		case !reported[issue.kind]:
			reported[issue.kind] = true
			issue.Message += fmt.Sprintf("; %d more entries of this list have the same fault", count-1)
			kept = append(kept, issue)
		}
	}
	return kept
}

func makeEntries(list string, texts []string) (entries []entry) {
	for i, text := range texts {
		entries = append(entries, entry{list, i, text, false})
	}
	return entries
}

// getRules returns one list of the filesystem section.
func (c *checker) getRules(key string) (entries []entry) {
	for _, list := range settingsfile.GetPathLists(&c.Filesystem) {
		if list.Key == key {
			entries = makeEntries("/filesystem/"+key, slices.Concat(*list.Patterns, *list.Literal))
			for i := len(*list.Patterns); i < len(entries); i++ {
				entries[i].literal = true
			}
		}
	}
	return entries
}

// getPath returns the absolute path that e names, or "" if e is a pattern or is relative to an unknown
// directory.
func (c *checker) getPath(e entry) string {
	text := e.text
	if !e.literal && strings.HasSuffix(text, "/**") {
		text = strings.TrimSuffix(text, "**")
	}
	if text == "" || c.Dir == "" && isRelative(text) {
		return ""
	}
	path := paths.Expand(text, c.Dir, c.Home)
	// srt also reads a pattern as a name, if there is such a name.
	if !e.literal && settingsfile.IsGlob(text) && (!c.OnThisHost || !paths.Exists(path)) {
		return ""
	}
	return path
}

func isRelative(text string) bool {
	return text != "~" && !strings.HasPrefix(text, "~/") && !strings.HasPrefix(text, "/")
}

// resolvePath resolves the symbolic links in path if OnThisHost is set.
func (c *checker) resolvePath(path string) string {
	if !c.OnThisHost {
		return path
	}
	return paths.ResolveExisting(path)
}

// getResolvedPaths returns the resolved paths of the entries in the list key.
func (c *checker) getResolvedPaths(key string) (locations []string) {
	for _, e := range c.getRules(key) {
		if path := c.getPath(e); path != "" {
			locations = append(locations, c.resolvePath(path))
		}
	}
	return locations
}
