package mounter

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStepsRoundTrip(t *testing.T) {
	steps := []Step{{MountTmpfs, "/a b", ""}, {CreateSymlink, "/a b/\n", "../\xff"}, {MaskFile, "/c", ""}}
	assert.Equal(t, steps, decodeSteps(Encode(steps)))
}

func TestCheckNamespaces(t *testing.T) {
	own, err := os.Readlink("/proc/self/ns/net")
	require.NoError(t, err)
	different := slices.Repeat([]Step{{CheckNamespace, "/proc/self/ns/net", "net:[0]"}}, len(Namespaces))
	mask := Step{Action: MaskDir, Path: "/a"}
	rest, err := checkNamespaces(append(different, mask))
	require.NoError(t, err)
	assert.Equal(t, []Step{mask}, rest)

	for expected, last := range map[string]Step{"do not name": mask, own: {CheckNamespace, "/proc/self/ns/net", own}} {
		_, err := checkNamespaces(slices.Concat(different[1:], []Step{last}))
		assert.ErrorContains(t, err, expected)
	}
}
