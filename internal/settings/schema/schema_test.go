package schema_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func TestProblems(t *testing.T) {
	for _, c := range []struct {
		content             string
		kind                schema.ProblemKind
		pointer, suggestion string
	}{
		{`{"filesystem": {"denyReed": []}}`, schema.UnknownKey, "/filesystem/denyReed", "/filesystem/denyRead"},
		{`{"allowedDomains": []}`, schema.UnknownKey, "/allowedDomains", "/network/allowedDomains"},
		{`{"network": {}, "network": {}}`, schema.DuplicateKey, "/network", ""},
		{`{"network": {"allowedDomains": [1]}}`, schema.WrongType, "/network/allowedDomains/0", ""},
		{`{"filesystem": {"denyRead": ["$HOME/a"]}}`, schema.IneffectivePath, "/filesystem/denyRead/0", "~/a"},
	} {
		document, err := schema.Parse[settings.Settings]("f", []byte(c.content))
		require.NoError(t, err)
		require.Len(t, document.Problems, 1, c.content)
		problem := document.Problems[0]
		assert.Equal(t, c.kind, problem.Kind, c.content)
		assert.Equal(t, c.pointer, problem.Pointer)
		assert.Equal(t, c.suggestion, problem.Suggestion)
	}
}
