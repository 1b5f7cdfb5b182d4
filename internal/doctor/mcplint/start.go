package mcplint

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/runconfig"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// This file is about whether a sandboxed server can start.

// parseSrtrun reads args with srtrun's own parser.
func (c *checker) parseSrtrun(args []word) (in invocation) {
	expanded := make([]string, len(args))
	known := make([]bool, len(args))
	for i, w := range args {
		expanded[i], known[i] = c.expandVariables(w)
	}
	o, err := runconfig.ParseFlags(expanded)
	in.options = o
	in.command = args[o.FlagCount:]
	in.shell = len(o.Command) > len(in.command)
	in.uncertain = slices.Contains(known[:o.FlagCount], false)
	if err != nil && err != runconfig.ErrNoCommand {
		// Bad syntax is the one error at which the flag package does not go past the word.
		at := max(0, o.FlagCount-1)
		if known[at] {
			// The error could quote a variable's value, so it is made again from what the file says.
			_, written := runconfig.ParseFlags(getTexts(args))
			in.misread, in.err = &args[at], cmp.Or(written, err)
		}
	}
	for i, w := range args[:o.FlagCount] {
		switch file := o.Choices.Settings.Value; {
		case file == "":
		case expanded[i] == file:
			in.settings = &w
		case strings.HasSuffix(expanded[i], "="+file):
			_, w.text, _ = strings.Cut(w.text, "=")
			in.settings = &w
		}
	}
	return in
}

// findRuleIssues checks the rules from srtrun's flags.
func (c *checker) findRuleIssues(rules runconfig.Rules) []settingslint.Issue {
	use := c.Environment
	use.Runner, use.Dir, use.DirIsCertain = settingslint.Srtkit, c.getWorkingDir(), c.getWorkingDir() != ""
	return settingslint.CheckValues(rules.AddTo(settings.Settings{}, c.getWorkingDir()), use)
}

func (c *checker) checkRules(line []word, in invocation) {
	if in.uncertain {
		return
	}
	for _, issue := range c.findRuleIssues(in.options.Rules) {
		c.reportFinding(issue.Check, line[0].from, jsonedit.Fix{}, "has a flag that adds to %s", issue.Message)
	}
	for _, device := range in.options.Devices {
		if settingslint.IsDangerousDevice(device) {
			c.reportFinding(lint.Socket, line[0].from, jsonedit.Fix{}, "has -allow-device %q, which exposes the host's memory, disks or input; remove it", device)
		}
	}
}

// checkSrtrunStarts asks srtrun's own code.
func (c *checker) checkSrtrunStarts(runner word, in invocation, assigned []word) {
	hasFinding := slices.ContainsFunc(c.findings, func(f lint.Finding) bool { return f.Position == c.file.GetPosition(runner.from.StartOffset) })
	if in.uncertain || hasFinding || !c.OnThisHost {
		return
	}
	getenv := func(name string) (value string) {
		if w := c.findVariable(name, assigned); w != nil {
			value, _ = c.expandVariables(*w)
		}
		return value
	}
	plan, err := in.options.Check(c.ctx, cmp.Or(c.getWorkingDir(), "/"), getenv)
	if err != nil {
		c.reportFinding(lint.Start, runner.from, jsonedit.Fix{}, "cannot start: %s", strings.TrimPrefix(err.Error(), "srtexec: "))
		return
	}
	f := c.detectFetcher(in.command)
	hasCache := slices.ContainsFunc(plan.Presets, func(g srtexec.PresetGrant) bool {
		return g.Name == settings.PresetPrivateHome || len(f.presets) > 0 && g.Name == f.presets[len(f.presets)-1]
	})
	if f.offline && !c.hasOwnCache(f, plan.Settings) {
		c.reportFinding(lint.Start, f.program.from, jsonedit.Fix{}, "cannot start: %v", errOffline)
		return
	}
	var lacking runconfig.Options
	if !hasCache && !c.hasOwnCache(f, plan.Settings) {
		lacking.Presets = f.presets
	}
	lacking.Rules.Domains = findUnreachableHosts(f.hosts, plan.Settings)
	if flags := lacking.FormatGrantFlags(); flags != nil {
		c.reportFinding(lint.Start, f.program.from, jsonedit.Fix{}, "cannot start, because %s needs a cache and its registry; add %s to srtrun's flags",
			f.program.getProgramName(), strings.Join(jsonedit.Quote(flags...), ", "))
	}
}

func (c *checker) checkSrtStarts(in invocation, file string) {
	var s settings.Settings
	if file != "" {
		doc, err := settingsfile.ReadDocument(file)
		if err != nil {
			return
		}
		s = doc.Settings
	}
	f := c.detectFetcher(in.command)
	var lacking []string
	if f.cache != "" && !c.hasOwnCache(f, s) {
		lacking = append(lacking, `"~/`+f.cache+`" to filesystem.allowWrite`)
	}
	if hosts := findUnreachableHosts(f.hosts, s); hosts != nil {
		lacking = append(lacking, strings.Join(jsonedit.Quote(hosts...), ", ")+" to network.allowedDomains")
	}
	if lacking != nil {
		c.reportFinding(lint.Start, f.program.from, jsonedit.Fix{}, "cannot start, because %s needs a cache and its registry; in srt's settings, add %s; or use srtrun, which can give it a cache of its own",
			f.program.getProgramName(), strings.Join(lacking, ", and "))
	}
}

// hasOwnCache reports whether the fetcher can do without a preset, because the
// config moves its cache or the policy lets it write the usual one.
func (c *checker) hasOwnCache(f fetcher, s settings.Settings) bool {
	isMoved := slices.ContainsFunc(c.listVariables(), func(v variable) bool {
		return v.name == "HOME" || strings.Contains(strings.ToUpper(v.name), "CACHE")
	})
	isGranted := slices.ContainsFunc(slices.Concat(s.Filesystem.AllowWrite, s.Filesystem.Literal.AllowWrite), func(entry string) bool {
		return paths.IsWithin(filepath.Join(c.Home, f.cache), paths.Expand(strings.TrimSuffix(entry, "/**"), c.getWorkingDir(), c.Home))
	})
	return isMoved || isGranted || f.cacheFlag || s.Filesystem.Disabled
}

func findUnreachableHosts(hosts []string, s settings.Settings) (lacking []string) {
	for _, host := range hosts {
		if !settingslint.IsHostAllowed(s.Network, host) {
			lacking = append(lacking, host)
		}
	}
	return lacking
}
