//go:build linux || darwin

package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// cloneAndCheck returns a checked copy of s that shares no memory with it.
func cloneAndCheck(s settings.Settings) (settings.Settings, error) {
	if err := settingsfile.CheckSize(s.Filesystem); err != nil {
		return s, err
	}
	problems := settingsfile.Check(s)
	for pointer, tool := range map[string]string{"/bwrapPath": s.BwrapPath, "/socatPath": s.SocatPath, "/ripgrep/command": s.Ripgrep.Command} {
		if tool != "" && host.FindTool(tool) == "" {
			problems = append(problems, schema.Problem{Pointer: pointer, Message: fmt.Sprintf("%s: there is no program %q", jsonfile.FormatPointer(pointer), tool)})
		}
	}
	if problems != nil {
		return s, settingsfile.NewValidationError(s, problems)
	}
	return settingsfile.Clone(s)
}

// hasOnlyPlainPaths reports whether s needs no validation by srt's schema, which is slow to load.
func hasOnlyPlainPaths(s settings.Settings) bool {
	s.Sources, s.IgnoreViolations, s.Credentials = nil, nil, removePlainDenials(s.Credentials)
	for _, list := range settingsfile.GetPathLists(&s.Filesystem) {
		if slices.ContainsFunc(slices.Concat(*list.Patterns, *list.Literal), func(entry string) bool { return entry == "" || settingsfile.IsGlob(entry) }) {
			return false
		}
		*list.Patterns, *list.Literal = nil, nil
	}
	if len(s.Network.AllowedDomains)+len(s.Network.DeniedDomains) == 0 {
		s.Network.AllowedDomains, s.Network.DeniedDomains = nil, nil
	}
	return reflect.ValueOf(s).IsZero()
}

var variableName = lazy.Regexp(`^[A-Za-z_]\w*$`)

// removePlainDenials drops a list of variables that only denies, which srtkit does by itself.
func removePlainDenials(c settings.Credentials) settings.Credentials {
	needsSrt := func(v settings.CredentialEnvVar) bool {
		return !variableName().MatchString(v.Name) || !reflect.DeepEqual(v, settings.CredentialEnvVar{Name: v.Name, Mode: "deny"})
	}
	if c.AWSPairs == nil && !slices.ContainsFunc(c.EnvVars, needsSrt) {
		c.EnvVars = nil
	}
	return c
}

// splitWorkerSettings returns the part of s that srt fixes at start. If srt behaves the same either way,
// allowedDomains are granted per command instead, so that one worker serves any number of policies.
func splitWorkerSettings(s settings.Settings, home string) (fixed settings.Settings, perCommand []string) {
	s.Filesystem = settings.Filesystem{AllowGitConfig: s.Filesystem.AllowGitConfig || s.Filesystem.Disabled}
	s.IgnoreViolations, s.Sources, s.Credentials = nil, nil, removePlainDenials(s.Credentials)
	n := &s.Network
	if n.TLSTerminate != nil {
		// The worker does not share the caller's working directory.
		dir, _ := os.Getwd()
		t := *n.TLSTerminate
		t.ExtraCACertPaths = slices.Clone(t.ExtraCACertPaths)
		files := []*string{&t.CACertPath, &t.CAKeyPath}
		for i := range t.ExtraCACertPaths {
			files = append(files, &t.ExtraCACertPaths[i])
		}
		for _, file := range files {
			if *file != "" {
				*file = paths.Expand(*file, dir, home)
			}
		}
		n.TLSTerminate = &t
	}
	// By default srt leaves a file readable if its mask matches nothing.
	s.Credentials.Files = slices.Clone(s.Credentials.Files)
	for i := range s.Credentials.Files {
		s.Credentials.Files[i].OnExtractNoMatch = cmp.Or(s.Credentials.Files[i].OnExtractNoMatch, "deny")
	}

	var literals, names bool
	for _, entry := range address.ParseList(n.AllowedDomains) {
		isLiteral := entry.IP().IsValid()
		literals, names = literals || isLiteral, names || !isLiteral && !entry.IsLocalhost()
	}
	// Credentials and request rules consult the worker's list, and so does the check
	// that lets a name resolve to an allowed private address.
	if literals && names || len(s.Extra) > 0 || n.HTTPProxyPort != 0 || n.SOCKSProxyPort != 0 ||
		!reflect.ValueOf(s.Credentials).IsZero() || len(slices.Concat(n.AllowRead, n.AllowWrite, n.AskRead, n.AskWrite, n.DenyRead, n.DenyWrite)) > 0 {
		return s, nil
	}
	// StrictAllowlist only rules out asking, which the Factory then does not do.
	perCommand, n.AllowedDomains, n.StrictAllowlist = n.AllowedDomains, nil, false
	return s, perCommand
}
