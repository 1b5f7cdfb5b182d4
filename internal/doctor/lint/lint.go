// Package lint holds what srtdoctor's checks share: their names, their
// findings, and the way to accept one. The checks are in the packages below it.
package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// A Finding is a problem at a position, with the suggested correction.
type Finding struct {
	Check    Check
	Position jsonfile.Position
	Message  string
	Fix      jsonedit.Fix // zero unless an edit is safe
}

func (f Finding) String() string {
	return printable.EscapeLine(fmt.Sprintf("%s: %s (%s)", f.Position, f.Message, f.Check))
}

// SortFindings sorts findings by position, and removes duplicates.
func SortFindings(findings []Finding) []Finding {
	compare := func(a, b Finding) int {
		p, q := a.Position, b.Position
		return cmp.Or(cmp.Compare(p.File, q.File), p.Line-q.Line, p.Column-q.Column,
			cmp.Compare(a.Check, b.Check), cmp.Compare(a.Message, b.Message))
	}
	slices.SortStableFunc(findings, compare)
	return slices.CompactFunc(findings, func(a, b Finding) bool { return compare(a, b) == 0 })
}

// NewSyntaxFinding is the finding for a file that jsonfile refused.
func NewSyntaxFinding(parseErr *jsonfile.Error) Finding {
	at := parseErr.Position
	at.Line, at.Column = max(at.Line, 1), max(at.Column, 1)
	return Finding{Check: Syntax, Position: at, Message: parseErr.Message}
}

// Ignores reports whether directive, "ignore <check>[,<check>] <reason>",
// covers check. One without a reason covers nothing.
func Ignores(directive string, check Check) bool {
	words := strings.Fields(directive)
	return len(words) > 2 && words[0] == "ignore" && slices.Contains(strings.Split(words[1], ","), string(check))
}

// RemoveIgnored drops the findings that lie in an object whose "_srtdoctor" key
// ignores them. It is a key because the srt CLI takes no comments.
func RemoveIgnored(file *jsonfile.File, findings []Finding) []Finding {
	before := func(a, b jsonfile.Position) bool { return cmp.Or(a.Line-b.Line, a.Column-b.Column) < 0 }
	for v := range file.Root.All() {
		if directive, ok := jsonedit.GetString(jsonedit.Get(v, "_srtdoctor")); ok {
			findings = slices.DeleteFunc(findings, func(f Finding) bool {
				return Ignores(directive, f.Check) && !before(f.Position, file.GetPosition(v.StartOffset)) && before(f.Position, file.GetPosition(v.EndOffset))
			})
		}
	}
	return findings
}

// NewFinding makes a finding about a value of file.
func NewFinding(file *jsonfile.File, v *hujson.Value, check Check, fix jsonedit.Fix, format string, args ...any) Finding {
	return Finding{check, file.GetPosition(v.StartOffset), fmt.Sprintf(format, args...), fix}
}
