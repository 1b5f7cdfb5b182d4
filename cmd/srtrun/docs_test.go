//go:build linux || darwin

package main

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gotest.tools/v3/fs"

	"github.com/srtkit/srtkit/internal/runconfig"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

var codeBlock = regexp.MustCompile("(?ms)^```(\\w*) ?([^\n]*)\n(.*?)^```$")

// newSampleProject has a test in each language. Its Go code needs a module from the host's cache.
func newSampleProject(t *testing.T) *user {
	modules, err := exec.Command("go", "env", "GOMODCACHE").Output()
	require.NoError(t, err)
	shlex := regexp.MustCompile(`github.com/google/shlex \S+`).FindString(testenv.ReadFile(t, "../../go.mod"))
	return newUser(t, fs.WithFiles(map[string]string{
		".gitignore": "node_modules\n",
		"go.mod":     "module sample\n\ngo 1.24\n\nrequire " + shlex + "\n",
		"go.sum":     testenv.ReadFile(t, "../../go.sum"),
		"main.go":    `package main; import "github.com/google/shlex"; func main() { shlex.Split("a b") }`,
		"main_test.go": `package main; import ("os"; "testing")
			func TestMayNotWrite(t *testing.T) { if t.TempDir(); os.WriteFile("x", nil, 0o644) == nil { t.Fail() } }`,
		"package.json":   `{"name": "sample", "scripts": {"test": "node --test"}}`,
		"sample.test.js": `require("node:test")("temp", () => { require("fs").mkdtempSync(require("os").tmpdir() + "/x") })`,
		"test_sample.py": "import sys, unittest\nclass T(unittest.TestCase):\n  def test_venv(self): self.assertNotEqual(sys.prefix, sys.base_prefix)\n",
	})).withEnv("GOMODCACHE=" + strings.TrimSpace(string(modules)))
}

// testsRan is what each toolchain prints once it has really run the sample's test.
var testsRan = map[string]string{"go test": `ok\s+sample`, "-- npm test": `pass 1`, "-m unittest": `Ran 1 test`, "cat results.txt": `pass 1`}

// TestDocs gives each section a new project. A block whose fence names a file
// is saved under that name, and any other is run.
func TestDocs(t *testing.T) {
	for _, page := range []string{"srtrun.md", "recipes.md", "undo.md"} {
		text := testenv.ReadFile(t, "../../docs/"+page)
		require.Equal(t, strings.Count(text, "```"), 2*len(codeBlock.FindAllString(text, -1)))
		for section := range strings.SplitSeq(text, "\n## ") {
			title, _, _ := strings.Cut(section, "\n")
			if blocks := codeBlock.FindAllStringSubmatch(section, -1); blocks != nil {
				t.Run(page+"/"+title, func(t *testing.T) {
					u := newSampleProject(t)
					if strings.Contains(section, "node_modules") {
						require.NoError(t, os.Symlink(getNodeModules(t), u.Join("node_modules")))
					}
					for _, block := range blocks {
						runBlock(t, u, block[1], block[2], block[3])
					}
				})
			}
		}
	}
}

func runBlock(t *testing.T, u *user, language, file, code string) {
	var cmd *exec.Cmd
	switch {
	case file != "":
		u.writeFile(file, code)
		if file == ".mcp.json" {
			driveServer(t, u, u.newServerCommand(), time.Minute, true)
		}
		return
	case language == "sh":
		cmd = u.newCommand("bash", "-e", "-o", "pipefail", "-c", code)
	case language == "go":
		cmd = u.newCommand(testenv.BuildProgram(t, testenv.WriteFile(t, testenv.MakeTempDir(t)+"/main.go", code)))
	default:
		t.Fatalf("no way to run a block of %q", language)
	}
	r := u.runCommand(cmd)
	require.Zero(t, r.code, "%s\n%s%s", code, r.stdout, r.stderr)
	for job, proof := range testsRan {
		if strings.Contains(code, job) {
			assert.Regexp(t, proof, r.stdout+r.stderr)
		}
	}
}

func TestEveryFlagIsDocumented(t *testing.T) {
	page := testenv.ReadFile(t, "../../docs/srtrun.md")
	new(runconfig.Options).FlagSet().VisitAll(func(f *flag.Flag) {
		assert.True(t, regexp.MustCompile("`-"+f.Name+"[ `]").MatchString(page), f.Name)
	})
}
