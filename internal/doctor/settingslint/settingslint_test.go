//go:build unix

package settingslint_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

// machine makes a home with a project in it.
func newEnvironment(t *testing.T) settingslint.Environment {
	home := testenv.MakeTempDir(t)
	for _, name := range []string{".ssh/key", ".cache/x", "go/bin/x", "tools/srt/cli.js", "app/out/x", "app/[id]/x", "app/conf/srt.json"} {
		testenv.WriteFile(t, home+"/"+name, "")
	}
	require.NoError(t, os.Symlink(home+"/.cache", home+"/app/link"))
	return settingslint.Environment{
		OS: "linux", Runner: settingslint.CLI, Home: home, Dir: home + "/app", OnThisHost: true,
		SearchPath: []string{home + "/go/bin"}, SrtInstall: []string{home + "/tools/srt"}, File: home + "/app/conf/srt.json",
	}
}

func formatChecks(findings []lint.Finding) string {
	var names []string
	for _, f := range findings {
		names = append(names, string(f.Check))
	}
	return strings.Join(names, " ")
}

func TestValues(t *testing.T) {
	var (
		kit     = func(u *settingslint.Environment) { u.Runner = settingslint.Srtkit }
		mac     = func(u *settingslint.Environment) { u.OS, u.OnThisHost = "darwin", false }
		certain = func(u *settingslint.Environment) { u.DirIsCertain = true }
		nowhere = func(u *settingslint.Environment) { u.Dir = "" }
	)
	base := newEnvironment(t)
	for _, test := range []struct {
		section, members string
		change           func(*settingslint.Environment)
		want             string
	}{
		{"filesystem", `"denyRead": ["~/.ssh", "~/.aws", "~/Documents", ".env", "**/*.pem"], "allowWrite": [".", "./out/**", "dist", "~/.cache"], "denyWrite": [".env", ".git/**"]`, nil, ""},
		{"filesystem", `"denyWrite": ["*.pem"], "allowWrite": ["out/*.csv"]`, nil, "glob glob"},
		{"filesystem", `"denyWrite": ["*.pem"], "allowWrite": ["out/*.csv"]`, kit, "glob"},
		{"filesystem", `"denyWrite": ["*.pem"], "allowWrite": ["out/*.csv"]`, mac, ""},
		{"filesystem", `"denyWrite": ["[id]", {"path": "a*", "literal": true}]`, nil, ""},
		{"filesystem", `"denyRead": ["/**/.env", "/opt*/keys", "~/**/.env"]`, nil, "glob glob"},
		{"credentials", `"files": [{"path": "/**/token", "mode": "deny"}]`, nil, "glob"},
		{"filesystem", `"allowWrite": ["${OUT}/x"], "denyRead": ["~root/.ssh", "~/.ssh "]`, nil, "variable variable variable"},

		{"filesystem", `"allowWrite": ["dist"]`, nil, "missing"},
		{"filesystem", `"allowWrite": ["dist"]`, nowhere, ""},
		{"filesystem", `"allowWrite": ["dist", "report.txt"]`, kit, ""},
		{"filesystem", `"allowWrite": ["link", "link/x"]`, nil, "missing"},
		{"filesystem", `"allowWrite": ["link/x"]`, nil, "missing"},
		{"filesystem", `"allowWrite": ["link", "~/.cache"]`, nil, ""},
		{"filesystem", `"denyRead": ["~/.shh"]`, nil, "missing"},
		{"filesystem", `"denyRead": ["secrets.txt"]`, nil, "missing"},
		{"filesystem", `"denyRead": ["out", "out/secrets.txt"]`, nil, ""},

		{"filesystem", `"denyRead": ["/Users/nobody-here"]`, nil, "platform"},
		{"filesystem", `"denyRead": ["/Users/nobody-here", "/home"]`, nil, ""},
		{"filesystem", `"denyRead": ["/home", "C:\\Users"]`, mac, "platform platform"},
		{"network", `"allowLocalBinding": true, "allowUnixSockets": ["/tmp/agent.sock"]`, nil, "platform platform"},
		{"network", `"allowLocalBinding": true, "allowUnixSockets": ["/tmp/agent.sock"]`, mac, ""},
		{"network", `"allowUnixSockets": ["/tmp/agent.sock"]`, kit, ""},
		{"network", `"allowLocalBinding": false, "allowUnixSockets": []`, nil, ""},

		{"filesystem", `"allowRead": ["~/.aws", "~/.ssh/id_rsa", "~/.claude"]`, kit, "weaker weaker weaker"},
		{"filesystem", `"allowRead": ["~", "~/.ssh/known_hosts", "~/.ssh/id_rsa.pub", "~/.claude/plugins/a"]`, kit, ""},
		{"filesystem", `"allowRead": ["~/.aws"]`, nil, ""},
		{"filesystem", `"denyRead": ["~"], "allowRead": ["~/.aws"]`, nil, "weaker"},

		{"filesystem", `"allowWrite": ["~"]`, nil, "writable"},
		{"filesystem", `"allowWrite": ["/**"]`, kit, "writable"},
		{"filesystem", `"allowWrite": ["~/go"]`, nil, "writable"},
		{"filesystem", `"allowWrite": ["~/go"], "denyWrite": ["~/go/bin"]`, nil, ""},
		{"filesystem", `"allowWrite": ["/usr/local"]`, mac, "writable"},
		{"filesystem", `"allowWrite": ["~/.ssh"]`, nil, "writable"},
		{"filesystem", `"allowWrite": ["~/tools/srt/cli.js", "conf"]`, nil, "writable writable"},
		{"filesystem", `"allowWrite": ["~/tools/srt/cli.js", "conf"]`, kit, ""},
		{"filesystem", `"allowWrite": ["conf"], "denyWrite": ["**/*.json"]`, nil, "writable glob"},
		{"filesystem", `"allowWrite": ["conf"], "denyWrite": ["**/*.json"]`, mac, ""},
		{"filesystem", `"allowWrite": ["."]`, certain, "writable"},
		{"filesystem", `"allowWrite": ["."], "denyWrite": ["conf"]`, certain, ""},
		{"network", `"allowUnixSockets": ["~/.colima/default/docker.sock", "/var/run"]`, mac, "socket socket"},
		{"filesystem", `"disabled": true, "allowGitConfig": true, "allowWrite": ["~"]`, nil, "weaker weaker"},
		{"network", `"allowMachLookup": ["*"]`, mac, "weaker"},

		{"network", `"allowedDomains": ["example.com:443", "*.example.org", "192.0.2.1", "[2001:db8::1]:443"], "deniedDomains": ["a.example.org", "*:22"]`, nil, ""},
		{"network", `"allowedDomains": ["*", "*.com", "intranet", "example.com/x", "a.example, b.example"], "deniedDomains": ["*"]`, nil, "value value value value value"},
		{"network", `"allowedDomains": ["localhost", "[::1]:8080", "10.1.2.3", "127.0.0.1:80"]`, nil, "loopback loopback loopback loopback"},
		{"network", `"allowedDomains": ["localhost", "[::1]:8080", "10.1.2.3", "127.0.0.1:80"]`, kit, "loopback"},
		{"network", `"allowedDomains": ["localhost"], "allowLocalBinding": true`, mac, ""},
		{"network", `"allowedDomains": ["example.com", "example.org"], "deniedDomains": ["*"]`, nil, "shadowed"},
		{"network", `"allowedDomains": ["example.com", "A.example.com", "*.b.example.com"], "deniedDomains": ["*.example.com"]`, nil, "shadowed shadowed"},
		{"network", `"allowedDomains": [], "deniedDomains": ["*"]`, nil, ""},
	} {
		use := base
		if test.change != nil {
			test.change(&use)
		}
		var got []lint.Finding
		for _, f := range settingslint.CheckFile("f", fmt.Appendf(nil, "{%q: {%s}}", test.section, test.members), use, nil) {
			if f.Check != lint.Required {
				got = append(got, f)
			}
		}
		assert.Equal(t, test.want, formatChecks(got), "%s for %s on %s: %v", test.members, use.Runner, use.OS, got)
	}
}

const (
	network    = `"network": {"allowedDomains": [], "deniedDomains": []}`
	filesystem = `"filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}`
)

var portable = settingslint.Environment{OS: "linux", Runner: settingslint.CLI, Home: "/home/user"}

func TestFile(t *testing.T) {
	for content, want := range map[string]string{
		``:   "syntax",
		`[]`: "value",
		`{"name": "app", "description": "x", "scripts": {}}`: "value",
		`{}`: "required required",
		`{"$schema": "x", "_note": "a // b", ` + network + `, ` + filesystem + `}`:                         "",
		`{"denyRead": ["~/.ssh"], "colour": 1, ` + network + `, ` + filesystem + `}`:                       "key key",
		`{"networks": {}, ` + filesystem + `}`:                                                             "key",
		`{"allowPty": null, ` + network + `, ` + filesystem + `}`:                                          "required",
		"\ufeff{/**/" + network + `, ` + filesystem + `,}`:                                                 "syntax syntax syntax",
		`{"allowAppleEvents": false, "allowAppleEvents": true, ` + network + `, ` + filesystem + `}`:       "duplicate weaker",
		`{"_srtdoctor": "ignore weaker why", "allowAppleEvents": true,` + network + `,` + filesystem + `}`: "",
	} {
		got := settingslint.CheckFile("f", []byte(content), portable, nil)
		assert.Equal(t, want, formatChecks(got), "%s: %v", content, got)
	}
}

// Whatever the text, fixes come to an end, give JSON, and grant nothing.
func FuzzFile(f *testing.F) {
	f.Add(`{"network": {"allowedDomain": ["example.com"], "deniedDomains": null,}, /**/ "filesystem": {"denyRead": ["$HOME/a"], "denyRead": [], "denyReads": [{}]}}`)
	f.Add(`{"filesystem": {"allowWrite": ["$HOME", "~", "/**", "[", {"path": "", "literal": true}], "denyWrite": ["*"]}, "filesystem": null}`)
	f.Add(`{"network": {"allowedDomains": ["[::1]:80", "*.a.b"], "deniedDomains": ["*"], "allowUnixSockets": ["", "/"]}, "credentials": {"files": [{"path": "/*", "mode": "deny"}]}}`)
	f.Add(`{"network": {"a": null}, /**/}`)
	f.Fuzz(func(t *testing.T, text string) {
		before, err := settingsfile.Parse("f", []byte(text))
		content := []byte(text)
		for round := 0; ; round++ {
			var fixes []jsonedit.Fix
			for _, finding := range settingslint.CheckFile("f", content, portable, nil) {
				require.Positive(t, finding.Position.Line)
				if !finding.Fix.IsZero() {
					fixes = append(fixes, finding.Fix)
				}
			}
			if err != nil || before.File.HasBOM || fixes == nil {
				break
			}
			require.Less(t, round, len(text)+2)
			content, err = jsonedit.Apply("f", content, fixes)
			require.NoError(t, err)
		}
		if err == nil && !strings.Contains(formatChecks(settingslint.CheckFile("f", []byte(text), portable, nil)), "duplicate") {
			after, err := settingsfile.Parse("f", content)
			require.NoError(t, err)
			assert.Subset(t, before.Settings.Filesystem.AllowWrite, after.Settings.Filesystem.AllowWrite)
			assert.Subset(t, before.Settings.Network.AllowedDomains, after.Settings.Network.AllowedDomains)
			assert.Subset(t, after.Settings.Network.DeniedDomains, before.Settings.Network.DeniedDomains)
		}
	})
}
