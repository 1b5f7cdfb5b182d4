package advice

import (
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/preset"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Failure is a command that failed after something was denied.
type Failure struct {
	Command string // its arguments, or its script
	Config  policy.Config
	Denied  []settings.Violation
}

// ListFlags returns the flags of srtrun that should make the command work, presets first. A
// command stops at its first denial, so the known needs of its toolchain are included too.
func (f Failure) ListFlags() []string {
	// A command usually stops at the denial that it cannot do without. If no flag allows that, none helps.
	for _, v := range slices.Backward(f.Denied) {
		if v.Remedy.Flag == "" && hasEffect(v) && v.Code != violation.UnixSocket {
			return nil
		} else if hasEffect(v) {
			break
		}
	}
	f.Config.Presets = preset.Expand(f.Config.Presets, f.Config.Dir, true)
	presets, hosts := f.predictNeeds()
	rules := f.predictOutputs()
	var reads []settings.Remedy
	for _, host := range hosts {
		rules = append(rules, settings.Remedy{Flag: allowDomainFlag, Value: host})
	}
	// Without its preset, a toolchain reads the home directory, and contacts the public registry.
	lacksToolchain := slices.ContainsFunc(presets, func(p settings.Preset) bool { return preset.PublicRegistries[p] != nil })
	for _, v := range f.Denied {
		switch r := v.Remedy; {
		case r.Flag == "" || v.Code == violation.CredentialStore || lacksToolchain && (v.Code == violation.HiddenHome || isPublicRegistry(r.Value) && hosts != nil):
		case r.Value == string(settings.PresetPrivateTmp) && slices.Contains(presets, settings.PresetJava): // that preset points Java at TMPDIR
		case r.Value == string(settings.PresetPrivateTmp) && f.namesFile(v.Target): // the user expects to find it there
			if policy.ClassifyMissing("", v.Target) != policy.MayBeFile {
				return nil // a grant would make it a directory
			}
			rules = append(rules, settings.Remedy{Flag: allowWriteFlag, Value: v.Target})
		case r.Flag == presetFlag:
			presets = append(presets, settings.Preset(r.Value))
		case r.Flag == allowReadFlag:
			if f.namesFile(v.Target) { // programs try to read many optional files, which cause no failure
				reads = append(reads, r)
			}
		default:
			rules = append(rules, r)
		}
	}
	var all []settings.Remedy
	for _, p := range presets {
		all = append(all, settings.Remedy{Flag: presetFlag, Value: string(p)})
	}
	all = append(all, rules...)
	all = append(all, reads...)
	const maxFlags = 10 // a longer line would be pasted unread
	var flags []string
	for i, r := range all {
		isRedundant := func(earlier settings.Remedy) bool {
			return earlier == r || earlier.Flag == allowWriteFlag && r.Flag == allowWriteFlag && paths.IsWithin(r.Value, strings.TrimSuffix(earlier.Value, "/"))
		}
		if !slices.ContainsFunc(all[:i], isRedundant) && len(flags) < 2*maxFlags {
			flags = append(flags, r.Flag, r.Value)
		}
	}
	return flags
}

// predictNeeds returns the presets that the command is known to need and
// lacks, and the registries that it installs from.
func (f Failure) predictNeeds() (presets []settings.Preset, hosts []string) {
	if f.Denied == nil {
		return nil, nil
	}
	need := func(p settings.Preset) {
		if !slices.Contains(f.Config.Presets, p) && (p != settings.PresetWorkDir || f.Config.Checkout == "" && !f.isGranted(f.Config.Dir)) {
			presets = append(presets, p)
		}
	}
	if gitChangesWorkTree().MatchString(f.Command) && hostgit.FindTop(f.Config.Dir) == f.Config.Dir {
		need(settings.PresetWorkDir)
	}
	if gitWorkTreeAdd().MatchString(f.Command) {
		need(settings.PresetGit)
	}
	for _, t := range toolchains {
		if !t.commands().MatchString(f.Command) {
			continue
		}
		need(t.preset)
		if t.writes().MatchString(f.Command) {
			need(settings.PresetWorkDir)
		}
		if t.installs().MatchString(f.Command) && !strings.Contains(f.Command, "--offline") && !slices.Contains(f.Config.Presets, t.preset) {
			hosts = append(hosts, f.listRegistries(t.preset)...)
		}
	}
	return presets, hosts
}

// namesFile reports whether the command line has path as a whole word.
func (f Failure) namesFile(path string) bool {
	isSeparator := func(r rune) bool { return strings.ContainsRune(" \t\n;&|<>()='\"", r) }
	return slices.ContainsFunc(strings.FieldsFunc(f.Command, isSeparator), func(word string) bool {
		return paths.Expand(strings.Replace(word, "$HOME/", "~/", 1), f.Config.Dir, host.Home()) == path
	})
}

var (
	goInstall      = matchCommand(`go install`)
	gitWorkTreeAdd = lazy.Regexp(`\bgit worktree add(?: +(?:-[bB] +\S+|-\S+))* +([^\s;&|$'"]+)`)
)

// predictOutputs returns grants for the directories outside the project that the command is known to write last.
func (f Failure) predictOutputs() (rules []settings.Remedy) {
	var dir string
	if m := gitWorkTreeAdd().FindStringSubmatch(f.Command); m != nil {
		dir = paths.Expand(m[1], f.Config.Dir, host.Home())
	} else if goInstall().MatchString(f.Command) {
		dir = preset.FindGoBinDir()
	}
	if dir == "" || f.Denied == nil || f.isGranted(dir) {
		return nil
	}
	if !paths.Exists(dir) && policy.ClassifyMissing("", dir) == policy.MayBeFile {
		dir += "/"
	}
	return []settings.Remedy{{Flag: allowWriteFlag, Value: dir}}
}

var gitChangesWorkTree = matchCommand(`git (switch|checkout|restore|merge|rebase|pull|stash|cherry-pick|revert|am|mv|rm|clean|reset --hard|submodule update)`)

func (f Failure) isGranted(path string) bool {
	fs := f.Config.Settings.Filesystem
	return slices.ContainsFunc(slices.Concat(fs.AllowWrite, fs.Literal.AllowWrite), func(entry string) bool {
		return paths.IsWithin(path, paths.Expand(entry, f.Config.Dir, host.Home()))
	})
}

func (f Failure) listRegistries(p settings.Preset) []string {
	return slices.DeleteFunc(preset.ListRegistries(f.Config, p), func(host string) bool { return slices.Contains(f.Config.Settings.Network.AllowedDomains, host) })
}

func isPublicRegistry(target string) bool {
	for _, hosts := range preset.PublicRegistries {
		if slices.Contains(hosts, strings.TrimSuffix(target, ":443")) {
			return true
		}
	}
	return false
}
