package printable

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEscape(t *testing.T) {
	for _, c := range []struct{ input, line, text string }{
		{"é a", "é a", "é a"},
		{"a\n\tb", `a\n\tb`, "a\n\tb"},
		{"\x1b[2J\r", `\x1b[2J\r`, `\x1b[2J\r`},
		{"\xff\u202e", `\xff\u202e`, `\xff\u202e`},
	} {
		assert.Equal(t, c.line, EscapeLine(c.input))
		assert.Equal(t, c.text, EscapeText(c.input))
	}
}
