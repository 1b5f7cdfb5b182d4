package mcplint

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/settings/jsonedit"
)

// A client is a program that starts MCP servers, and its rules for reading an entry.
type client struct {
	name      string
	variables syntax // the forms that it replaces
	home      string // how its configs spell the home directory, or ""
	envKey    string

	oneList      bool // "command" is a list of the program and its arguments
	readsCwd     bool
	readsEnvFile bool
	minimalEnv   bool // a server inherits only HOME, PATH and the like
	sandboxes    bool // it obeys "sandboxEnabled"
	extensions   bool // an entry without a command belongs to an extension

	// An entry is switched off by "enabled": false, by "disabled": true, or by neither.
	readsEnabled, readsDisabled bool

	// ownsFile says that the file holds all of the client's settings, so -fix leaves it alone.
	ownsFile bool
}

var (
	claudeCode    = &client{name: "Claude Code", variables: braced, home: "${HOME}", envKey: "env"}
	claudeDesktop = &client{name: "Claude Desktop", envKey: "env", minimalEnv: true}
	cursor        = &client{name: "Cursor", variables: editor, home: "${userHome}", envKey: "env", readsCwd: true, readsEnvFile: true, readsDisabled: true}
	vsCode        = &client{name: "VS Code", variables: editor | prompted, home: "${userHome}", envKey: "env", readsCwd: true, readsEnvFile: true, sandboxes: true}
	codex         = &client{name: "Codex", envKey: "env", minimalEnv: true, readsCwd: true, readsEnabled: true, ownsFile: true}
	gemini        = &client{name: "Gemini CLI", variables: braced | bare, home: "${HOME}", envKey: "env", readsCwd: true}
	zed           = &client{name: "Zed", envKey: "env", extensions: true, readsEnabled: true, ownsFile: true}
	opencode      = &client{
		name: "opencode", variables: unprefixed, home: "{env:HOME}", envKey: "environment",
		oneList: true, readsCwd: true, readsEnabled: true, ownsFile: true,
	}
	opencode2 = &client{
		name: "opencode 2", variables: unprefixed, home: "{env:HOME}", envKey: "environment",
		oneList: true, readsCwd: true, readsDisabled: true, ownsFile: true,
	}

	// anyClient is the default for other clients that read "mcpServers".
	anyClient = &client{name: "the client", variables: braced | bare | editor | prompted, envKey: "env", readsCwd: true, readsDisabled: true}
)

// detectClient returns who reads the key "mcpServers" of a file.
func detectClient(path string) *client {
	switch name := filepath.Base(path); {
	case name == ".mcp.json" || name == ".claude.json":
		return claudeCode
	case name == "claude_desktop_config.json":
		return claudeDesktop
	case filepath.Base(filepath.Dir(path)) == ".cursor":
		return cursor
	case filepath.Base(filepath.Dir(path)) == ".gemini":
		return gemini
	}
	return anyClient
}

func (c *client) isDisabled(entry *hujson.Value) bool {
	return c.readsEnabled && jsonedit.IsKind(jsonedit.Get(entry, "enabled"), 'f') || c.readsDisabled && jsonedit.IsKind(jsonedit.Get(entry, "disabled"), 't')
}

// clientDirs are where clients keep a project's config, and userDirs where they keep the user's.
var (
	clientDirs = []string{".vscode", ".cursor", ".claude", ".gemini", ".roo", ".codex", ".zed", ".opencode"}
	userDirs   = []string{"/Code/User", "/.config/zed", "/.config/opencode", "/.copilot", "/.codeium/windsurf"}
)

// getProjectDir returns the directory in which a config's servers start, or "" for
// a config of the user's, whose servers may start anywhere.
func getProjectDir(path, home string) string {
	dir := filepath.Dir(path)
	if slices.Contains(clientDirs, filepath.Base(dir)) {
		dir = filepath.Dir(dir)
	}
	isUsers := slices.ContainsFunc(userDirs, func(end string) bool { return strings.HasSuffix(filepath.ToSlash(dir), end) })
	if dir == home || isUsers || detectClient(path) == claudeDesktop {
		return ""
	}
	return dir
}
