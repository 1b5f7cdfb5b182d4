//go:build unix

package probe

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunStep(t *testing.T) {
	for _, c := range []struct {
		step          Step
		output, names string
		isError       bool
	}{
		{Step{Read, "file"}, "text", "file", false},
		{Step{List, "."}, "file\n", "file", false},
		{Step{Create, "new"}, "", "file new", false},
		{Step{Remove, "file"}, "", "", false},
		{Step{Open, "file"}, "", "file", false},
		{Step{Create, "file"}, "", "file", true},
		{Step{Modify, "missing"}, "", "file", true},
		{Step{Run, "./file"}, "", "file", true},
		{Step{"unknown", "file"}, "", "file", true},
	} {
		t.Chdir(t.TempDir())
		require.NoError(t, os.WriteFile("file", []byte("text"), 0o644))
		var output bytes.Buffer
		assert.Equal(t, c.isError, runStep(c.step, &output) != nil, c.step)
		names, _ := filepath.Glob("*")
		assert.Equal(t, []string{c.output, c.names}, []string{output.String(), strings.Join(names, " ")}, c.step)
	}
}
