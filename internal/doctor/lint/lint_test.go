package lint_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

func TestIgnores(t *testing.T) {
	for directive, want := range map[string]bool{
		"ignore glob only used on macOS":        true,
		"ignore weaker,glob only used on macOS": true,
		"ignore glob":                           false,
		"ignore globs only used on macOS":       false,
		"keep glob only used on macOS":          false,
		"":                                      false,
	} {
		assert.Equal(t, want, lint.Ignores(directive, lint.Glob), directive)
	}
}

func TestUnignoredCoversOneObject(t *testing.T) {
	file, err := jsonfile.Parse("f", []byte("[1,\n{\"_srtdoctor\": \"ignore glob on purpose\"},\n2]"))
	require.NoError(t, err)
	at := func(check lint.Check, line int) lint.Finding {
		return lint.Finding{Check: check, Position: jsonfile.Position{File: "f", Line: line, Column: 2}}
	}
	got := lint.RemoveIgnored(file, []lint.Finding{at(lint.Glob, 1), at(lint.Glob, 2), at(lint.Key, 2), at(lint.Glob, 3)})
	assert.Equal(t, []lint.Finding{at(lint.Glob, 1), at(lint.Key, 2), at(lint.Glob, 3)}, got)
}
