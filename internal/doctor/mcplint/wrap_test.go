//go:build unix

package mcplint_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/doctor/mcplint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

var srtrun = mcplint.Program{InProject: "srtrun", ForUser: "/bin/srtrun"}

func TestGrants(t *testing.T) {
	config, _ := newProject(t)
	home := config.Home
	for _, name := range []string{".tool/package.json", ".tool/dist/a.js", ".config/a/a.conf", ".ssh/id_rsa", "app/node_modules/.bin/local", "docs/a"} {
		testenv.WriteFile(t, home+"/"+name, "")
	}
	testenv.WriteFile(t, home+"/.npmrc", "\ufeff@own:registry = \"http://127.0.0.1:4873/\"\r\n")
	require.NoError(t, os.Symlink("docs", home+"/link"))
	const uvx = "-preset python,private-home -allow-domain pypi.org,files.pythonhosted.org"
	const npx, files = "-preset node -allow-domain registry.npmjs.org", `"command": "mcp-server-filesystem", "args": `
	for members, want := range map[string]string{
		`"command": "a"`:          "",
		`"command": "a --port 1"`: "",
		`"command": "a", "env": {"KEY": "x", "B": "y", "LANG": "C"}`:                     "-allow-env KEY,B",
		`"command": "npx", "args": ["-y", "a@1"]`:                                        npx,
		`"command": "sh", "args": ["-c", "A=1 exec npx -y a"]`:                           npx,
		`"command": "npx", "args": ["-y", "@own/a"]`:                                     npx + ",127.0.0.1:4873",
		`"command": "npx", "args": ["--offline", "a"]`:                                   "! remove --offline",
		`"command": "uvx", "args": ["--offline", "a"]`:                                   "! remove --offline",
		`"command": "npx", "args": ["github:a/b"]`:                                       npx + ",github.com,codeload.github.com",
		`"command": "uvx", "args": ["--from", "git+https://git.example.test/a@v1", "a"]`: uvx + ",git.example.test",
		`"command": "uvx", "args": ["--with=a @ git+https://git.example.test/a", "a"]`:   uvx + ",git.example.test",
		`"command": "uv", "args": ["run", "--project", "sub", "a"]`:                      uvx + " -allow-write sub",
		`"command": "gopls", "args": ["mcp"]`:                                            "-preset go",
		`"command": "a", "args": ["$HOME/.config/a/a.conf"]`:                             "-allow-read ~/.config/a/a.conf",
		`"command": "${CLAUDE_PLUGIN_ROOT}/a", "args": ["${CLAUDE_PLUGIN_DATA}/b"]`:      "-allow-write ${CLAUDE_PLUGIN_DATA}/ -allow-read ${CLAUDE_PLUGIN_ROOT}",

		`"command": "a", "env": {"DB_HOST": "127.0.0.1", "DB_PORT": "5001"}`:           "-allow-domain 127.0.0.1:5001 -allow-env DB_HOST,DB_PORT",
		`"command": "a", "env": {"HOST": "127.0.0.1", "PORT": "5001"}`:                 "-allow-env HOST,PORT",
		`"command": "a", "env": {"PGHOST": "${H}", "PGPORT": "5001"}`:                  "-allow-env PGHOST,PGPORT",
		`"command": "a", "args": ["${URL:-redis://localhost:5002/0}"]`:                 "-allow-domain localhost:5002",
		`"command": "a", "args": ["mysql://u:${PASSWORD}@localhost/a", "http://${H}"]`: "-allow-domain localhost:3306",
		`"command": "a", "args": ["--title", "see http://localhost:5003"]`:             "",
		`"command": "a", "disabled": true`:                                             "",

		`"command": "npx", "args": ["local"]`:                                "",
		`"command": "npx", "args": ["--registry=http://u:p@localhost", "a"]`: "-preset node -allow-domain localhost:80",
		`"command": "uvx", "args": ["a"]`:                                    "-preset python,private-home -allow-domain pypi.org,files.pythonhosted.org",

		`"command": "a", "args": ["postgres://u:p@localhost/db"]`:        "-allow-domain localhost:5432",
		`"command": "a", "env": {"URL": "http://127.0.0.1:81/?key=abc"}`: "-allow-domain 127.0.0.1:81 -allow-env URL",
		`"command": "node", "args": ["${HOME}/.tool/dist/a.js"]`:         "-allow-read ~/.tool",
		`"command": "a", "args": ["--config=${HOME}/.config/a/a.conf"]`:  "-allow-read ~/.config/a/a.conf",
		`"command": "a", "args": ["${HOME}/docs"]`:                       "",
		`"command": "a", "args": ["${HOME}/.ssh/id_rsa"]`:                "| holds credentials",

		files + `["${HOME}/docs", "new.d"]`: "-allow-write ${HOME}/docs -allow-write new.d/",
		files + `["~/link"]`:                "-allow-write ~/docs",
		files + `[]`:                        "-allow-write . -deny-write ~/app/mcp.json",
		files + `["*.d"]`:                   "| no rule can name it",
		files + `["~"]`:                     "| cannot write ~",
		files + `["~/.ssh"]`:                "| cannot write ~/.ssh",

		`"command": "mcp-server-sqlite", "args": ["--db-path", "data/a.db"]`:            "-allow-write data/",
		`"command": "mcp-server-memory", "env": {"MEMORY_FILE_PATH": "${HOME}/a.json"}`: "! a directory of its own",
		`"command": "docker", "args": ["mcp", "gateway", "run"]`:                        "! container engine",
		`"command": "a | b"`:          "! wrong form",
		`"command": "a", "args": "b"`: "! wrong form",
	} {
		before := formatServer(members)
		after, wrappings, err := config.Wrap(t.Context(), []byte(before), srtrun)
		require.NoError(t, err, members)
		require.Len(t, wrappings, 1, members)
		if why, refused := strings.CutPrefix(want, "! "); refused {
			assert.Contains(t, wrappings[0].Refusal, why)
			assert.Equal(t, before, string(after))
			assert.NotContains(t, fmt.Sprint(config.Check(t.Context(), after)), "-wrap")
			continue
		}
		flags, note, _ := strings.Cut(want, "| ")
		assert.Equal(t, flags, strings.Join(wrappings[0].Flags, " "), members)
		assert.Contains(t, fmt.Sprint(wrappings[0].Notes), note, members)
		assert.Empty(t, config.Check(t.Context(), after), "%s", after)

		again, wrappings, err := config.Wrap(t.Context(), after, srtrun)
		require.NoError(t, err)
		assert.Empty(t, wrappings)
		assert.Equal(t, after, again)
	}
}

// Each file has the text that -wrap adds between « and ».
var layouts = [][2]string{
	{"app/.mcp.json", "\ufeff{\"mcpServers\": {\r\n\t\"a\": {\r\n\t\t\"command\": «\"srtrun\",\r\n\t\t\"args\": [\"--\", »\"/srv/bin/python\"«]» // mine\r\n\t}\r\n}}"},
	{"app/.mcp.json", `{"mcpServers": {"a": {"command": "a", "_srtdoctor": "ignore unsandboxed it needs the desktop"}, "b": {"url": "http://localhost"}}}`},
	{"app/.mcp.json", `{"mcpServers": {"a": {"command": «"srtrun", "args": ["-allow-write", ".", "--", »"mcp-server-filesystem"«]»}}}`},
	{"app/.mcp.json", `{"mcpServers": {"a": {"command": «"srtrun", "args": ["-allow-write", "~/.local/share/mcp-server-memory/", "--", "env", ` +
		`"MEMORY_FILE_PATH=${HOME}/.local/share/mcp-server-memory/memory.jsonl", »"mcp-server-memory"«]»}}}`},
	{"app/.vscode/mcp.json", `{"servers": {"a": {"command": «"srtrun", "args": ["-env-file", "${input:a}", "--", »"a"«]», "envFile": "${input:a}"}}}`},
	{"Claude/claude_desktop_config.json", `{"mcpServers": {"a": {"command": «"/bin/srtrun", "args": ["--", »"a"«]»}}}`},
	{"app/opencode.json", `{"mcp": {"a": {"type": "local", "command": [«"srtrun", "-allow-env", "A", "--", »"a", "b"], "environment": {"A": "{env:A}"}}}}`},
	{"app/.zed/settings.json", `{"context_servers": {"a": {"command": {"path": «"srtrun", "args": ["--", »"a"«]»}}, "b": {"settings": {}}}}`},
	{"app/.codex/config.toml", "[mcp_servers.a]\r\n  command = «\"srtrun\"\r\n  args = [\"-allow-env\", \"B,A\", \"--\", »\"a\"«]»\r\n  env_vars = ['A']\r\n[mcp_servers.a.env]\r\nB = '1'"},
	{"app/.codex/config.toml", "[mcp_servers]\na.command = «\"srtrun\"\na.args = [\"--\", »\"a\"«]»\nb = { command = «\"srtrun\", args = [\"--\", »\"b\"«]» }\n"},
	{"app/.codex/config.toml", "mcp_servers.'a.b'.command = «\"srtrun\"\nmcp_servers.'a.b'.args = [\"--\", »\"a\"«]»"},
}

func splitMarkedText(marked string) (before, after string) {
	for part := range strings.SplitSeq(marked, "«") {
		added, kept, found := strings.Cut(part, "»")
		if !found {
			added, kept = "", part
		}
		before += kept
		after += added + kept
	}
	return before, after
}

func TestWrapKeepsTheLayout(t *testing.T) {
	config, _ := newProject(t)
	check := func(name, before, want string) {
		config.Name, config.Path = name, config.Home+"/"+name
		after, _, err := config.Wrap(t.Context(), []byte(before), srtrun)
		require.NoError(t, err, before)
		assert.Equal(t, want, string(after))
		assert.Empty(t, config.Check(t.Context(), after), want)
		restored, _, err := config.Unwrap(after)
		require.NoError(t, err, want)
		assert.Equal(t, before, string(restored))
	}
	for _, layout := range layouts {
		before, want := splitMarkedText(layout[1])
		check(layout[0], before, want)
	}
	check("app/.codex/config.toml",
		"[mcp_servers.a]\ncommand = 'a\\b'\nargs = [\n  'c', # why\n]\n[mcp_servers.b]\nargs = [ ]\ncommand = 'b'\n",
		"[mcp_servers.a]\ncommand = \"srtrun\"\nargs = [\n  \"--\",\n  'a\\b',\n  'c', # why\n]\n[mcp_servers.b]\nargs = [\"--\", 'b' ]\ncommand = \"srtrun\"\n")
}

func TestUnwrapRestoresTheBytes(t *testing.T) {
	config, _ := newProject(t)
	for _, members := range []string{
		`"command": "\u0061\/b"`,
		`"command": "a", "args": []`,
		`"command": "a", "args": [ ]`,
		`"args": [], "command": "a"`,
		`"command": "a", "env": {}, "args": []`,
		`"command": "a", /* why */ "args": []`,
		`"command": "a", "args": [/* none */]`,
		`"command": "a",`,
		`"command": "a", "args": ["--", "-c", "b",]`,
		"\"command\": \"a\", \"args\": [ // why\n\t\"b\"\n]",
	} {
		before := formatServer(members)
		wrapped, _, err := config.Wrap(t.Context(), []byte(before), srtrun)
		require.NoError(t, err, members)
		restored, servers, err := config.Unwrap(wrapped)
		require.NoError(t, err, "%s", wrapped)
		assert.Len(t, servers, 1, members)
		assert.Equal(t, before, string(restored), "%s", wrapped)
	}
}

func TestUnwrapRefusesOtherForms(t *testing.T) {
	config, _ := newProject(t)
	for _, members := range []string{
		`"command": "srtrun"`,
		`"command": "srtrun", "args": ["-c", "a | b"]`,
		`"command": "srtrun", "args": ["-no-such-flag", "a"]`,
		`"command": "srtrun", "args": ["--", 1]`,
		`"command": "sh", "args": ["-c", "srtrun -- a"]`,
	} {
		after, servers, err := config.Unwrap([]byte(formatServer(members)))
		require.NoError(t, err, members)
		assert.Equal(t, formatServer(members), string(after))
		assert.Contains(t, fmt.Sprint(servers), "by hand", members)
	}
}

func TestClientRules(t *testing.T) {
	config, _ := newProject(t)
	for _, c := range [][3]string{
		{".mcp.json", formatServer(`"url": "http://localhost", "headersHelper": "get-token"`), "unsandboxed"},
		{".mcp.json", formatServer(`"url": "http://localhost", "headersHelper": "srtrun -- a; b"`), "unsandboxed"},
		{".mcp.json", formatServer(`"url": "http://localhost", "headersHelper": "srtrun -- get-token"`), ""},
		{".mcp.json", formatServer(`"command": "srtrun", "args": ["-preset", "python,private-home", "uvx", "--offline", "a"]`), "start"},
		{".gemini/settings.json", formatServer(`"command": "srtrun", "args": ["a", "$HOME/b"]`), ""},
		{"opencode.json", `{"mcp": {"a": {"command": ["srtrun", "a", "$HOME/b", "pa$WORD"]}}}`, "variable"},
		{"opencode.json", `{"mcp": {"a": {"command": ["a"], "enabled": false}}}`, ""},
		{"opencode.json", `{"mcp": {"servers": {"a": {"command": ["a"], "enabled": false}}}}`, "unsandboxed"},
		{"opencode.json", `{"mcp": {"servers": {"a": {"command": ["a"], "disabled": true}}}}`, ""},
	} {
		config.Path = config.Home + "/app/" + c[0]
		assert.Equal(t, c[2], summarizeFindings(config, c[1]), c[1])
	}
}

func TestHandshakeReportsEachFailure(t *testing.T) {
	config, _ := newProject(t)
	config.Path = config.Home + "/app/.mcp.json"
	program := config.Home + "/srtrun" // a stub that is the server itself
	for script, expected := range map[string]string{
		`read request; echo log; echo '{"id": 1, "result": {}}'; cat`: " []",
		`echo '{"id": 1, "error": {"message": "no"}}'`:                "initialize failed: no []",
		`echo "$TOKEN in ${CLAUDE_PROJECT_DIR##*/}" >&2; exit 3`:      "it ended without a response to initialize (exit status 3) [(hidden) in app]",
		`exec sleep 60`: "it did not respond to initialize within 2s []",
	} {
		testenv.WriteScript(t, program, "#!/bin/sh\n"+script)
		content := formatServer(fmt.Sprintf(`"command": %q, "env": {"TOKEN": "hunter2"}`, program))
		results := config.TestServers(t.Context(), []byte(content), 2*time.Second)
		require.Len(t, results, 1)
		assert.Equal(t, expected, fmt.Sprint(results[0].Error, " ", results[0].Stderr))
	}
	assert.Empty(t, config.TestServers(t.Context(), []byte(formatServer(`"command": "true"`)), time.Second), "it has no sandbox")
}

// Whatever the TOML, it can be checked and shown, and a wrapped file can be read back.
func FuzzWrapTOML(f *testing.F) {
	for _, layout := range layouts {
		before, _ := splitMarkedText(layout[1])
		f.Add(before)
	}
	f.Add("[[a]]\n[a.b]\nc = [[1], {d = 1979-05-27}]\n[mcp_servers.x]\ncommand = \"\"\"\na\"\"\"\nenv = {A = [1, true]}")
	config, _ := newProject(f)
	config.Name = "config.toml"
	f.Fuzz(func(t *testing.T, text string) {
		config.Check(t.Context(), []byte(text))
		after, _, err := config.Wrap(t.Context(), []byte(text), srtrun)
		if err != nil {
			return
		}
		_, _, _ = config.Unwrap(after)
		file, err := jsonedit.Parse(config.Name, after)
		require.NoError(t, err)
		assert.Equal(t, strings.Count(string(file.Text), "\n"), strings.Count(mcplint.Redact(file), "\n"))
	})
}
