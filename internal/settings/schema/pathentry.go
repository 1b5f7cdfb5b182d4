package schema

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

var (
	variable     = lazy.Regexp(`(^|/)(\$\{?[A-Za-z_]\w*\}?|%[A-Za-z_]\w*%)`)
	homeVariable = lazy.Regexp(`^(\$HOME|\$\{HOME\}|%USERPROFILE%)(/|$)`)
	otherHome    = lazy.Regexp(`^~[A-Za-z_][\w.-]*/`)
)

// CheckPathEntry returns a problem, without a Position, for a path entry that srt would
// accept and then match with nothing, on any system.
func CheckPathEntry(pointer, entry string, literal bool) []Problem {
	message, suggestion := explainIneffectivePath(entry, literal)
	if message == "" {
		return nil
	}
	return []Problem{{Kind: IneffectivePath, Pointer: pointer, Suggestion: suggestion,
		Message: fmt.Sprintf("%s: %q %s", jsonfile.FormatPointer(jsonfile.GetParentPointer(pointer)), entry, message)}}
}

func explainIneffectivePath(entry string, literal bool) (message, suggestion string) {
	switch {
	case !utf8.ValidString(entry) || strings.ContainsRune(entry, 0):
		return "holds a byte that srt cannot pass on; use a UTF-8 name", ""
	case literal:
	case homeVariable().MatchString(entry):
		suggestion = homeVariable().ReplaceAllString(entry, "~$2")
		return fmt.Sprintf("holds a variable, which srt does not expand, so the rule would match nothing; write %q", suggestion), suggestion
	case variable().MatchString(entry):
		return "holds a variable, which srt does not expand, so the rule would match nothing; write the path itself, ~ for the home directory, or a literal entry", ""
	case otherHome().MatchString(entry):
		return "starts with ~user, which srt does not expand, so the rule would match nothing; write the full path", ""
	case entry != strings.TrimSpace(entry):
		suggestion = strings.TrimSpace(entry)
		return fmt.Sprintf("has space around it, so the rule would miss; write %q, or a literal entry", suggestion), suggestion
	}
	return "", ""
}
