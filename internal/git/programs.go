package git

import (
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

// A Reference says how the value of a setting leads to something that git runs.
type Reference int

// The references.
const (
	NoReference Reference = iota
	CommandLine           // the value is a shell command
	ProgramPath           // the value is a program, or a file or directory of programs or settings
	HooksPath             // the value is a directory of hooks
)

var (
	commandKey = lazy.Regexp(`^(core\.(fsmonitor|editor|pager|sshcommand|askpass|alternaterefscommand|gitproxy)|sequence\.editor|diff\.external|` +
		`interactive\.difffilter|imap\.tunnel|instaweb\.httpd|uploadpack\.packobjectshook|gc\.recentobjectshook|pager\..*|` +
		`credential(\.\*)?\.helper|gpg(\.\*)?\.program|diff\.\*\.textconv|merge\.\*\.driver|filter\.\*\.(clean|smudge|process)|` +
		`remote\.\*\.(uploadpack|receivepack)|sendemail(\.\*)?\.smtpserver|lfs\.\*\.(clean|smudge)|.*(cmd|command))$`)
	pathKey = lazy.Regexp(`^(init\.templatedir|instaweb\.modulepath|(difftool|mergetool|browser|man|lfs)\.\*\.path)$`)
)

// GetReference returns how s names a program.
func GetReference(s Setting) Reference {
	pattern, _ := s.SplitKey()
	isShell := strings.HasPrefix(s.Value, "!") && (strings.HasPrefix(pattern, "alias.") || pattern == "submodule.*.update")
	switch {
	case s.Value == "":
		return NoReference
	case pattern == "core.hookspath":
		return HooksPath
	case pathKey().MatchString(pattern):
		return ProgramPath
	case isShell || commandKey().MatchString(pattern):
		return CommandLine
	}
	return NoReference
}
