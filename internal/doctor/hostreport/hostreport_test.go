package hostreport

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/srtexec/settings"
)

func TestDescribeUserNamespaces(t *testing.T) {
	sysctls := t.TempDir()
	require.NoError(t, os.Mkdir(sysctls+"/user", 0o700))
	require.NoError(t, os.WriteFile(sysctls+"/user/max_user_namespaces", []byte("7\n"), 0o600))
	for expected, report := range map[string]Report{
		"working": {Classification: Ready}, "refused": {Reason: settings.UsernsDisabled}, "not tried": {Reason: settings.SrtMissing},
	} {
		assert.Equal(t, expected+", user.max_user_namespaces=7", describeUserNamespaces(sysctls, report))
	}
}

func TestPrintEscapesControlCharacters(t *testing.T) {
	var output strings.Builder
	Report{Classification: "error", Items: []Item{{"srt", "a\x1b\nb"}}}.Print(&output)
	assert.Equal(t, "srt              a\\x1b\n                 b\nclassification=error\n", output.String())
}
