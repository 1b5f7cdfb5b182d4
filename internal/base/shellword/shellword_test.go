package shellword

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestQuote(t *testing.T) {
	for word, expected := range map[string]string{"a/b.c": "a/b.c", "": "''", "a b": "'a b'", "$x": "'$x'", "~": "'~'", "it's": `'it'\''s'`, "a\n": "'a\n'"} {
		assert.Equal(t, "echo "+expected, Quote("echo", word))
	}
}
