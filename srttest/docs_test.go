//go:build linux

package srttest

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
)

// The samples that are fenced with tildes need more than the docs' own test
// gives: no network at all, or the tools that .ci/test-tools installs.
var samplePattern = regexp.MustCompile(`(?ms)^~~~(\w+)\n(.*?)^~~~$`)

func runSample(t *testing.T, dir, code string, flags ...string) (string, error) {
	source := testenv.WriteFile(t, dir+"/sample_test.go", code)
	out, err := exec.Command("go", "test", "-vet=off", "-c", "-o", source+".exe", source).CombinedOutput()
	require.NoError(t, err, "%s", out)
	tools, err := filepath.Abs(cmp.Or(os.Getenv("SRTKIT_TEST_TOOLS"), "../bin/tools") + "/node_modules/.bin")
	require.NoError(t, err)
	_, env := testenv.MakeHomeEnv(t)
	cmd := newOfflineCommand(append([]string{source + ".exe", "-test.v"}, flags...)...)
	cmd.Dir = dir
	cmd.Env = append(append(os.Environ(), env...), "SRTKIT_REQUIRE=1", "PATH="+os.Getenv("PATH")+":"+tools)
	out, err = cmd.CombinedOutput()
	return string(out), err
}

func TestTheDocsSamples(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	t.Parallel()
	Require(t)
	blocks := samplePattern.FindAllStringSubmatch(testenv.ReadFile(t, "../docs/testing.md"), -1)
	require.NotEmpty(t, blocks)
	for i, block := range blocks {
		code, dir := block[2], testenv.MakeTempDir(t)
		if block[1] == "text" { // It is the golden file of the sample before it.
			continue
		}
		if golden := regexp.MustCompile(`\w+\.golden`).FindString(code); golden != "" {
			out, err := runSample(t, dir, code, "-update")
			require.NoError(t, err, out)
			assert.Equal(t, blocks[i+1][2], testenv.ReadFile(t, dir+"/testdata/"+golden))
		}
		out, err := runSample(t, dir, code)
		require.NoError(t, err, out)
		assert.Contains(t, out, "--- PASS")
		if strings.Contains(code, "mcp.") {
			out, err = runSample(t, dir, strings.NewReplacer("key.Path", `key.Path + "x"`, "write_file", "wirte_file").Replace(code))
			assert.Error(t, err)
			assert.Equal(t, 2, strings.Count(out, "look for a typo"), out)
		}
	}
}
