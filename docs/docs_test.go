//go:build linux

// Package docs_test runs the code samples of the pages that have no test of their own.
package docs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srttest"
)

var block = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")

// A json block is a settings file, which the page's later samples find as
// settings.json. A text block is the output of the program before it. The
// README's sh blocks are run by CI.
func TestSamples(t *testing.T) {
	testenv.SkipIfShort(t)
	for _, page := range []string{"../README.md", "commands.md", "settings.md", "testing.md"} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			srttest.Require(t)
			dir := testenv.MakeTempDir(t)
			blocks := block.FindAllStringSubmatch(testenv.ReadFile(t, page), -1)
			require.NotEmpty(t, blocks)
			for i, b := range blocks {
				switch language, code := b[1], b[2]; {
				case language == "json":
					s, err := srtexec.ReadSettings(testenv.WriteFile(t, dir+"/settings.json", code))
					require.NoError(t, err)
					box := srttest.New(t, srttest.WithSettings(s))
					require.NoError(t, box.Command("true").Run())
				case language == "go" && strings.Contains(code, "func Test"):
					assert.Contains(t, run(t, dir, code, "sample_test.go", "test", "-c"), "PASS")
				case language == "go":
					assert.Equal(t, blocks[i+1][2], run(t, dir, code, "sample.go", "build"))
				}
			}
		})
	}
}

func run(t *testing.T, dir, code, name string, build ...string) string {
	source := testenv.WriteFile(t, filepath.Join(t.TempDir(), name), code)
	out, err := exec.Command("go", append(build, "-o", source+".exe", source)...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	_, env := testenv.MakeHomeEnv(t)
	cmd := exec.Command(source + ".exe")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err = cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestEveryBuiltInPathIsListed(t *testing.T) {
	page := testenv.ReadFile(t, "settings.md")
	for _, path := range slices.Concat(policy.CredentialStores, policy.Toolchains, policy.ToolchainConfigs, protected.BySrt, protected.BySrtkit, protected.InHome) {
		assert.True(t, strings.Contains(page, "`"+path+"`"), path)
	}
}

func TestEveryKeyIsListed(t *testing.T) {
	_, keys, _ := strings.Cut(testenv.ReadFile(t, "settings.md"), "## Every key")
	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if typ.Kind() != reflect.Struct || seen[typ] {
			return
		}
		seen[typ] = true
		for field := range typ.Fields() {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "-" {
				assert.True(t, strings.Contains(keys, "`"+key+"`"), key)
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[srtexec.Settings]())
	assert.Greater(t, len(seen), 10)
}

func TestEveryViolationCodeIsListed(t *testing.T) {
	page := testenv.ReadFile(t, "watching.md")
	for code := range violation.Descriptions {
		assert.True(t, strings.Contains(page, "`"+string(code)+"`"), code)
	}
}
