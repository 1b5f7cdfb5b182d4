package settingslint

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
)

type fileChecker struct {
	*settingsfile.Document
	use      Environment
	findings []lint.Finding
}

// CheckFile returns all of a settings file's findings. installed may be nil.
func CheckFile(name string, content []byte, use Environment, installed *Schema) []lint.Finding {
	written, err := settingsfile.Parse(name, content)
	if parseErr := (*jsonfile.Error)(nil); errors.As(err, &parseErr) {
		return []lint.Finding{lint.NewSyntaxFinding(parseErr)}
	}
	c := &fileChecker{Document: written, use: use}
	if c.isForeign() { // so that -fix adds nothing to it
		c.reportFinding(lint.Value, c.File.Root.StartOffset, jsonedit.Fix{}, `the file has none of srt's keys; name a settings file, which has "network" and "filesystem", or an MCP config`)
		return c.findings
	}
	if use.Runner == CLI {
		c.checkPlainJSON()
		c.checkRejectedValues(&c.File.Root, "")
		c.checkRequiredLists()
	}
	c.reportProblems()
	if text := blankOverriddenKeys(c.File); text != nil {
		// settingsfile.Parse keeps the first of a repeated key, and srt the last.
		c.Document, err = settingsfile.Parse(name, text)
		if err != nil {
			c.Document = written
		}
		first := len(c.findings)
		c.reportProblems()
		for i := first; i < len(c.findings); i++ {
			c.findings[i].Fix = jsonedit.Fix{} // its edit was made for the text with keys blanked out, and could damage the real one
		}
	}
	issues := CheckValues(c.Settings, use)
	c.addIssues(append(issues, c.findSchemaIssues(installed, issues)...))
	return lint.SortFindings(lint.RemoveIgnored(written.File, c.findings))
}

// addIssues adds a finding for each of issues, at its position in the file.
func (c *fileChecker) addIssues(issues []Issue) {
	texts := c.indexStringsByPosition()
	for _, issue := range groupIssues(issues) {
		if c.hasWrongType(issue.Pointer) {
			continue
		}
		at := c.Position(issue.Pointer)
		var fix jsonedit.Fix
		if v := texts[at]; issue.Suggestion != "" && v != nil {
			fix = jsonedit.Replace(v, jsonedit.Quote(issue.Suggestion)...)
		}
		c.findings = append(c.findings, lint.Finding{Check: issue.Check, Position: at, Message: issue.Message, Fix: fix})
	}
}

func (c *fileChecker) reportFinding(check lint.Check, offset int, fix jsonedit.Fix, format string, args ...any) {
	c.findings = append(c.findings, lint.Finding{Check: check, Position: c.File.GetPosition(offset), Message: fmt.Sprintf(format, args...), Fix: fix})
}

// isForeign reports whether the file has keys, and none that is or resembles one of srt's.
func (c *fileChecker) isForeign() bool {
	for key := range jsonedit.IterateMembers(&c.File.Root) {
		if _, unknown := c.Settings.Extra[jsonfile.JoinPointer("", key)]; !unknown && !schema.IsNote(key) {
			return false
		}
	}
	return len(c.Settings.Extra) > 0
}

func (c *fileChecker) indexStringsByPosition() map[jsonfile.Position]*hujson.Value {
	texts := map[jsonfile.Position]*hujson.Value{}
	for v := range c.File.Root.All() {
		if jsonedit.IsKind(v, '"') {
			texts[c.File.GetPosition(v.StartOffset)] = v
		}
	}
	return texts
}

// hasWrongType reports whether Settings holds only a zero value at pointer,
// because the file has something else there.
func (c *fileChecker) hasWrongType(pointer string) bool {
	at := c.Position(pointer)
	return slices.ContainsFunc(c.Problems, func(p schema.Problem) bool { return p.Kind == schema.WrongType && p.Position == at })
}

// reportProblems reports what srtkit's own reader refuses.
func (c *fileChecker) reportProblems() {
	for _, p := range c.Problems {
		f := lint.Finding{Position: p.Position, Message: p.Message}
		switch p.Kind {
		case schema.UnknownKey:
			f.Check, f.Fix = lint.Key, c.moveDenials(p, p.Suggestion)
		case schema.DuplicateKey:
			f.Check, f.Fix = lint.Duplicate, c.moveDenials(p, p.Pointer)
		case schema.WrongType:
			f.Check = lint.Value
		default: // Values reports it
			continue
		}
		c.findings = append(c.findings, f)
	}
}

// moveDenials gives the list at p the key that was meant, or merges it into
// the list that has that key. An allow list is left alone: it would grant more.
func (c *fileChecker) moveDenials(p schema.Problem, meant string) jsonedit.Fix {
	if !isDenyList(meant) || path.Dir(meant) != path.Dir(p.Pointer) {
		return jsonedit.Fix{}
	}
	section, into := c.File.Root.Find(path.Dir(meant)), c.File.Root.Find(meant)
	for _, member := range jsonedit.IterateMembers(section) {
		if c.File.GetPosition(member.Name.StartOffset) != p.Position || !jsonedit.IsKind(&member.Value, '[') {
			continue
		}
		var items []string
		for _, element := range jsonedit.GetElements(&member.Value) {
			items = append(items, string(c.File.Text[element.StartOffset:element.EndOffset]))
		}
		switch {
		case into == nil:
			return jsonedit.Replace(&member.Name, jsonedit.Quote(path.Base(meant))...)
		case !jsonedit.IsKind(into, '['):
		case items == nil:
			return jsonedit.Remove(section, member)
		default:
			return jsonedit.Append(into, items...).And(jsonedit.Remove(section, member))
		}
	}
	return jsonedit.Fix{}
}

// blankOverriddenKeys blanks each member that a later one replaces, so that
// positions stay. It returns nil if there is none.
func blankOverriddenKeys(file *jsonfile.File) (text []byte) {
	for v := range file.Root.All() {
		earlier := map[string]*hujson.ObjectMember{}
		for key, member := range jsonedit.IterateMembers(v) {
			if old := earlier[key]; old != nil {
				if text == nil {
					text = bytes.Clone(file.Text)
				}
				comma := old.Value.EndOffset + len(old.Value.AfterExtra)
				for i := old.Name.StartOffset; i <= comma; i++ {
					if text[i] != '\n' {
						text[i] = ' '
					}
				}
			}
			earlier[key] = member
		}
	}
	return text
}

// findSchemaIssues returns what the installed srt objects to, beyond known, and
// the keys that no srt here knows.
func (c *fileChecker) findSchemaIssues(installed *Schema, known []Issue) (issues []Issue) {
	problems, newer := installed.validateSettings(c.Settings)
	for _, pointer := range slices.Sorted(maps.Keys(c.Settings.Extra)) {
		if !newer || slices.ContainsFunc(problems, func(p schema.Problem) bool { return p.Pointer == pointer }) {
			issues = append(issues, Issue{Check: lint.Key, Pointer: pointer,
				Message: fmt.Sprintf(`unknown key %q, which srt would ignore; remove it, or start it with "_" if it is a note`, jsonfile.FormatPointer(pointer))})
		}
	}
	for _, p := range problems {
		repeats := slices.ContainsFunc(known, func(i Issue) bool { return i.Check == lint.Value && i.Pointer == p.Pointer })
		// srt checks this one by the system that it runs on.
		otherSystem := c.use.OS == "darwin" && strings.HasSuffix(p.Message, "supported on macOS only")
		if _, extra := c.Settings.Extra[p.Pointer]; !extra && !repeats && !otherSystem {
			issues = append(issues, Issue{Check: lint.Value, Pointer: p.Pointer, Message: p.Message})
		}
	}
	return issues
}
