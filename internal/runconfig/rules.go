package runconfig

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Rules is what flags add to the settings.
type Rules struct {
	settings.Paths
	Domains, Sockets []string
}

// AddTo returns s with the rules, for a command in dir. It shares no list that it changes.
//
// A path reads as it would in a settings file. But a shell hands over real names
// too, such as app/[id] or routes/$slug, so one that exists means that very file.
func (r Rules) AddTo(s settings.Settings, dir string) settings.Settings {
	given := settings.Filesystem{Literal: r.Paths}
	lists := settingsfile.GetPathLists(&s.Filesystem)
	for i, from := range settingsfile.GetPathLists(&given) {
		to := lists[i]
		for _, entry := range *from.Literal {
			isGlob := settingsfile.IsGlob(entry)
			isName := (isGlob || strings.ContainsAny(entry, "$%")) && paths.Exists(paths.Expand(entry, dir, host.Home()))
			if isName {
				*to.Literal = append(slices.Clip(*to.Literal), entry)
			}
			// A denial stays a pattern too, or a file named "*.pem" would lift it.
			if !isName || isGlob && strings.HasPrefix(to.Key, "deny") {
				*to.Patterns = append(slices.Clip(*to.Patterns), entry)
			}
		}
	}
	s.Network.AllowedDomains = append(slices.Clip(s.Network.AllowedDomains), r.Domains...)
	s.Network.AllowUnixSockets = append(slices.Clip(s.Network.AllowUnixSockets), r.Sockets...)
	return s
}

// checkEffective returns an error for a flag that would grant nothing. A settings
// file may hold such an entry, since it can be shared with other machines.
func (r Rules) checkEffective(dir string) error {
	for _, entry := range r.AllowWrite {
		if path := paths.Expand(entry, dir, host.Home()); !paths.Exists(path) && policy.ClassifyMissing(entry, path) == policy.OtherMachine {
			return fmt.Errorf("-allow-write %s: neither it nor the directories above it exist, so it would grant nothing; create it first", entry)
		}
	}
	for _, entry := range r.Sockets {
		if info, err := os.Stat(paths.Expand(entry, dir, host.Home())); err == nil && info.Mode()&(os.ModeSocket|os.ModeDir) == 0 {
			return fmt.Errorf("-allow-socket %s: the path is not a socket", entry)
		}
		if err := sandbox.CheckGuardSupport(); err != nil && runtime.GOOS == "linux" {
			return fmt.Errorf("-allow-socket %s: only the guard can grant one socket: %w", entry, err)
		}
	}
	return nil
}
