// Package protected identifies the files that make the host run a program implicitly. One list serves the guard, which checks
// each path as it is written; mounts, which need the paths in advance; merges; and the doctor.
package protected

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// BySrt lists the names that srt protects in and just below the working
// directory, besides git's hooks and configuration. No setting opens them there.
var BySrt = []string{
	".gitconfig", ".gitmodules", ".bashrc", ".bash_profile", ".zshrc", ".zprofile", ".profile", ".ripgreprc", ".mcp.json",
	".vscode", ".idea", ".claude/commands", ".claude/agents",
}

// BySrtkit lists the names that srtkit adds. Naming one in allowWrite opens it.
var BySrtkit = []string{
	".envrc", ".srtkit.json",
	".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".claude/skills",
	".cursor/mcp.json", ".cursor/hooks.json", ".cursor/hooks", ".cursor/cli.json", ".cursor/environment.json",
	".codex/config.toml", ".codex/hooks.json", ".codex/rules",
	".gemini/settings.json", ".gemini/.env", ".gemini/commands", ".gemini/extensions", ".gemini/hooks",
	"opencode.json", "opencode.jsonc", ".opencode",
	".zed/settings.json", ".zed/tasks.json", ".zed/debug.json", ".helix/languages.toml",
	".github/hooks", ".github/mcp.json", ".roo/mcp.json", ".kilocode/mcp.json", ".clinerules/hooks", ".windsurf/hooks.json",
	".kiro/settings", ".kiro/hooks", ".kiro/agents", ".amazonq/mcp.json", ".qwen/settings.json", ".grok/config.toml", ".grok/hooks",
	".aider.conf.yml",
}

// WorkspaceFiles matches the files that hold VS Code's settings and tasks under a name of the user's choice.
const WorkspaceFiles = "*.code-workspace"

// InHome lists the names that matter only at the top of a home directory.
var InHome = []string{".zshenv", ".zlogin", ".bash_login", ".claude.json", ".config/git/config", ".config/opencode"}

// directoryNames lists those of the names that are directories.
var directoryNames = []string{
	".git", ".git/hooks", ".vscode", ".idea", ".opencode", ".config/opencode", ".claude/commands", ".claude/agents", ".claude/hooks", ".claude/skills",
	".cursor/hooks", ".codex/rules", ".gemini/commands", ".gemini/extensions", ".gemini/hooks",
	".github/hooks", ".clinerules/hooks", ".kiro/settings", ".kiro/hooks", ".kiro/agents", ".grok/hooks",
}

// IsDir reports whether path ends in a protected name that is a directory's.
func IsDir(path string) bool {
	return slices.ContainsFunc(directoryNames, func(name string) bool { return strings.HasSuffix(path, "/"+name) })
}

// allNames is BySrt and BySrtkit.
var allNames = slices.Concat(BySrt, BySrtkit)

// A match is a protected name in a path.
type nameMatch struct {
	name       string
	index      int  // the index of its first element
	isAncestor bool // the path ends before the name does
}

// findNameMatches returns the protected names among the folded elements of a path.
func findNameMatches(elements []string) (matches []nameMatch) {
	for i, element := range elements {
		if strings.HasSuffix(element, WorkspaceFiles[1:]) {
			matches = append(matches, nameMatch{WorkspaceFiles, i, false})
		}
		if element == "" || element[0] != '.' && element[0] != 'o' {
			continue
		}
		for _, name := range allNames {
			first, second, nested := strings.Cut(name, "/")
			switch {
			case first != element:
			case nested && i+1 == len(elements):
				matches = append(matches, nameMatch{name, i, true})
			case !nested || elements[i+1] == second:
				matches = append(matches, nameMatch{name, i, false})
			}
		}
	}
	return matches
}

// IsProtectedInTree reports whether a change to a file of a repository, at any depth,
// reaches a protected name. A file in the place of a directory above one may be a link.
func IsProtectedInTree(file string) bool {
	return findNameMatches(strings.Split(Fold(file), "/")) != nil
}

// Fold returns one spelling for all that some filesystem takes for the same name.
func Fold(path string) string {
	if strings.ContainsFunc(path, func(r rune) bool { return r >= utf8.RuneSelf }) {
		path = norm.NFC.String(cases.Fold().String(strings.Map(dropIgnorable, path)))
	}
	return strings.ToLower(path)
}

// dropIgnorable removes the code points that ext4's case folding and HFS+ pass over, such as a zero-width joiner.
func dropIgnorable(r rune) rune {
	if unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
		return -1
	}
	return r
}
