// Package hermetic_test runs lefthook as a plain child process, with the whole package in one sandbox.
package hermetic_test

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/srttest"
)

func TestMain(m *testing.M) {
	if !srttest.IsSandboxed() {
		dir, _ := os.MkdirTemp("", "lefthook")
		defer os.RemoveAll(dir)
		build := icmd.RunCommand("go", "build", "-o", dir+"/lefthook", "github.com/evilmartians/lefthook/v2")
		if build.Error != nil {
			panic(build)
		}
		os.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	}
	linter := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "no findings") })
	srttest.WrapMain(m, srttest.WithHost("lint.example.test", linter)).Run()
}

// The run fails if lefthook connects to another host, or writes outside its temporary directory.
func TestJobIsHermetic(t *testing.T) {
	const script = `git init -q && echo 'lint: {jobs: [run: curl -fsS https://lint.example.test]}' >lefthook.yml && lefthook install && lefthook run lint`
	icmd.RunCmd(icmd.Command("sh", "-c", script), icmd.Dir(t.TempDir())).Assert(t, icmd.Expected{Out: "no findings"})
}
