package main

import (
	"os"
	"runtime"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/runconfig"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// This file turns the answers of -ask into rules.

// isOverbroadGrant reports whether a grant of path is one that srtdoctor would report,
// or one that all programs share.
func isOverbroadGrant(path, dir string) bool {
	var s settings.Settings
	s.Filesystem.Literal.AllowWrite = []string{path}
	issues := settingslint.CheckValues(s, settingslint.Environment{
		OS: runtime.GOOS, Runner: settingslint.Srtkit, Home: host.Home(), Dir: dir, DirIsCertain: true,
		OnThisHost: true, SearchPath: host.SearchPath(),
	})
	isWritable := func(issue settingslint.Issue) bool { return issue.Check == lint.Writable }
	isShared := paths.ContainsAny(path, []string{paths.ResolveExisting("/tmp"), paths.ResolveExisting("/var/tmp"), paths.ResolveExisting(os.TempDir())})
	return isShared || slices.ContainsFunc(issues, isWritable)
}

// buildRules returns the fewest rules under which a command in dir could do the same
// again, and the paths for which there is no sensible rule.
func (a answers) buildRules(dir string) (rules runconfig.Rules, left []string) {
	rules.Domains = slices.Compact(slices.Sorted(slices.Values(a.hosts)))
	grants := slices.Clone(a.dirs)
	for _, file := range a.files {
		grant := file.getGrantPath(dir)
		if grant == "" {
			left = append(left, file.path)
			continue
		}
		grants = append(grants, grant)
	}
	slices.Sort(grants) // a directory comes before what it holds
	var kept []string
	for _, grant := range grants {
		if !paths.IsWithinAny(grant, kept) {
			kept = append(kept, grant)
			rules.AllowWrite = append(rules.AllowWrite, formatRulePath(grant, dir))
		}
	}
	return rules, slices.DeleteFunc(left, func(path string) bool { return paths.IsWithinAny(path, kept) })
}

// getGrantPath returns the path to put in allowWrite, or "" if no rule grants just what was answered.
func (f approvedFile) getGrantPath(dir string) string {
	info, err := os.Lstat(f.path)
	// Such a rule would grant a directory, or make one in a later run.
	isMissing := err != nil || f.wasNew && !info.IsDir()
	if f.wasDir || isMissing && (f.wasNew && err != nil || policy.ClassifyMissing("", f.path) == policy.CreateAsDir) {
		return ""
	}
	// The command may have put a link or a directory there since the answer.
	if paths.ResolveExisting(f.path) != f.path || err == nil && info.IsDir() && !f.wasNew || isOverbroadGrant(f.path, dir) {
		return ""
	}
	return f.path
}

// formatRulePath writes a path so that the rule also works in another clone, or for another user.
func formatRulePath(path, dir string) string {
	entry, home := path, paths.ResolveExisting(host.Home())
	switch {
	case paths.IsWithin(path, dir) && !paths.IsWithin(home, dir):
		entry = "." + path[len(dir):]
	case paths.IsWithin(path, home):
		entry = "~" + path[len(home):]
	}
	if paths.IsDir(path) && entry != "." {
		entry += "/" // so that it is made as a directory if it is missing
	}
	return entry
}
