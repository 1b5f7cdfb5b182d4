//go:build unix

package mcplint_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/doctor/mcplint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

// project returns a config in an empty project, and the settings files that it is asked about.
func newProject(t testing.TB) (mcplint.Config, *[]mcplint.Reference) {
	home := testenv.MakeTempDir(t)
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	for _, name := range []string{"XDG_CACHE_HOME", "SRTKIT_SETTINGS", "npm_config_registry", "NPM_CONFIG_REGISTRY", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "UV_DEFAULT_INDEX", "UV_INDEX_URL"} {
		t.Setenv(name, "")
	}
	testenv.WriteFile(t, home+"/app/sub/.keep", "")
	var asked []mcplint.Reference
	use := settingslint.Environment{OS: runtime.GOOS, Home: home, OnThisHost: true}
	return mcplint.Config{Name: "f", Path: home + "/app/mcp.json", Environment: use, Settings: func(r mcplint.Reference) (int, error) {
		asked = append(asked, r)
		return 0, nil
	}}, &asked
}

// summary names each finding's check, with a + if it has a fix.
func summarizeFindings(config mcplint.Config, content string) string {
	var names []string
	for _, f := range config.Check(context.Background(), []byte(content)) {
		names = append(names, string(f.Check)+map[bool]string{false: "+"}[f.Fix.IsZero()])
	}
	return strings.Join(names, " ")
}

func formatServer(members string) string { return fmt.Sprintf(`{"mcpServers": {"a": {%s}}}`, members) }

var serverTests = map[string]string{
	`"command": "node", "args": ["a.js"]`:                                        "unsandboxed",
	`"command": "uvx", "args": ["srt"]`:                                          "unsandboxed",
	`"command": "npx", "args": ["-y", "subtitles", "srt"]`:                       "unsandboxed",
	`"command": "sh", "args": ["-c", "srt -- true && a"]`:                        "unsandboxed",
	`"command": "docker", "args": ["run", "--privileged", "image"]`:              "unsandboxed",
	`"command": "docker", "args": ["run", "-i", "--rm", "image"]`:                "",
	`"type": "http", "url": "https://example.com/mcp"`:                           "",
	`"command": "a", "disabled": true`:                                           "",
	`"command": "a", "sandboxEnabled": true`:                                     "unsandboxed",
	`"command": "docker", "args": ["mcp", "gateway", "run"]`:                     "unsandboxed",
	`"command": "docker", "args": ["exec", "box", "npm", "run", "a"]`:            "unsandboxed",
	`"command": "docker", "args": ["run", "-v", "${HOME}:/h", "image"]`:          "unsandboxed",
	`"command": "docker", "args": ["run", "--mount", "source=/,target=/h", "i"]`: "unsandboxed",
	`"command": "docker", "args": ["run", "--pid", "host", "image"]`:             "unsandboxed",
	`"command": "docker", "args": ["-c", "x", "run", "-v", "/srv:/h", "image"]`:  "",
	`"command": "a", "_srtdoctor": "ignore unsandboxed it needs the desktop"`:    "",
	`"command": "/opt/bin/srt", "args": ["a", "-y"]`:                             "",
	`"command": "env", "args": ["A=/x/srt", "srt", "-d", "--", "a", "-d"]`:       "",
	`"command": "bash", "args": ["-lc", "cd x && exec srt -- a"]`:                "",
	`"command": "go", "args": ["run", "example.com/cmd/srtrun@v1", "a"]`:         "",
	`"command": "npx", "args": ["-y", "@anthropic-ai/sandbox-runtime@1", "a"]`:   "",
	`"command": "srt", "args": ["-c", "a -d | b"]`:                               "",
	`"command": "srt", "args": ["a", "--stdio", "--config", "-x", "--", "-d"]`:   "",
	`"command": "srtrun", "args": ["-d", "-preset", "go", "a", "-d", "-s", "b"]`: "",

	`"command": "srt", "args": ["a", "-data", "--version"]`:   "swallowed+ swallowed+",
	`"command": "srt", "args": ["python", "-c", "run()"]`:     "swallowed+",
	`"command": "srt", "args": ["a", "--settings", "b.json"]`: "swallowed",
	`"command": "srt", "args": ["npm", "start", "--", "y"]`:   "swallowed",
	`"command": "sh", "args": ["-c", "srt a -d"]`:             "swallowed",

	`"command": "srt", "args": ["npx", "-y", "a"]`:                                                 "start",
	`"command": "srtrun", "args": ["-preset", "python", "uvx", "--offline", "a"]`:                  "start",
	`"command": "srtrun", "args": ["npx", "--offline", "a"]`:                                       "start",
	`"command": "srtrun", "args": ["-preset", "node", "npx", "a"]`:                                 "start",
	`"command": "srtrun", "args": ["-preset", "node", "-allow-domain", "*.npmjs.org", "npx", "a"]`: "",
	`"command": "srtrun", "args": ["-timeout", "${input:a}", "a"]`:                                 "",
	`"command": "srtrun", "args": ["-s", "${input:a}", "-preset", "nod", "a"]`:                     "start",
	`"command": "srtrun", "args": ["-allow-write", "~", "a"]`:                                      "writable",
	`"command": "srtrun", "args": ["a"], "cwd": "gone"`:                                            "start",

	`"command": "srt", "args": ["a b"]`:                          "onestring+",
	`"command": "srtrun", "args": ["--", "./a --port 1"]`:        "onestring+",
	`"command": "srt", "args": ["a $PORT"]`:                      "onestring",
	`"command": "srt -- a"`:                                      "onestring+",
	`"command": "node a.js"`:                                     "onestring+ unsandboxed",
	`"command": "srt", "args": ["/Applications/My App/bin/mcp"]`: "",

	`"command": "srtrun", "args": ["a"], "env": {"KEY": "x", "LANG": "C", "SRTKIT_DEBUG": "1"}`:            "env+",
	`"command": "srtrun", "args": ["--allow-env=K*", "-allow-env", "B", "a"], "env": {"KEY": "", "B": ""}`: "",
	`"command": "srtrun", "args": ["a", "-allow-env", "KEY"], "env": {"KEY": "x"}`:                         "env+",
	`"command": "srtrun", "args": ["a"], "env": {"KEY": "x", "SRTKIT_ALLOW_ENV": "B,KEY"}`:                 "",
	`"command": "srt", "args": ["a"], "env": {"KEY": "x"}`:                                                 "",

	`"command": "srtrun", "args": ["a"], "env": {"KEY": "x", "SRTKIT_ALLOW_ENV": "B"}`:                      "env",
	`"command": "srtrun", "args": ["-allow-env", "B", "a"], "env": {"KEY": "x", "SRTKIT_ALLOW_ENV": "KEY"}`: "env+",

	`"command": "srt", "args": ["-s", "~/srt.json", "a"]`:                          "settingsfile",
	`"command": "srtrun", "args": ["a"], "env": {"SRTKIT_SETTINGS": "~/srt.json"}`: "settingsfile",
	`"command": "srt", "args": ["-d"]`:                                             "value",
	`"command": ["srt", "a"]`:                                                      "value",
	`"command": "srt", "args": ["a", 1], "env": []`:                                "value value",
}

func TestServers(t *testing.T) {
	config, _ := newProject(t)
	for members, want := range serverTests {
		assert.Equal(t, want, summarizeFindings(config, formatServer(members)), members)
	}
}

func TestClientsKeys(t *testing.T) {
	config, _ := newProject(t)
	for _, form := range []string{
		`{"mcpServers": %s}`, `{"servers": %s}`, `{"mcp": {"servers": %s}}`, `{"settings": {"mcp": {"servers": %s}}}`,
		`{"projects": {"/app": {"mcpServers": %s}}}`, `%s`,
	} {
		assert.Equal(t, "unsandboxed", summarizeFindings(config, fmt.Sprintf(form, `{"a": {"command": "a"}}`)), form)
	}
}

func TestEachClientHasItsOwnRules(t *testing.T) {
	config, _ := newProject(t)
	const argument = `{"a": {"command": "srt", "args": ["--", "a", "%s"]}}`
	for _, c := range []struct{ file, content, want string }{
		{".mcp.json", `{"mcpServers": {"a": {"command": "a", "disabled": true}}}`, "unsandboxed"},
		{".mcp.json", `{"mcpServers": {"a": {"command": "srtrun", "args": ["a"], "cwd": "gone"}}}`, ""},
		{".mcp.json", `{"mcpServers": ` + fmt.Sprintf(argument, "${A:-b}") + `}`, ""},
		{".mcp.json", `{"mcpServers": ` + fmt.Sprintf(argument, "${workspaceFolder}") + `}`, "variable"},
		{".mcp.json", `{"mcpServers": {"a": {"command": "srt", "args": ["a"], "env": {"A": "${env:A}"}}}}`, "variable"},
		{".cursor/mcp.json", `{"mcpServers": ` + fmt.Sprintf(argument, "${env:A}${userHome}") + `}`, ""},
		{".cursor/mcp.json", `{"mcpServers": ` + fmt.Sprintf(argument, "${input:a}") + `}`, "variable"},
		{".vscode/mcp.json", `{"servers": ` + fmt.Sprintf(argument, "${input:a}") + `}`, ""},
		{".vscode/mcp.json", `{"servers": ` + fmt.Sprintf(argument, "${HOME}") + `}`, "variable"},
		{".vscode/mcp.json", `{"servers": {"a": {"command": "a", "sandboxEnabled": true}}}`, ""},
		{"claude_desktop_config.json", `{"mcpServers": ` + fmt.Sprintf(argument, "${HOME}") + `}`, "variable"},
		{"claude_desktop_config.json", `{"mcpServers": {"a": {"command": "srt", "args": ["a", "${A}"], "env": {"A": "1"}}}}`, ""},
		{"claude_desktop_config.json", `{"mcpServers": {"a": {"command": "sh", "args": ["-c", "srt a ${HOME}"]}}}`, ""},
		{"opencode.json", `{"mcp": {"a": {"type": "local", "command": ["a"]}, "b": {"type": "local", "command": ["a"], "enabled": false}}}`, "unsandboxed"},
		{"opencode.json", `{"mcp": {"servers": {"a": {"type": "local", "command": ["srt", "a", "{env:A}", "${A}"]}}}}`, "variable"},
		{"opencode.json", `{"mcp": {"a": {"type": "local", "command": "a"}, "b": {"type": "remote", "url": "http://localhost"}}}`, "value"},
		{".zed/settings.json", `{"context_servers": {"a": {"command": "a"}, "b": {"command": "a", "enabled": false}, "c": {"settings": {}}}}`, "unsandboxed"},
		{".codex/config.toml", "[mcp_servers.a]\ncommand = 'a'\nenabled = false\n[mcp_servers.b]\nurl = 'http://localhost'", ""},
		{".codex/config.toml", "[mcp_servers.a]\ncommand = 'srtrun'\nargs = ['a', '${A}']\nenv_vars = ['B', {name = 'C'}]", "variable env env"},
		{".codex/config.toml", "[mcp_servers.a]\ncommand = 'a'\n_srtdoctor = 'ignore unsandboxed it is mine'\n[mcp_servers.b]\ncommand = 'b'", "unsandboxed"},
		{".codex/config.toml", "[mcp_servers.a]\ncommand = 'a'\ncommand = 'b'", "syntax"},
	} {
		config.Name, config.Path = c.file, config.Home+"/app/"+c.file
		assert.Equal(t, c.want, summarizeFindings(config, c.content), c)
	}
}

func TestReferences(t *testing.T) {
	config, asked := newProject(t)
	app := config.Home + "/app"
	t.Setenv("POLICIES", "/policies")
	for members, want := range map[string][]mcplint.Reference{
		`"command": "srt", "args": ["-sa.json", "a"]`:                             {{Path: app + "/a.json", Runner: settingslint.CLI, Dir: app}},
		`"command": "srt", "args": ["--settings=a.json", "a"], "cwd": "sub"`:      {{Path: app + "/sub/a.json", Runner: settingslint.CLI, Dir: app + "/sub"}},
		`"command": "srt", "args": ["-s", "${env:POLICIES}/a", "a"]`:              {{Path: "/policies/a", Runner: settingslint.CLI, Dir: app}},
		`"command": "srt", "args": ["-s", "${SRTDOCTOR_UNSET:-/etc}/a", "a"]`:     {{Path: "/etc/a", Runner: settingslint.CLI, Dir: app}},
		`"command": "sh", "args": ["-c", "srt -s $POLICIES/a a"]`:                 {{Path: "/policies/a", Runner: settingslint.CLI, Dir: app}},
		`"command": "srtrun", "args": ["a"], "env": {"SRTKIT_SETTINGS": "sub/a"}`: {{Path: testenv.WriteFile(t, app+"/sub/a", "{}"), Runner: settingslint.Srtkit, Dir: app}},
		`"command": "srt", "args": ["-s", "${input:policy}", "a"]`:                nil,
		`"command": "srt", "args": ["a"], "env": {"SRTKIT_SETTINGS": "/ignored"}`: nil,
	} {
		*asked = nil
		assert.Empty(t, summarizeFindings(config, formatServer(members)), members)
		assert.Equal(t, want, *asked, members)
	}

	*asked = nil
	testenv.WriteFile(t, app+"/.srtkit.json", `{"settings": "policy.json", "allowEnv": ["KEY"]}`)
	assert.Equal(t, "start", summarizeFindings(config, formatServer(`"command": "srtrun", "args": ["a"], "env": {"KEY": "x"}`)), "it is not trusted")
	assert.Equal(t, []mcplint.Reference{{Path: app + "/policy.json", Runner: settingslint.Srtkit, Dir: app}}, *asked)

	config.Path = config.Home + "/Claude/claude_desktop_config.json"
	assert.Equal(t, "settingsfile", summarizeFindings(config, formatServer(`"command": "srt", "args": ["-s", "a.json", "a"]`)))
}

func TestSecretsStayOut(t *testing.T) {
	config, _ := newProject(t)
	for _, members := range []string{
		`"command": "srtrun", "args": ["a"], "env": {"KEY": "hunter2"}`,
		`"command": "a", "env": ["KEY=hunter2"], "headers": {"Authorization": "hunter2"}`,
		`"command": "a", "env": {"KEY": hunter2}`,
		`"command": "a", "env": {"KEY": "hunter2\q"}`,
	} {
		content := []byte(formatServer(members))
		findings := config.Check(t.Context(), content)
		require.NotEmpty(t, findings)
		assert.NotContains(t, fmt.Sprint(findings), "hunter2")
		if file, err := jsonfile.Parse("f", content); err == nil {
			assert.NotContains(t, mcplint.Redact(file), "hunter2")
		}
	}
}

// Whatever the text, fixes come to an end and give JSON.
func FuzzCheck(f *testing.F) {
	for members := range serverTests {
		f.Add(formatServer(members))
	}
	config, _ := newProject(f)
	f.Fuzz(func(t *testing.T, text string) {
		content := []byte(text)
		if file, err := jsonfile.Parse("f", content); err == nil && file.HasBOM {
			content = file.Text
		}
		for round := 0; ; round++ {
			var fixes []jsonedit.Fix
			for _, finding := range config.Check(t.Context(), content) {
				if !finding.Fix.IsZero() {
					fixes = append(fixes, finding.Fix)
				}
			}
			if fixes == nil {
				return
			}
			require.Less(t, round, 40, "%s", content)
			var err error
			content, err = jsonedit.Apply("f", content, fixes)
			require.NoError(t, err)
		}
	})
}
