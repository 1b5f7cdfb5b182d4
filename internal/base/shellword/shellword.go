// Package shellword quotes arguments for a POSIX shell.
package shellword

import (
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

var plain = lazy.Regexp(`^[\w./@+,:-]+$`)

// Quote returns words as a line from which a POSIX shell gets the same words back.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plain().MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
