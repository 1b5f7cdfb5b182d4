package advice

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Explain returns the lines that tell a user what a command was denied, and the fixes. After a success,
// that is at most one line, about writes and connections, since the job's result may be incomplete.
func Explain(denied []settings.Violation, dropped int, succeeded bool) (lines []string) {
	if succeeded {
		return summarize(denied, dropped)
	}
	const maxPerFix = 3
	var fixes []string
	byFix := map[string][]settings.Violation{}
	for _, v := range denied {
		if byFix[v.Fix] == nil {
			fixes = append(fixes, v.Fix)
		}
		byFix[v.Fix] = append(byFix[v.Fix], v)
	}
	for _, fix := range fixes {
		for _, v := range byFix[fix][:min(maxPerFix, len(byFix[fix]))] {
			lines = append(lines, "denied "+v.String())
		}
		if more := len(byFix[fix]) - maxPerFix; more > 0 {
			lines = append(lines, fmt.Sprintf("denied %d more like these", more))
		}
		if fix != "" {
			lines = append(lines, "  "+printable.EscapeLine(fix))
		}
	}
	if dropped > 0 {
		lines = append(lines, fmt.Sprintf("%d more denials were not recorded", dropped))
	}
	return lines
}

// hasEffect reports whether v kept a command from changing or reaching something.
func hasEffect(v settings.Violation) bool {
	return v.Kind != settings.DeniedRead && v.Kind != settings.DeniedOther
}

func summarize(denied []settings.Violation, dropped int) []string {
	effects := slices.DeleteFunc(slices.Clone(denied), func(v settings.Violation) bool { return !hasEffect(v) })
	if len(effects) == 0 {
		return nil
	}
	first := effects[0]
	line := "the command exited 0, but was denied " + string(first.Kind) + " " + first.Target
	if more := len(effects) - 1 + dropped; more > 0 {
		line += fmt.Sprintf(" and %d more", more)
	}
	return []string{printable.EscapeLine(line + "; " + cmp.Or(first.Fix, first.Reason))}
}
