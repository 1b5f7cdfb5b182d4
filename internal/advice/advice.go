// Package advice says what would allow something that was denied.
package advice

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Situation is the context in which a command ran. Its paths have no symlinks.
type Situation struct {
	Dir, Home string
	GitDirs   []string // of the repository that Dir lies in, with the .git of its working tree last
	Temp      string   // the sandbox's TMPDIR
	Presets   []settings.Preset
	OnBranch  bool
}

// A fix is the advice about one denial. The zero fix means that no setting would allow it.
type fix struct {
	text   string
	remedy settings.Remedy
}

// AddAdvice returns the violation of d with its Fix and Remedy.
func (s Situation) AddAdvice(d violation.Denial) settings.Violation {
	var f fix
	switch d.Kind {
	case settings.DeniedWrite:
		f = s.adviseGit(d, s.adviseWrite(d))
	case settings.DeniedRead:
		f = s.adviseRead(d)
	case settings.DeniedConnect:
		f = s.adviseConnect(d)
	case settings.DeniedRequest:
		f.text = "to allow it, change the request rules under network, such as network.allowWrite"
	}
	d.Fix, d.Remedy = f.text, f.remedy
	return d.Violation
}

func suggestPreset(p settings.Preset) fix {
	return fix{"to allow it, use -preset " + string(p), settings.Remedy{Flag: presetFlag, Value: string(p)}}
}

func suggestRule(flag, value, list string) fix {
	return fix{fmt.Sprintf("to allow it, use %s %q, or add that to %s", flag, value, list), settings.Remedy{Flag: flag, Value: value}}
}

func (f fix) appendText(more string) fix { return fix{f.text + more, f.remedy} }

// The flags of srtrun that advice offers.
const (
	presetFlag      = "-preset"
	allowReadFlag   = "-allow-read"
	allowWriteFlag  = "-allow-write"
	allowDomainFlag = "-allow-domain"
)

func (s Situation) adviseConnect(d violation.Denial) fix {
	switch {
	case d.Code == violation.UnixSocket && strings.HasPrefix(d.Target, launchid.SocketPrefix):
		return fix{text: "the command starts a sandbox of its own, and sandboxes do not nest; run it outside"}
	case d.Code == violation.UnixSocket && (paths.IsWithin(d.Target, s.Temp) || strings.HasPrefix(d.Target, "@")):
		if p := s.findPresetByProgram(d); p != "" {
			return suggestPreset(p)
		}
		return fix{text: "to allow sockets in TMPDIR, use a toolchain's preset, or name any path in network.allowUnixSockets"}
	case d.Code == violation.UnixSocket:
		return fix{text: fmt.Sprintf("to allow it, use -allow-socket %q, or add that to network.allowUnixSockets", d.Target)}
	case d.Code == violation.DirectConnection && !strings.HasPrefix(d.Target, "127.") && !strings.HasPrefix(d.Target, "[::1]"):
		return fix{text: "have the program use $HTTPS_PROXY, and add the host to network.allowedDomains"}
	case d.Code == violation.DirectConnection || d.Code == violation.HostNotListed:
		return suggestRule(allowDomainFlag, d.Target, "network.allowedDomains")
	}
	return fix{text: "to allow it, change network.deniedDomains, or the rule under network that refuses it"}
}

func (s Situation) adviseRead(d violation.Denial) fix {
	if d.Code == violation.DenyRead {
		return fix{text: "to allow it, take it out of filesystem.denyRead"}
	}
	if p := s.findPresetByPath(d.Target); p != "" && d.Code == violation.HiddenHome {
		return suggestPreset(p)
	}
	return suggestRule(allowReadFlag, d.Target, "filesystem.allowRead")
}

func (s Situation) lacksPreset(p settings.Preset) bool {
	return p != "" && !slices.Contains(s.Presets, p)
}

// adviseGit adds to f the effect of the denial on git.
func (s Situation) adviseGit(d violation.Denial, f fix) fix {
	top := ""
	if len(s.GitDirs) > 0 {
		top = filepath.Dir(s.GitDirs[len(s.GitDirs)-1])
	}
	switch {
	case d.Code == violation.GitHiddenFile:
		f = fix{text: "narrow the denyRead rule, or stage files by name"}
	case d.Code == violation.GitUnknownName:
		f = fix{text: "to allow it, name it in filesystem.allowWrite"}
	case d.FailsGit && d.Code == violation.NotGranted && top != s.Dir && paths.IsWithin(d.Target, top) && !paths.IsWithin(s.Home, top):
		f = suggestRule(allowWriteFlag, top, "filesystem.allowWrite") // git changes the whole tree, from any directory
	case d.Code == violation.GitNotRestored:
		return fix{text: "compare it with git diff"}
	case f.text == "" && (d.FailsGit || d.Code == violation.GitInvalidContent):
		f = fix{text: "run this git command outside the sandbox"}
	}
	if d.FailsGit {
		f.text += "; git's other changes were undone"
	}
	return f
}

func (s Situation) adviseWrite(d violation.Denial) fix {
	inGitDir := paths.IsWithinAny(d.Target, s.GitDirs)
	switch {
	case s.OnBranch && d.Code == violation.NotGranted && !paths.IsWithin(d.Target, s.Home) && paths.GetParent(d.Target) != "/tmp":
		return fix{text: "a command on a branch can write only its own checkout"}
	case inGitDir && !s.OnBranch && s.lacksPreset(settings.PresetGit) && !violation.IsAlwaysProtected(d.Code):
		return suggestPreset(settings.PresetGit).appendText(", or -branch, to let git commit")
	case d.Code == violation.DenyWrite:
		return fix{text: "to allow it, take it out of filesystem.denyWrite"}
	case d.Code == violation.DenyRead:
		return fix{text: "to allow it, take it out of filesystem.denyRead, and add it to filesystem.allowWrite"}
	case d.Code != violation.NotGranted && d.Code != violation.HiddenHome && d.Code != violation.CredentialStore:
		return fix{}
	}
	if !s.lacksPreset(settings.PresetGo) && goModuleCache().MatchString(d.Target) {
		return fix{text: "the host lacks this module or toolchain; run go mod download there, or allow your GOPROXY with -allow-domain"}
	}
	grant := s.chooseGrant(d)
	rule := suggestRule(allowWriteFlag, grant, "filesystem.allowWrite")
	byPath := s.findPresetByPath(d.Target)
	inProject := paths.IsWithin(d.Target, s.Dir) && !paths.IsWithin(s.Home, s.Dir)
	switch {
	case byPath != "":
		return suggestPreset(byPath)
	case inProject && s.lacksPreset(settings.PresetWorkDir):
		return suggestPreset(settings.PresetWorkDir).appendText(fmt.Sprintf(", or add %q to filesystem.allowWrite", grant))
	case paths.GetParent(d.Target) == "/tmp" && !paths.Exists(d.Target) && s.lacksPreset(settings.PresetPrivateTmp):
		return suggestPreset(settings.PresetPrivateTmp)
	case grant == "":
		return fix{text: "to allow it, create it first, and add it to filesystem.allowWrite"}
	case d.Code == violation.HiddenHome && s.lacksPreset(settings.PresetPrivateHome):
		// That preset is not the remedy: the command would succeed, and leave the user's file unchanged.
		return rule.appendText("; or give the command a home of its own with -home NAME")
	}
	return rule
}

// chooseGrant returns the smallest allowWrite entry that is likely to do, or "" if there is none.
func (s Situation) chooseGrant(d violation.Denial) string {
	above := filepath.Dir(d.Target)
	switch {
	case paths.Exists(d.Target):
		return d.Target
	case !paths.IsWithin(s.Home, above) && above != "/tmp" && !d.MakesDir: // the name may be a temporary one
		return above
	case d.MakesDir && policy.ClassifyMissing("", d.Target) == policy.MayBeFile:
		return d.Target + "/"
	case d.MakesDir || policy.ClassifyMissing("", d.Target) == policy.MayBeFile:
		return d.Target
	}
	return "" // a grant would make it a directory
}
