package golint_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/analysis/analysistest"

	"github.com/srtkit/srtkit/internal/doctor/golint"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

// The test packages are part of this module, so they use the real srtexec.
func TestAnalyzers(t *testing.T) {
	testenv.SkipIfShort(t)
	root, err := filepath.Abs("../../..")
	require.NoError(t, err)
	require.NoError(t, golint.Literal.Flags.Set("os", "linux"))
	for _, analyzer := range golint.Analyzers {
		t.Run(analyzer.Name, func(t *testing.T) {
			analysistest.Run(t, root, analyzer, "./internal/doctor/golint/testdata/"+analyzer.Name+"/...")
		})
	}
}
