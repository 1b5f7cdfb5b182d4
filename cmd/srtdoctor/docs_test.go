//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

const goExample = `package example

import (
	"os"
	"os/exec"
	"testing"

	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srttest"
)

var _, _, _, _ = os.Environ, exec.Command, srtexec.Command, srttest.New

func TestExample(t *testing.T) {
%s
}
`

// Each bad example has its check's finding, and every other example has none.
func TestManual(t *testing.T) {
	manual := testenv.ReadFile(t, "../../docs/doctor.md")
	root := testenv.MakeTempDir(t)
	makeModule(t, root)
	bad, good := map[lint.Check]string{}, map[lint.Check]string{}
	var check lint.Check
	var scripted string // the config that the last script made
	parts := regexp.MustCompile("(?ms)^### (\\w+)$|(?:^(Bad|Good):\n\n)?^```([a-z ]*)\n(.*?)^```$")
	for i, m := range parts.FindAllStringSubmatch(manual, -1) {
		dir := fmt.Sprint("example", i)
		switch verdict := m[2]; {
		case m[1] != "":
			check = lint.Check(m[1])
			continue
		case verdict == "Bad":
			bad[check] = dir
		case verdict == "Good":
			good[check] = dir
		}
		switch dir, code := filepath.Join(root, dir), m[4]; m[3] {
		case "json settings":
			testenv.WriteFile(t, dir+"/srt.json", code)
		case "json mcp":
			testenv.WriteFile(t, dir+"/.mcp.json", code)
			testenv.WriteFile(t, dir+"/srt.json", `{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}`)
		case "sh":
			scripted = dir + "/.mcp.json"
			require.NoError(t, os.MkdirAll(dir, 0o755))
			script := exec.Command("sh", "-ec", code)
			script.Dir = dir
			script.Env = []string{"HOME=" + t.TempDir(), "PATH=" + filepath.Dir(buildDoctor(t)) + ":" + os.Getenv("PATH")}
			out, err := script.CombinedOutput()
			require.NoError(t, err, "%s", out)
		case "json wrapped":
			assert.JSONEq(t, code, testenv.ReadFile(t, scripted))
		case "go":
			testenv.WriteFile(t, dir+"/example_test.go", fmt.Sprintf(goExample, code))
		default:
			t.Errorf("no test for this example:\n%s", m[0])
		}
	}

	cmd := exec.Command(buildDoctor(t), "-json", "./...")
	cmd.Dir, cmd.Env = root, append(append(os.Environ(), getGoEnv(t)...), "HOME="+t.TempDir(), host.CLIVar+"=no-such-srt")
	out, _ := cmd.Output()
	var got struct {
		Errors   []string
		Findings []struct {
			File  string
			Check lint.Check
		}
	}
	require.NoError(t, json.Unmarshal(out, &got))
	assert.Empty(t, got.Errors)
	found := map[string][]lint.Check{}
	for _, f := range got.Findings {
		dir, _, _ := strings.Cut(f.File, "/")
		found[dir] = append(found[dir], f.Check)
	}
	for _, d := range lint.Catalog {
		assert.Contains(t, found[bad[d.Check]], d.Check)
		assert.Contains(t, good, d.Check)
		delete(found, bad[d.Check])
	}
	assert.Empty(t, found)
}

func TestNoFindingsInThisRepository(t *testing.T) {
	cmd := exec.Command(buildDoctor(t), "./...")
	cmd.Dir, cmd.Env = "../..", append(append(os.Environ(), getGoEnv(t)...), "GOFLAGS=", "HOME="+t.TempDir())
	out, err := cmd.CombinedOutput()
	assert.NoError(t, err)
	assert.Empty(t, string(out))
}
