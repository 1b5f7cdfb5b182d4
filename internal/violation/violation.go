// Package violation records what a sandbox refused a command, and what it let it do.
package violation

import (
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Denial is a violation, with what the advice about it needs.
type Denial struct {
	settings.Violation
	Program  string // the executable that was refused, if that is known
	MakesDir bool
	FailsGit bool // the guard has undone the changes of the git command that was denied
}

var (
	proxyLine    = lazy.Regexp(`^deny (network-outbound|socks-tunnel|http-request) (.*?) \((.*)\)$`)
	seatbeltLine = lazy.Regexp(`deny(?:\(\d+\))? (\S+) ?(.*)`)
)

// Parse reads a line of srt's violation store. srt's text is matched here and nowhere else.
func Parse(line string) settings.Violation {
	if m := proxyLine().FindStringSubmatch(line); m != nil {
		v := settings.Violation{Kind: settings.DeniedConnect, Target: m[2], Code: NetworkRule, Reason: m[3]}
		if m[1] == "http-request" {
			v.Kind = settings.DeniedRequest
		} else if strings.Contains(v.Reason, "allow list") {
			v.Code = HostNotListed
		}
		return v
	}
	v := New(settings.DeniedOther, line, Seatbelt)
	if m := seatbeltLine().FindStringSubmatch(line); m != nil {
		v.Target, v.Reason = m[2], m[1]+" denied"
		for prefix, kind := range map[string]settings.ViolationKind{"file-write": settings.DeniedWrite, "file-read": settings.DeniedRead, "network-outbound": settings.DeniedConnect} {
			if strings.HasPrefix(m[1], prefix) {
				v.Kind = kind
			}
		}
	}
	return v
}
