package settingslint

import (
	"bytes"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
)

// IsClaudeSettingsFile reports whether path is one of Claude Code's settings files.
func IsClaudeSettingsFile(path string) bool {
	name := filepath.Base(path)
	return name == "managed-settings.json" || filepath.Base(filepath.Dir(path)) == ".claude" && (name == "settings.json" || name == "settings.local.json")
}

// claudeKeys are the keys of the sandbox block that srt does not have.
var claudeKeys = []string{
	"/enabled", "/enabledPlatforms", "/failIfUnavailable", "/autoAllowBashIfSandboxed", "/allowUnsandboxedCommands", "/excludedCommands",
	"/network/allowManagedDomainsOnly", "/filesystem/allowManagedReadPathsOnly",
}

// interpreters run whatever their arguments say.
var interpreters = []string{"*", "sh", "bash", "zsh", "env", "xargs", "sudo", "node", "npx", "python", "python3", "perl", "ruby"}

// CheckClaudeSandbox returns the findings of the "sandbox" block in Claude Code's
// settings, which are at use.File. None has a fix, since the file is not srt's.
func CheckClaudeSandbox(name string, content []byte, use Environment) []lint.Finding {
	file, err := jsonfile.Parse(name, content)
	if parseErr := (*jsonfile.Error)(nil); errors.As(err, &parseErr) {
		return []lint.Finding{lint.NewSyntaxFinding(parseErr)}
	}
	block := jsonedit.Get(&file.Root, "sandbox")
	if block == nil || jsonedit.IsKind(jsonedit.Get(block, "enabled"), 'f') {
		return nil
	}
	doc, err := settingsfile.Parse(name, blankAllExcept(file.Text, block))
	if err != nil {
		return nil // the whole file has just been parsed
	}
	doc.Problems = slices.DeleteFunc(doc.Problems, func(p schema.Problem) bool { return slices.Contains(claudeKeys, p.Pointer) })

	// Relative paths start at the project's top, or at ~/.claude for the user's own file.
	use.Runner, use.Dir, use.DirIsCertain = Claude, filepath.Dir(use.File), true
	if filepath.Base(use.Dir) != ".claude" {
		use.Dir, use.DirIsCertain = "", false
	} else if filepath.Dir(use.Dir) != use.Home {
		use.Dir = filepath.Dir(use.Dir)
	}
	c := &fileChecker{Document: doc, use: use}
	c.reportProblems()
	c.addIssues(CheckValues(c.Settings, use))
	c.checkExcludedCommands(jsonedit.GetElements(jsonedit.Get(block, "excludedCommands")))
	for i := range c.findings {
		c.findings[i].Fix = jsonedit.Fix{}
	}
	return lint.SortFindings(lint.RemoveIgnored(file, c.findings))
}

// blankAllExcept blanks all of text but v, so that positions stay.
func blankAllExcept(text []byte, v *hujson.Value) []byte {
	kept := bytes.Clone(text[:v.EndOffset])
	for i, c := range kept[:v.StartOffset] {
		if c != '\n' {
			kept[i] = ' '
		}
	}
	return kept
}

func (c *fileChecker) checkExcludedCommands(entries []hujson.Value) {
	for i := range entries {
		text, _ := jsonedit.GetString(&entries[i])
		program := strings.TrimSuffix(strings.TrimSuffix(text, " *"), ":*")
		if slices.Contains(interpreters, path.Base(program)) {
			c.reportFinding(lint.Weaker, entries[i].StartOffset, jsonedit.Fix{}, "excludedCommands: %q lets any code run outside the sandbox; name the whole command that needs to", text)
		}
	}
}
