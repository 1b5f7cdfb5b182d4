// Package lefthook_test tests lefthook, a manager of git hooks that knows nothing of sandboxes.
// The program is this module's tool dependency.
package lefthook_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/srttest"
)

var binDir string

func TestMain(m *testing.M) {
	binDir, _ = os.MkdirTemp("", "lefthook")
	defer os.RemoveAll(binDir)
	// With -cover, a program of your own module would add to the test's coverage.
	build := icmd.RunCommand("go", "build", "-o", binDir+"/lefthook", "github.com/evilmartians/lefthook/v2")
	if build.Error != nil {
		panic(build)
	}
	m.Run()
}

// newProject returns a box whose work directory is a repository with one staged file and the given pre-commit job.
func newProject(t *testing.T, job string) *srttest.Box {
	t.Parallel()
	box := srttest.New(t, srttest.WithoutDefaultRules())
	box.Setenv(t, "PATH", binDir+":/usr/bin:/bin")
	box.File(t, "~/.gitconfig", "[user]\nname = A\nemail = a@example.test\n")
	box.File(t, "lefthook.yml", "pre-commit:\n  jobs:\n    - "+job+"\n")
	box.File(t, "main.go", "package  main\n")
	box.Run(t, "sh -c 'git init -q --template= && git add main.go'").Assert(t, icmd.Success)
	return box
}

func TestJobChangesOnlyStagedFiles(t *testing.T) {
	box := newProject(t, "run: sed -i 's/  */ /' {staged_files}")
	box.File(t, "unstaged.go", "package  main\n")
	box.AssertChanges(t, "format.golden", "lefthook", "run", "pre-commit", "--no-auto-install")
}

func TestInstallTouchesNothingElse(t *testing.T) {
	box := newProject(t, "run: exit 0")
	box.AssertNoViolations(t, "lefthook", "install")
	box.AssertNoAccess(t, box.Canary(t, "~/.ssh/id_ed25519"), "lefthook", "install", "--force")
	box.AssertNoAccess(t, box.StubCommand(t, "ssh", nil), "lefthook", "install", "--force")
}

func TestFailingLinterStopsTheCommit(t *testing.T) {
	box := newProject(t, "run: linter {staged_files}")
	linter := box.StubCommand(t, "linter", func(c *srttest.Call) int {
		fmt.Fprintln(c.Stderr, "main.go: two spaces")
		return 1
	})
	box.Run(t, "lefthook install").Assert(t, icmd.Success)
	box.Run(t, "git commit -m first").Assert(t, icmd.Expected{ExitCode: 1, Err: "two spaces"})
	assert.DeepEqual(t, linter.Calls()[0].Args, []string{"main.go"})
}

func TestGitFailureIsReported(t *testing.T) {
	box := newProject(t, "run: echo {staged_files}")
	box.StubCommand(t, "git", func(c *srttest.Call) int {
		if c.Args[0] == "diff" {
			return 128
		}
		return c.RunOriginal()
	})
	box.WithExitCode(1).AssertNoViolations(t, "lefthook", "run", "pre-commit")
}

func TestFullDiskFailsInstall(t *testing.T) {
	box := newProject(t, "run: exit 0")
	end := box.FailWrites(t, ".git/hooks/*", syscall.ENOSPC, srttest.AfterBytes(512))
	box.Run(t, "lefthook install").Assert(t, icmd.Expected{ExitCode: 1, Err: "no space left"})
	end()
	box.Run(t, "lefthook install --force").Assert(t, icmd.Success)
}

func TestJobGetsStdinButNoSecret(t *testing.T) {
	box := newProject(t, `{run: 'cat "$(curl -sd @- $API)"', use_stdin: true}`)
	key := box.SecretFile(t, "key")
	var requestCount atomic.Int32
	api := box.AllowedServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requestCount.Add(1) == 1 {
			_, _ = io.WriteString(w, key.Path)
		}
	}))
	box.Setenv(t, "API", api.URL)
	box.BeforeRun(t, func() { requestCount.Store(0) })
	box.WithStdin("input").AssertDenied(t, key, "lefthook", "run", "pre-commit")
	assert.Equal(t, len(api.Requests()), 1)
	assert.Equal(t, string(api.Requests()[0].Body), "input")
}
