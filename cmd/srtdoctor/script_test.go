//go:build linux || darwin

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srttest"
)

// binDir holds the built srtdoctor and srtrun. The test binary would do, but under -race
// it would be a very slow vet tool.
var binDir string

func TestMain(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "srtdoctor-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var build = sync.OnceValue(func() error {
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binDir, ".", "../srtrun").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

func buildDoctor(t testing.TB) string {
	t.Helper()
	testenv.SkipIfShort(t)
	require.NoError(t, build())
	return filepath.Join(binDir, "srtdoctor")
}

// getGoEnv lets the go command, under another HOME, use the caches that it has.
func getGoEnv(t testing.TB) []string {
	t.Helper()
	// With nowhere to keep them, go writes no counters while a home is being removed.
	env := []string{"XDG_CONFIG_HOME=" + os.DevNull, "GOPROXY=off", "GOWORK=off", "GOTOOLCHAIN=local", "GOFLAGS=-mod=mod"}
	for _, name := range []string{"GOCACHE", "GOMODCACHE"} {
		value, err := exec.Command("go", "env", name).Output()
		require.NoError(t, err)
		env = append(env, name+"="+strings.TrimSpace(string(value)))
	}
	return env
}

// makeModule makes dir a module that depends on this checkout.
func makeModule(t testing.TB, dir string) {
	t.Helper()
	const module = "github.com/srtkit/srtkit"
	root := getAbsolutePath("../..")
	mod := strings.Replace(testenv.ReadFile(t, root+"/go.mod"), module, "example.com/app", 1)
	testenv.WriteFile(t, dir+"/go.mod", fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", mod, module, root))
	testenv.WriteFile(t, dir+"/go.sum", testenv.ReadFile(t, root+"/go.sum"))
}

// TestScripts runs what needs no srt, and has none.
func TestScripts(t *testing.T) { runScripts(t, "testdata/script", "no-such-srt") }

func TestScriptsWithSrt(t *testing.T) {
	srttest.Require(t)
	runScripts(t, "testdata/withsrt", testenv.GetCLIPath(t))
}

func runScripts(t *testing.T, dir, cli string) {
	buildDoctor(t)
	goVars := getGoEnv(t)
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, goVars...)
			env.Vars = append(env.Vars, "HOME="+t.TempDir(), "TMPDIR=/tmp", host.CLIVar+"="+cli,
				"PATH="+binDir+":"+env.Getenv("PATH"), "DOCTOR="+binDir+"/srtdoctor")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// status N command... runs a command that must exit with N.
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				got, err := 0, ts.Exec(args[1], args[2:]...)
				if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
					got, err = exit.ExitCode(), nil
				}
				ts.Check(err)
				if strconv.Itoa(got) != args[0] {
					ts.Fatalf("exit status %d, want %s", got, args[0])
				}
			},
			// bytes file text writes text, with its Go escapes.
			"bytes": func(ts *testscript.TestScript, _ bool, args []string) {
				text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], `"`, `\"`) + `"`)
				ts.Check(err)
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o644))
			},
			// expand file replaces the variables in a file.
			"expand": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o644))
			},
			// mode file mode checks the type and permissions of a file.
			"mode": func(ts *testscript.TestScript, _ bool, args []string) {
				info, err := os.Lstat(ts.MkAbs(args[0]))
				ts.Check(err)
				if !strings.HasPrefix((info.Mode() & (fs.ModeType | fs.ModePerm)).String(), args[1]) {
					ts.Fatalf("mode %s, want %s", info.Mode(), args[1])
				}
			},
			"module": func(ts *testscript.TestScript, _ bool, args []string) { makeModule(t, ts.MkAbs(args[0])) },
		},
	})
}
