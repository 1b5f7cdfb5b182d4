package mcplint

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// knownServers adds what the reference servers need, given their own arguments.
var knownServers = map[string]func(n *requirements, args []word) error{
	"server-filesystem": addFilesystemGrants,
	"server-memory":     addMemoryGrants,
	"server-sqlite":     addSQLiteGrants,
	"server-git":        addGitGrants,
	"server-github":     newHostRequirement("api.github.com"),
	"github-mcp-server": newHostRequirement("api.github.com"),
	"gopls": func(n *requirements, _ []word) error {
		if !slices.Contains(n.Presets, settings.PresetGo) {
			n.Presets = append(n.Presets, settings.PresetGo)
		}
		return nil
	},
	"server-fetch": func(n *requirements, _ []word) error {
		n.addNote("it can fetch only from the hosts that you add with -allow-domain")
		return nil
	},
	"mcp-remote": func(n *requirements, _ []word) error {
		n.Presets = append(n.Presets, settings.PresetPrivateHome) // it keeps its logins in the home
		return nil
	},
}

// getServerName returns the name of a package, program or Python module in one spelling.
func getServerName(w word) string {
	text, _, _ := strings.Cut(w.text, "/dist/")
	text, _, _ = strings.Cut(text, "==")
	name := strings.ReplaceAll(word{text: text}.getProgramName(), "_", "-")
	if strings.HasPrefix(name, "mcp-server-") {
		return strings.TrimPrefix(name, "mcp-")
	}
	return name
}

func newHostRequirement(host string) func(*requirements, []word) error {
	return func(n *requirements, _ []word) error {
		n.allowHost(host)
		return nil
	}
}

func addFilesystemGrants(n *requirements, dirs []word) error {
	if len(dirs) == 0 && n.getWorkingDir() != "" { // the client will name its project
		dirs = []word{{text: ".", whole: true}}
	}
	for _, dir := range dirs {
		if strings.HasPrefix(dir.text, "-") {
			continue
		}
		if err := n.allowWrite(dir); err != nil {
			n.addNote("it cannot write %s, since %v; name the directories below it that it should write", dir.text, err)
		}
	}
	return nil
}

const (
	memoryVariable = "MEMORY_FILE_PATH"
	memoryDir      = "/.local/share/mcp-server-memory" // below the home directory
	memoryFile     = memoryDir + "/memory.jsonl"
)

// addMemoryGrants gives the server a file if it has none. By default it writes into
// its own package, which lies in a cache that may be cleaned.
func addMemoryGrants(n *requirements, _ []word) error {
	if file := n.findVariable(memoryVariable, n.assigned); file != nil {
		if text, known := n.expandVariables(*file); known && !filepath.IsAbs(text) {
			return errors.New("the variable " + memoryVariable + " is relative, which means inside its own package; write a full path")
		}
		return n.allowParentWrite(*file)
	}
	n.prefix = []string{"env", memoryVariable + "=" + cmp.Or(n.client.home, n.Home) + memoryFile}
	n.Rules.AllowWrite = append(n.Rules.AllowWrite, n.abbreviateHome(paths.ResolveExisting(n.Home+memoryDir))+"/")
	n.addNote("it now keeps its memory in ~%s", memoryFile)
	const stored = "node_modules/@modelcontextprotocol/server-memory/dist/memory.json*"
	for _, location := range []string{filepath.Join(n.Home, ".npm/_npx/*"), cmp.Or(n.getWorkingDir(), n.Home)} {
		earlier, _ := filepath.Glob(filepath.Join(location, stored))
		for _, file := range earlier {
			n.addNote("to keep what it knew, copy %s there", file)
		}
	}
	return nil
}

// getFlagWord is getFlagValue for words.
func getFlagWord(args []word, flags ...string) word {
	value := getFlagValue(getTexts(args), flags...)
	for _, w := range args {
		if value != "" && strings.HasSuffix(w.text, value) {
			return word{value, w.from, w.whole}
		}
	}
	return word{whole: true}
}

func addSQLiteGrants(n *requirements, args []word) error {
	return n.allowParentWrite(getFlagWord(args, "--db-path"))
}

func addGitGrants(n *requirements, args []word) error {
	repo := getFlagWord(args, "--repository", "-r")
	if n.getWorkingDir() != "" && (repo.text == "" || n.resolveWord(repo) == paths.ResolveExisting(n.getWorkingDir())) {
		n.Presets = append(n.Presets, settings.PresetGit)
	} else {
		n.addNote("it can read repositories; to let it commit, add -allow-write for each")
	}
	return nil
}
