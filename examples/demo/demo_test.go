//go:build linux

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srttest"
)

func TestDemo(t *testing.T) {
	testenv.SkipIfShort(t)
	srttest.Require(t)
	demo, dir := testenv.BuildProgram(t, "github.com/srtkit/srtkit/examples/demo"), testenv.MakeTempDir(t)
	bwrap, err := exec.LookPath("bwrap")
	require.NoError(t, err)
	for _, c := range []struct {
		name, bwrap, last string
		code              int
	}{
		{"a sound host", "", "classification=live_anthropic_sandbox_runtime_smoke_passed cleanup=complete", 0},
		{"a blocked host", "echo 'bwrap: Creating new namespace failed' >&2; exit 3", `classification=environment_blocked reason=userns_disabled command="bwrap .*" exit_code=3`, 1},
		{"a host that does not contain", `for a; do shift; [ "$a" = --ro-bind ] && a=--dev-bind; set -- "$@" "$a"; done; exec ` + bwrap + ` "$@"`, "classification=validation_failed", 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, env := testenv.MakeHomeEnv(t)
			if bin := testenv.MakeTempDir(t); c.bwrap != "" {
				testenv.WriteScript(t, bin+"/bwrap", "#!/bin/sh\n"+c.bwrap+"\n")
				env = append(env, "PATH="+bin+":"+os.Getenv("PATH"))
			}
			cmd := exec.Command(demo)
			cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
			out, _ := cmd.CombinedOutput()
			lines := strings.Split(strings.TrimSpace(string(out)), "\n")
			assert.Regexp(t, "^"+c.last, lines[len(lines)-1], "%s", out)
			assert.Equal(t, c.code, cmd.ProcessState.ExitCode())
		})
	}
}
