//go:build linux || darwin

package command

import (
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/policy/preset"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// reportHiddenGitFiles adds a violation for each tracked file and each file of the user's git configuration
// that the policy hides, if git may have failed on one. git never opens those, so the guard sees no denial.
func (j *job) reportHiddenGitFiles() {
	const fatal = 128
	plan := j.broker.plan
	if j.report.Status.ExitStatus() != fatal || plan.Checkout != "" || !slices.Contains(plan.Presets, settings.PresetGit) {
		return
	}
	hidden := preset.ListHiddenTracked(j.command.Dir, func(path string) bool { return j.sandbox.CheckVisible(path) != nil })
	for _, file := range (hostgit.ConfigReader{Home: j.broker.factory.Home()}).ListUserFiles() {
		if paths.Exists(file) && !slices.Contains(plan.Presets, settings.PresetPrivateHome) && j.sandbox.CheckVisible(file) != nil {
			v := violation.New(settings.DeniedRead, file, violation.DenyRead)
			v.Fix = "git lacks your name and settings without it; to allow it, add it to filesystem.allowRead"
			j.report.Violations = append(j.report.Violations, v)
		}
	}
	for _, path := range hidden {
		if len(j.report.Violations) == violation.MaxViolations {
			j.report.Dropped++
			continue
		}
		j.report.Violations = append(j.report.Violations, settings.Violation{
			Kind: settings.DeniedRead, Target: path, Code: violation.GitHiddenFile, Reason: "git tracks this file and denyRead hides it, so git cannot stage everything",
			Fix: "narrow the denyRead rule, or stage files by name",
		})
	}
}
