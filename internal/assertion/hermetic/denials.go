package hermetic

import (
	"os"
	"strconv"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/assertion/probe"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

var listenerLine = lazy.Regexp(`(?m)^\s*\d+: \w+:(\w{4}) \w+:\w{4} 0A `)

// listHostPorts returns the TCP ports that something listens on, outside the sandbox. The kernel is slow to list them.
func listHostPorts() map[uint16]bool {
	ports := map[uint16]bool{}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		rows, _ := os.ReadFile(table) // macOS has none, and reports no direct connection.
		for _, row := range listenerLine().FindAllSubmatch(rows, -1) {
			port, _ := strconv.ParseUint(string(row[1]), 16, 16)
			ports[uint16(port)] = true
		}
	}
	return ports
}

func listCredentialFiles(config policy.Config) (files []string) {
	for _, file := range config.Settings.Credentials.Files {
		files = append(files, paths.ResolveExisting(paths.Expand(file.Path, config.Dir, config.Home)))
	}
	return files
}

// newDenials keeps the violations that fail a run. Programs look for hidden files all the
// time, so a read counts only if it is of a credential. A loopback port that is closed
// on the host too was not denied, and neither was a write to testscript's missing home.
func newDenials(listening func() map[uint16]bool, credentialFiles []string) *assertion.ViolationSet {
	return &assertion.ViolationSet{ShouldKeep: func(v settings.Violation, count int) bool {
		at := address.Parse(v.Target)
		switch {
		case count >= violation.MaxViolations || v.Kind == settings.DeniedOther:
			return false
		case v.Kind == settings.DeniedRead:
			return v.Code == violation.CredentialStore || paths.IsWithinAny(v.Target, credentialFiles)
		case v.Kind == settings.DeniedWrite:
			return !paths.IsWithin(v.Target, probe.ScriptHome)
		case at.IP().IsLoopback() || at.IP().IsUnspecified():
			return listening()[at.Port]
		}
		return true
	}}
}

// describeFix says what allows v under Main. The violation's own Fix names srtrun's flags.
func describeFix(v settings.Violation) string {
	const where = " in srttest.WithSettings"
	switch {
	case v.Kind == settings.DeniedWrite:
		return `write to t.TempDir(), or add the path to Filesystem.AllowWrite` + where + `, where "." is the package's directory`
	case v.Kind == settings.DeniedRead:
		return "give the test a credential of its own, or add the path to Filesystem.AllowRead" + where
	case v.Code == violation.UnixSocket:
		return "make the socket in t.TempDir(), or add it to Network.AllowUnixSockets" + where
	}
	return "use a server from net/http/httptest, or allow the host under Network" + where
}
