package srttest

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/shlex"
	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/srtexec"
)

// Run runs a command line in the box. The line is split as a shell would split
// it, but no shell runs it, so unquoted operators, variables and comments fail
// the test. So does a failure of the sandbox, which no result should be taken for.
//
// [icmd.WithEnv] adds to the box's environment.
func (b *Box) Run(t testing.TB, line string, ops ...icmd.CmdOp) *icmd.Result {
	t.Helper()
	words, err := splitCommandLine(line)
	requireNoError(t, err)
	// icmd builds its own Cmd, and only icmd can make a Result's buffers. So it
	// is given one that cannot start, and that is then replaced.
	spec := icmd.Cmd{Command: []string{""}}
	for _, op := range ops {
		op(&spec)
	}
	result, cmd := icmd.StartCmd(spec), b.Command(words[0], words[1:]...)
	if spec.Stdin != nil {
		cmd.Stdin = spec.Stdin
	}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = result.Cmd.Stdout, result.Cmd.Stderr, spec.ExtraFiles
	cmd.Args[0], cmd.Env = words[0], append(cmd.Environ(), spec.Env...)
	if spec.Dir != "" {
		cmd.Dir = spec.Dir
	}
	if b.box != nil {
		done, err := b.box.LockShared()
		requireNoError(t, err)
		defer done()
	}
	result.Cmd = cmd
	result.Error = cmd.Start()
	if result.Error == nil {
		result.ExitCode = 0
		icmd.WaitOnCmd(spec.Timeout, result)
		if result.Timeout {
			if cmd.Cancel != nil {
				_ = cmd.Cancel() // icmd has killed it; this waits for the sandbox to go.
			}
			return result
		}
	}
	if err := b.getSandboxError(cmd, result.Error); err != nil {
		t.Fatalf("srttest: %v%s", err, result)
	}
	return result
}

// getSandboxError returns why a command has no status of its own, unless it is
// only that its program could not be run.
func (b *Box) getSandboxError(cmd *exec.Cmd, runErr error) error {
	switch {
	case b.box == nil || runErr == nil || capture.IsProgramError(runErr):
		return nil
	case b.ctx.Err() != nil:
		return errors.New("the command was still running at the test's deadline")
	}
	return srtexec.Inspect(cmd).Err
}

// splitCommandLine is shlex.Split, but refuses what a shell would act on and shlex would
// pass as text: `echo x > f` would write nothing, and look like a denial.
func splitCommandLine(line string) ([]string, error) {
	if !utf8.ValidString(line) {
		return nil, errors.New("the command line is not UTF-8; use Box.Command")
	}
	var quote byte
	text, startsWord := strings.TrimSpace(line), true
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '\\' && quote != '\'':
			i++
		case c == quote && quote != 0:
			quote = 0
		case quote != 0:
		case c == '\'' || c == '"':
			quote = c
		case strings.IndexByte("|&;<>()$`*\n", c) >= 0 || startsWord && (c == '#' || c == '~'):
			return nil, fmt.Errorf("no shell runs this line, so %q would not do what it says; quote it, or write: sh -c '%s'",
				c, strings.ReplaceAll(text, "'", `'\''`))
		}
		startsWord = quote == 0 && (c == ' ' || c == '\t' || c == '\r')
	}
	words, err := shlex.Split(line)
	if err == nil && len(words) == 0 {
		err = errors.New("the line has no words")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot split the command line %q: %w", line, err)
	}
	return words, nil
}
