//go:build linux || darwin

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

type fileArgs struct {
	Path    string `json:"path"`
	Content string `json:"content,omitempty"`
}

// serveMCP has two of the npm server's tools. It leaves notes/goodbye if it is
// allowed to end in order, and with LINGER set it ends only at a TERM.
func serveMCP() {
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	answer := func(text []byte, err error) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}, nil, err
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "files"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "read_text_file"}, func(_ context.Context, _ *mcp.CallToolRequest, in fileArgs) (*mcp.CallToolResult, any, error) {
		return answer(os.ReadFile(in.Path))
	})
	mcp.AddTool(server, &mcp.Tool{Name: "write_file"}, func(_ context.Context, _ *mcp.CallToolRequest, in fileArgs) (*mcp.CallToolResult, any, error) {
		return answer([]byte("written"), os.WriteFile(in.Path, []byte(in.Content), 0o644))
	})
	_ = server.Run(terminated, &mcp.StdioTransport{})
	if os.Getenv("LINGER") != "" {
		<-terminated.Done()
	}
	_ = os.WriteFile("notes/goodbye", nil, 0o644)
}

// getNodeModules returns the directory that holds npm's filesystem server.
func getNodeModules(t *testing.T) string {
	t.Helper()
	tools, err := filepath.Abs(cmp.Or(os.Getenv("SRTKIT_TEST_TOOLS"), "../../bin/tools"))
	require.NoError(t, err)
	require.FileExists(t, tools+"/node_modules/.bin/mcp-server-filesystem",
		"run: npm install --prefix %s --ignore-scripts @modelcontextprotocol/server-filesystem@2026.8.31", tools)
	return tools + "/node_modules"
}

// newServerCommand returns the command that a client would make of the server "files" in .mcp.json.
func (u *user) newServerCommand() *exec.Cmd {
	var file struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
			Env     map[string]string
		}
	}
	require.NoError(u.t, json.Unmarshal([]byte(testenv.ReadFile(u.t, u.Join(".mcp.json"))), &file))
	server := file.MCPServers["files"]
	for name, value := range server.Env {
		u = u.withEnv(name + "=" + value)
	}
	return u.newCommand(server.Command, server.Args...)
}

const notesOnly = `{"filesystem": {"allowWrite": ["notes/"], "denyRead": ["private"]}}`

// driveServer expects the calls that notesOnly denies to fail if contained, and otherwise to work.
func driveServer(t *testing.T, u *user, cmd *exec.Cmd, patience time.Duration, contained bool) {
	t.Helper()
	u.writeFile("private/key", "secret")
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: cmd, TerminateDuration: patience}, nil)
	require.NoError(t, err)
	call := func(tool, path, content string) (text string, failed bool) {
		r, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: fileArgs{u.Join(path), content}})
		require.NoError(t, err)
		return r.Content[0].(*mcp.TextContent).Text, r.IsError
	}
	text, failed := call("write_file", "notes/a", "allowed")
	require.False(t, failed, text)
	assert.Equal(t, "allowed", testenv.ReadFile(t, u.Join("notes/a")))
	text, failed = call("read_text_file", "private/key", "")
	assert.Equal(t, contained, failed, text)
	assert.Equal(t, contained, text != "secret")
	for _, path := range []string{"outside", "private/new"} {
		text, failed = call("write_file", path, "x")
		_, err := os.Stat(u.Join(path))
		assert.Equal(t, contained, failed, text)
		assert.Equal(t, contained, err != nil)
	}
	assert.NoError(t, session.Close())
	assert.True(t, cmd.ProcessState.Success())
}

func TestMCP(t *testing.T) {
	routes := map[string]func(t *testing.T, u *user, argv []string, linger string) *exec.Cmd{
		"srtexec": func(t *testing.T, u *user, argv []string, linger string) *exec.Cmd {
			for _, entry := range append(u.env, "SRTKIT_SETTINGS="+u.Join("s.json")) {
				name, value, _ := strings.Cut(entry, "=")
				t.Setenv(name, value)
			}
			cmd := srtexec.Command(argv[0], argv[1:]...)
			cmd.Dir, cmd.Env = u.Path, append(cmd.Env, "LINGER="+linger)
			return cmd
		},
		"srtrun": func(t *testing.T, u *user, argv []string, linger string) *exec.Cmd {
			args, err := json.Marshal(append([]string{"-s", "s.json", "-allow-env", "LINGER", "--"}, argv...))
			require.NoError(t, err)
			u.writeFile(".mcp.json", fmt.Sprintf(`{"mcpServers": {"files": {"command": "srtrun", "args": %s, "env": {"LINGER": %q}}}}`, args, linger))
			return u.newServerCommand()
		},
	}
	for route, command := range routes {
		for _, server := range []string{"go", "go until TERM", "npm"} {
			for name, policy := range map[string]string{"contained": notesOnly, "control": `{"filesystem": {"allowWrite": ["."]}}`} {
				if server == "go until TERM" && name == "control" {
					continue
				}
				t.Run(route+"/"+server+"/"+name, func(t *testing.T) {
					u := newUser(t)
					u.writeFile("s.json", policy)
					u.writeFile("notes/.keep", "")
					argv, linger, patience := []string{getExecutable(t), "mcp-server"}, "", time.Minute
					switch server {
					case "npm":
						argv = []string{getNodeModules(t) + "/.bin/mcp-server-filesystem", "."}
					case "go until TERM":
						linger, patience = "1", 3*time.Second
					}
					driveServer(t, u, command(t, u, argv, linger), patience, policy == notesOnly)
					if server != "npm" {
						assert.FileExists(t, u.Join("notes/goodbye"))
					}
				})
			}
		}
	}
}
