//go:build linux

package advice

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func TestRemedyFollowsTheReason(t *testing.T) {
	root := testenv.MakeTempDir(t)
	s := Situation{Dir: root + "/project", Home: root + "/home", GitDirs: []string{root + "/project/.git"}}
	for _, c := range []struct {
		kind        settings.ViolationKind
		target      string
		reason      violation.Reason
		flag, value string
	}{
		{"write", s.Dir + "/out", violation.NotGranted, "-preset", "workdir"},
		{"write", s.Dir + "/.git/index.lock", violation.NotGranted, "-preset", "git"},
		{"write", s.Dir + "/.git/hooks/update", violation.ProtectedName, "", ""},
		{"write", s.Dir + "/key", violation.DenyWrite, "", ""},
		{"write", root + "/other/file", violation.NotGranted, "-allow-write", root + "/other"},
		{"write", s.Home + "/.cache/go-build/a", violation.HiddenHome, "-preset", "go"},
		{"read", s.Home + "/.toolrc", violation.HiddenHome, "-allow-read", s.Home + "/.toolrc"},
		{"read", s.Dir + "/.env", violation.DenyRead, "", ""},
		{"connect", "localhost:1", violation.HostNotListed, "-allow-domain", "localhost:1"},
		{"connect", "localhost:1", violation.NetworkRule, "", ""},
	} {
		denial := violation.Denial{Violation: settings.Violation{Kind: c.kind, Target: c.target, Code: c.reason, Reason: "text that decides nothing"}}
		advised := s.AddAdvice(denial)
		assert.Equal(t, settings.Remedy{Flag: c.flag, Value: c.value}, advised.Remedy, "%+v", c)
		assert.Contains(t, advised.Fix, c.value)
	}
}

func TestListFlags(t *testing.T) {
	read := settings.Violation{Kind: "read", Target: "/r", Remedy: settings.Remedy{Flag: "-allow-read", Value: "/r"}}
	write := settings.Violation{Remedy: settings.Remedy{Flag: "-allow-write", Value: "/w"}}
	store := settings.Violation{Kind: "read", Target: "/r", Code: violation.CredentialStore, Remedy: read.Remedy}
	for _, c := range []struct {
		command  string
		denied   []settings.Violation
		expected string
	}{
		{"tool /r", []settings.Violation{read}, "-allow-read /r"},
		{"tool", []settings.Violation{read}, ""},
		{"tool", []settings.Violation{write, {Kind: "write", Code: violation.ProtectedName}}, ""},
		{"tool", []settings.Violation{read, write, write}, "-allow-write /w"},
		{"tool /r", []settings.Violation{store}, ""},
		{"cd a && go vet", []settings.Violation{write}, "-preset go -allow-write /w"},
		{"go vet", nil, ""},
	} {
		assert.Equal(t, c.expected, strings.Join(Failure{Command: c.command, Denied: c.denied}.ListFlags(), " "), "%+v", c)
	}
}

func TestNestedSandboxIsNamed(t *testing.T) {
	denial := violation.Denial{Violation: settings.Violation{Kind: "connect", Target: "@srtkit-14-1", Code: violation.UnixSocket}}
	assert.Contains(t, Situation{}.AddAdvice(denial).Fix, "do not nest")
}
