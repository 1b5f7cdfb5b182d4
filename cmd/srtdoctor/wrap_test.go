//go:build linux || darwin

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srttest"
)

// npmRegistry serves the packages under modules. It leaves out their
// dependencies, which Node must find above the place where npx puts them.
func startNpmRegistry(t *testing.T, modules string, downloads *atomic.Int32) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, isTarball := strings.CutSuffix(r.URL.Path, "/-/package.tgz")
		text, err := os.ReadFile(modules + name + "/package.json")
		var manifest struct {
			Name    string            `json:"name"`
			Version string            `json:"version"`
			Bin     map[string]string `json:"bin"`
			Dist    map[string]string `json:"dist"`
		}
		if err != nil || json.Unmarshal(text, &manifest) != nil {
			http.NotFound(w, r)
			return
		}
		if isTarball {
			downloads.Add(1)
			pack := exec.Command("tar", "-czf", "-", "--exclude=node_modules", "-C", modules+path.Dir(name), path.Base(name))
			pack.Stdout = w
			assert.NoError(t, pack.Run())
			return
		}
		manifest.Dist = map[string]string{"tarball": "http://" + r.Host + name + "/-/package.tgz"}
		version, _ := json.Marshal(manifest)
		fmt.Fprintf(w, `{"name": %q, "dist-tags": {"latest": %q}, "versions": {%[2]q: %s}}`, manifest.Name, manifest.Version, version)
	}))
	t.Cleanup(server.Close)
	return server
}

// An mcpUser has a home and a project, and plays Claude Code there.
type mcpUser struct {
	t         *testing.T
	home, dir string
	env       []string
}

func (u mcpUser) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(u.t.Context(), "env", append([]string{name}, args...)...) // env looks on the user's PATH
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

// call starts a server of .mcp.json, calls one tool, and stops it.
func (u mcpUser) call(server, tool, arguments string) (text string, failed bool) {
	u.t.Helper()
	var config struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
			Env     map[string]string
		}
	}
	written := strings.ReplaceAll(testenv.ReadFile(u.t, u.dir+"/.mcp.json"), "${HOME}", u.home)
	require.NoError(u.t, json.Unmarshal([]byte(written), &config))
	entry := config.MCPServers[server]
	cmd := u.command(entry.Command, entry.Args...)
	cmd.Stderr = u.t.Output()
	for name, value := range entry.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(u.t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	require.NoError(u.t, err)
	defer session.Close()
	result, err := session.CallTool(u.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	require.NoError(u.t, err)
	return result.Content[0].(*mcp.TextContent).Text, result.IsError
}

func TestWrappedServersWork(t *testing.T) {
	srttest.Require(t)
	buildDoctor(t)
	modules := getAbsolutePath(cmp.Or(os.Getenv("SRTKIT_TEST_TOOLS"), "../../bin/tools")) + "/node_modules"
	require.DirExists(t, modules+"/@modelcontextprotocol/server-memory", "run .ci/test-tools")
	var downloads atomic.Int32
	registry := startNpmRegistry(t, modules, &downloads)
	home, env := testenv.MakeHomeEnv(t)
	u := mcpUser{t, home, home + "/project", append(env, "PATH="+binDir+":"+os.Getenv("PATH"))}
	require.NoError(t, os.Symlink(modules, home+"/node_modules"))
	testenv.WriteFile(t, home+"/.npmrc", "audit=false\nupdate-notifier=false\nregistry="+registry.URL+"\n")
	testenv.WriteFile(t, u.dir+"/package.json", "{}")
	testenv.WriteFile(t, u.dir+"/notes/.keep", "")
	testenv.WriteFile(t, u.dir+"/.mcp.json", `{"mcpServers": {
		"files": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", "notes"]},
		"memory": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]},
		"placed": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"], "env": {"MEMORY_FILE_PATH": "${HOME}/.graph/a.jsonl"}}
	}}`)
	// The server lets this through, so only the sandbox can refuse it.
	plant := fmt.Sprintf(`{"path": "%s/notes/.bashrc", "content": "x"}`, u.dir)
	text, failed := u.call("files", "write_file", plant)
	require.False(t, failed, "the control: %s", text)

	downloads.Store(0)
	out, err := u.command("srtdoctor", "-wrap", ".mcp.json").CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), `server "files" runs under srtrun, with -preset node -allow-domain `+registry.Listener.Addr().String()+" -allow-write notes\n")

	text, failed = u.call("files", "write_file", fmt.Sprintf(`{"path": "%s/notes/a", "content": "kept"}`, u.dir))
	require.False(t, failed, text)
	assert.Positive(t, downloads.Load(), "npx fetched it from inside the sandbox")
	assert.Equal(t, "kept", testenv.ReadFile(t, u.dir+"/notes/a"))
	require.NoError(t, os.WriteFile(u.dir+"/notes/.bashrc", []byte("mine"), 0o644))
	_, failed = u.call("files", "write_file", plant)
	assert.True(t, failed)
	assert.Equal(t, "mine", testenv.ReadFile(t, u.dir+"/notes/.bashrc"))

	for server, file := range map[string]string{"memory": "/.local/share/mcp-server-memory/memory.jsonl", "placed": "/.graph/a.jsonl"} {
		text, failed = u.call(server, "create_entities", `{"entities": [{"name": "Ada", "entityType": "person", "observations": []}]}`)
		require.False(t, failed, text)
		assert.Contains(t, testenv.ReadFile(t, home+file), "Ada")
	}
	require.NoError(t, os.RemoveAll(home+"/.cache"))
	text, _ = u.call("memory", "read_graph", "{}")
	assert.Contains(t, text, "Ada", "the memory outlives the caches")
}

func TestWrapTestStartsEachServer(t *testing.T) {
	srttest.Require(t)
	buildDoctor(t)
	home, env := testenv.MakeHomeEnv(t)
	u := mcpUser{t, home, home + "/project", append(env, "PATH="+binDir+":"+os.Getenv("PATH"))}
	const respond = `read request; echo '{"jsonrpc": "2.0", "id": 1, "result": {}}'`
	testenv.WriteScript(t, u.dir+"/good", "#!/bin/sh\ntest -d \"$CLAUDE_PROJECT_DIR\" || exit\n"+respond)
	testenv.WriteScript(t, u.dir+"/writer", "#!/bin/sh\ntouch state || exit\n"+respond)
	testenv.WriteFile(t, u.dir+"/.mcp.json", `{"mcpServers": {"good": {"command": "./good"}, "writer": {"command": "./writer"}}}`)
	out, err := u.command("srtdoctor", "-wrap", "-test", ".mcp.json").CombinedOutput()
	assert.EqualError(t, err, "exit status 1")
	assert.Contains(t, string(out), `server "good" starts and responds`)
	assert.Regexp(t, `(?s)server "writer" failed the test: it ended.*touch: .*state`, string(out))
	assert.NoFileExists(t, u.dir+"/state")
}

func TestSrtrunFindsTheNodeThatWrapLinked(t *testing.T) {
	srttest.Require(t)
	buildDoctor(t)
	home, env := testenv.MakeHomeEnv(t)
	desktopPath := testenv.MakeTempDir(t)
	for _, name := range []string{"bwrap", "socat", "rg", "bash", "sh", "which", "env", "true"} {
		if tool := host.FindTool(name); tool != "" {
			require.NoError(t, os.Symlink(tool, desktopPath+"/"+name))
		}
	}
	shell := mcpUser{t, home, home, append(slices.Clip(env), "PATH="+binDir+":"+os.Getenv("PATH"))}
	desktop := mcpUser{t, home, "/", append(slices.Clip(env), "PATH="+desktopPath)}
	out, _ := desktop.command(binDir+"/srtrun", "true").CombinedOutput()
	require.Regexp(t, "(?i)node", string(out), "the control")

	config := testenv.WriteFile(t, home+"/claude_desktop_config.json", `{"mcpServers": {"a": {"command": "true"}}}`)
	out, err := shell.command("srtdoctor", "-wrap", config).CombinedOutput()
	require.NoError(t, err, "%s", out)
	out, err = desktop.command(binDir+"/srtrun", "true").CombinedOutput()
	assert.NoError(t, err, "%s", out)
}

func TestALargeClientFileIsWrapped(t *testing.T) {
	buildDoctor(t)
	home, env := testenv.MakeHomeEnv(t)
	u := mcpUser{t, home, home, append(env, "PATH="+binDir+":"+os.Getenv("PATH"))}
	before := fmt.Sprintf(`{"history": %q, "mcpServers": {"a": {"command": "true"}}}`, strings.Repeat("a", 2<<20))
	file := testenv.WriteFile(t, home+"/.claude.json", before)
	for _, flag := range []string{"-wrap", "-unwrap"} {
		out, err := u.command("srtdoctor", flag, file).CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Equal(t, flag == "-unwrap", testenv.ReadFile(t, file) == before)
	}
}

// What srtdoctor passes, srtrun starts, and what it reports, srtrun refuses.
func TestDoctorAndSrtrunAgree(t *testing.T) {
	srttest.Require(t)
	buildDoctor(t)
	for _, c := range []struct{ flags, file, says string }{
		{"", "", ""},
		{"-preset node,git -allow-write out/ -timeout 1m", "", ""},
		{"-preset nod", "", `no preset "nod"`},
		{"-alow-write out", "", "-alow-write"},
		{"-timeout soon", "", "duration"},
		{"-allow-env A=1", "", "takes names"},
		{"-allow-env A[", "", "AllowEnv"},
		{"-allow-domain *", "", "too broad"},
		{"-deny-read $HOME/x", "", "variable"},
		{"-env-file absent", "", "absent"},
		{"-deny-read .", "", "hides"},
		{"-deny-read bin", "", "hides"},
		{"-allow-write link", "", "symbolic link"},
		{"-branch a..b", "", "not a valid name"},
		{"", `{"presets": ["workdir"]}`, "not trusted"},
		{"", `{"preset": []}`, "not a key"},
	} {
		home, env := testenv.MakeHomeEnv(t)
		u := mcpUser{t, home, srttest.NewRepo(t).Path, append(env, "PATH="+binDir+":"+os.Getenv("PATH"))}
		testenv.WriteScript(t, u.dir+"/bin/server", "#!/bin/sh\n")
		require.NoError(t, os.Symlink(testenv.MakeTempDir(t), u.dir+"/link"))
		if c.file != "" {
			testenv.WriteFile(t, u.dir+"/.srtkit.json", c.file)
		}
		args := append(strings.Fields(c.flags), "--", "bin/server")
		list, _ := json.Marshal(args)
		testenv.WriteFile(t, u.dir+"/.mcp.json", fmt.Sprintf(`{"mcpServers": {"a": {"command": "srtrun", "args": %s}}}`, list))
		reported, doctorErr := u.command("srtdoctor", ".mcp.json").CombinedOutput()
		assert.NoDirExists(t, u.dir+"/out", "srtdoctor makes nothing")
		out, runErr := u.command("srtrun", args...).CombinedOutput()
		assert.Contains(t, string(reported), c.says, c)
		assert.Equal(t, c.says != "", doctorErr != nil, "%v: %s", c, reported)
		assert.Equal(t, c.says != "", runErr != nil, "%v: %s", c, out)
	}
}
