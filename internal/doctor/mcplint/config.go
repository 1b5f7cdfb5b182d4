package mcplint

import (
	"path/filepath"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/settings/jsonedit"
)

// A server is one entry of a config.
type server struct {
	name    string
	key     *hujson.Value
	entry   *hujson.Value
	client  *client
	project string // "" if the config belongs to none
}

// HasConfigName reports whether path has a name that only MCP configs have.
func HasConfigName(path string) bool {
	return slices.Contains([]string{".mcp.json", "mcp.json", "claude_desktop_config.json", "mcp_config.json"}, filepath.Base(path))
}

// IsClientSettingsFile reports whether path is where a client keeps all of its settings, with or without servers.
func IsClientSettingsFile(path string) bool {
	name, dir := filepath.Base(path), filepath.Base(filepath.Dir(path))
	return name == "opencode.json" || name == "opencode.jsonc" || name == ".claude.json" || name == "config.toml" && dir == ".codex" ||
		name == "settings.json" && slices.Contains([]string{".zed", "zed", ".vscode", ".gemini"}, dir)
}

// HasServers reports whether a value holds MCP servers, whatever its file is called.
func HasServers(root *hujson.Value) bool {
	return jsonedit.Get(root, "mcpServers") != nil || len(listServers(root, "", "")) > 0
}

// listServers lists the entries under each client's keys.
func listServers(root *hujson.Value, path, project string) (found []server) {
	add := func(object *hujson.Value, c *client, project string, isServer func(entry *hujson.Value) bool) {
		for name, member := range jsonedit.IterateMembers(object) {
			if isServer(&member.Value) {
				found = append(found, server{name, &member.Name, &member.Value, c, project})
			}
		}
	}
	hasType := func(entry *hujson.Value, kinds ...string) bool {
		kind, _ := jsonedit.GetString(jsonedit.Get(entry, "type"))
		return slices.Contains(kinds, kind)
	}
	always := func(*hujson.Value) bool { return true }
	hasCommand := func(entry *hujson.Value) bool { return jsonedit.Get(entry, "command") != nil }
	ofOpencode := func(entry *hujson.Value) bool {
		return hasType(entry, "local", "remote") || jsonedit.IsKind(jsonedit.Get(entry, "command"), '[')
	}

	add(jsonedit.Get(root, "mcpServers"), detectClient(path), project, always)
	for dir, member := range jsonedit.IterateMembers(jsonedit.Get(root, "projects")) {
		add(jsonedit.Get(&member.Value, "mcpServers"), claudeCode, dir, always)
	}
	// Other programs have "servers" too.
	add(jsonedit.Get(root, "servers"), vsCode, project, func(entry *hujson.Value) bool {
		return HasConfigName(path) || hasCommand(entry) && hasType(entry, "stdio")
	})
	add(jsonedit.Get(root, "mcp", "servers"), vsCode, project, func(entry *hujson.Value) bool { return !ofOpencode(entry) })
	add(jsonedit.Get(root, "settings", "mcp", "servers"), vsCode, project, always) // a workspace file
	add(jsonedit.Get(root, "mcp"), opencode, project, ofOpencode)
	add(jsonedit.Get(root, "mcp", "servers"), opencode2, project, ofOpencode)
	add(jsonedit.Get(root, "mcp_servers"), codex, project, always)
	add(jsonedit.Get(root, "context_servers"), zed, project, always)
	if found == nil && HasConfigName(path) {
		add(root, detectClient(path), project, hasCommand) // a plugin's .mcp.json
	}
	return found
}

// getLaunchObject returns the object that holds the server's program, arguments and
// variables, and the program's key. Older versions of Zed nest it.
func (s server) getLaunchObject() (object *hujson.Value, programKey string) {
	nested := jsonedit.Get(s.entry, "command")
	if s.client == zed && jsonedit.IsKind(nested, '{') {
		return nested, "path"
	}
	return s.entry, "command"
}

func (s server) getCommand() *hujson.Value {
	object, key := s.getLaunchObject()
	return jsonedit.Get(object, key)
}

func (s server) getArgs() *hujson.Value {
	object, _ := s.getLaunchObject()
	return jsonedit.Get(object, "args")
}

func (s server) getEnv() *hujson.Value {
	object, _ := s.getLaunchObject()
	return jsonedit.Get(object, s.client.envKey)
}

// A variable is one that the client sets for a server. Its value is "" if the config does not hold it.
type variable struct {
	name  string
	key   *hujson.Value
	value word
}

func (s server) listVariables() (all []variable) {
	for name, member := range jsonedit.IterateMembers(s.getEnv()) {
		text, _ := jsonedit.GetString(&member.Value)
		if name != "_srtdoctor" {
			all = append(all, variable{name, &member.Name, word{text, &member.Value, true}})
		}
	}
	if s.client != codex {
		return all
	}
	// Codex passes these on from its own environment. Each is a name, or a table with one.
	passed := jsonedit.GetElements(jsonedit.Get(s.entry, "env_vars"))
	for i := range passed {
		key := &passed[i]
		if jsonedit.IsKind(key, '{') {
			key = jsonedit.Get(key, "name")
		}
		if name, ok := jsonedit.GetString(key); ok {
			all = append(all, variable{name: name, key: key})
		}
	}
	return all
}
