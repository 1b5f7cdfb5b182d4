//go:build linux

package srttest

import (
	"fmt"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

// A scriptRecorder is a testscript.T that keeps a script's log, and whether it failed.
type scriptRecorder struct {
	*recorder
	log *string
}

func (r scriptRecorder) Parallel()                             {}
func (r scriptRecorder) Verbose() bool                         { return false }
func (r scriptRecorder) Log(args ...any)                       { *r.log += fmt.Sprint(args...) }
func (r scriptRecorder) FailNow()                              { r.Fatalf("the script failed") }
func (r scriptRecorder) Run(_ string, test func(testscript.T)) { test(r) }

// runScript returns the log of a script that fails, or "".
func runScript(t *testing.T, box *Box, script string) (log string) {
	file := testenv.WriteFile(t, t.TempDir()+"/a.txtar", script)
	failures := recordTest(t, func(r *recorder) {
		testscript.RunT(scriptRecorder{r, &log}, testscript.Params{
			Files: []string{file}, Cmds: map[string]func(*testscript.TestScript, bool, []string){"srt": ScriptCommand[*testscript.TestScript](box)},
		})
	}).failures
	if failures == "" {
		return ""
	}
	return log
}

func TestScriptCommandDoesWhatExecDoes(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t)
	for _, command := range []string{"exec", "srt"} {
		assert.Empty(t, runScript(t, box, fmt.Sprintf(`%[1]s cp in out
cmp in out
env NAME=value
%[1]s sh -c 'echo "$NAME $TMPDIR"; echo error >&2'
stdout ^value\s$WORK/.tmp$
stderr error
stdin in
%[1]s cat
cmp stdout in
%[1]s cat
! stdout .
! %[1]s sh -c 'echo partial; exit 3'
stdout partial
ttyin -stdin in
%[1]s sh -c 'test -t 0 && read line && echo "got $line"'
stdout 'got text'
ttyin -stdin in
%[1]s sh -c 'read line </dev/tty && echo "got $line" >/dev/tty'
ttyout 'got text'
chmod 755 bin/git
env PATH=$WORK/bin:$PATH HOME=$WORK
cd bin
%[1]s git
stdout ^own\s$WORK/bin\s$WORK$
%[1]s ./git
stdout own
-- in --
text
-- bin/git --
#!/bin/sh
echo "own $PWD $HOME"
`, command)), command)
	}
}

func TestScriptCommandRunsInTheBox(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t)
	key, token := box.SecretFile(t, "key"), box.CanaryEnv(t, "TOKEN")
	box.SecretEnv(t, "DENIED")
	assert.Empty(t, runScript(t, box, "! srt cat "+key.Path+"\nstderr 'Permission denied'\nexec cat "+key.Path+
		"\nenv DENIED=value\nsrt env\nstdout ^TOKEN="+token.Value+"\nstdout ^HOME="+box.Home+"\n! stdout DENIED|DEFAULTS\nexec env\n! stdout TOKEN\n"))
	for script, expected := range map[string]string{
		"srt sleep 9 &":                        `"&" is not supported`,
		"srt sleep 9 &name&":                   `"&name&" is not supported`,
		"env LD_PRELOAD=a.so\nsrt true":        "the script sets LD_PRELOAD",
		"ttyin a\n! srt false\n-- a --\ntext":  "ttyin without -stdin is not supported",
		"! srt no-such-program":                "not found",
		"! srt ./missing":                      "no such file",
		"! srt sh -c 'kill -9 $PPID; sleep 9'": "the sandbox died",
		"! srt true":                           "unexpected command success",
		"srt false":                            "unexpected command failure",
		"srt":                                  "usage",
	} {
		assert.Contains(t, runScript(t, box, script+"\n"), expected)
	}
}
