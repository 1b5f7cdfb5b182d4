// Package printable keeps untrusted text from acting on a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// EscapeLine returns s with control characters, newlines among them, and invalid
// bytes written as Go escapes.
func EscapeLine(s string) string { return escapeExcept(s, "") }

// EscapeText is Line, except that newlines and tabs are kept.
func EscapeText(s string) string { return escapeExcept(s, "\n\t") }

func escapeExcept(s, keep string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		invalid := r == utf8.RuneError && size == 1
		if !invalid && (strconv.IsGraphic(r) || strings.ContainsRune(keep, r)) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}
