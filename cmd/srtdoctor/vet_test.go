package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sampleReport = `{
	"m": {
		"srtcli": [
			{
				"posn": "/m/m.go:3:15",
				"message": "found {\n}"
			}
		]
	}
}
`

func TestVetOutputOfEachGoVersion(t *testing.T) {
	const broken = "# m/broken\nbroken.go:3:9: undefined: nothing"
	for version, output := range map[string]string{
		"1.25": "# m/clean\n{}\n" + broken + "\n# m\n# [m]\n" + sampleReport,
		"1.26": "{}\n" + sampleReport + "\n" + broken + "\n",
	} {
		findings, rest, err := readVetOutput(output)
		require.NoError(t, err, version)
		require.Len(t, findings, 1, version)
		assert.Equal(t, 15, findings[0].Position.Column)
		assert.Equal(t, broken, rest)
	}
}

func TestVetOutputInAnUnknownLayoutIsNotClean(t *testing.T) {
	_, _, err := readVetOutput(strings.ReplaceAll(sampleReport, "\n", ""))
	assert.ErrorContains(t, err, "layout")
}

func FuzzVetOutput(f *testing.F) {
	f.Add("# m\n" + sampleReport + "an error\n")
	f.Fuzz(func(t *testing.T, output string) {
		_, rest, err := readVetOutput(output)
		if err == nil {
			require.NotContains(t, rest, `"posn":`)
		}
	})
}
