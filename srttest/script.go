package srttest

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/srtkit/srtkit/internal/assertion/probe"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/srtexec"
)

// A Script is a *testscript.TestScript.
type Script interface {
	MkAbs(file string) string
	Getenv(key string) string
	Setenv(key, value string)
	Exec(command string, args ...string) error
	Fatalf(format string, args ...any)
}

// backgroundSpecifier is testscript's pattern for a last argument that starts a background command.
var backgroundSpecifier = lazy.Regexp(`^&([a-zA-Z_0-9]+&)?$`)

// loaderVariables would make the host process that stands for a command load code from the script's files.
var loaderVariables = []string{"LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH", "DYLD_INSERT_LIBRARIES", "DYLD_LIBRARY_PATH"}

// ScriptCommand returns a command for testscript's Params.Cmds. It is like
// exec, but runs its program in the box, with the script's $WORK writable.
//
// The program gets the script's directory, PATH, variables, stdin and deadline.
// It also gets the box's variables, and its home, unless the script sets them. A
// background command, ttyin without -stdin, or a variable for the dynamic loader
// fails the script.
// With "!", the program must fail by itself: a missing one, or a failure of the
// sandbox, fails the script.
func ScriptCommand[S Script](b *Box) func(script S, negated bool, args []string) {
	return func(script S, negated bool, args []string) {
		failure, err := b.runInScript(script, args)
		switch {
		case err != nil:
			script.Fatalf("srttest: %v", err)
		case failure == nil && negated:
			script.Fatalf("unexpected command success")
		case failure != nil && !negated:
			script.Fatalf("unexpected command failure: %v", failure)
		}
	}
}

// runInScript returns the program's own failure, or an error if it did not run to its end.
func (b *Box) runInScript(script Script, args []string) (failure *exec.ExitError, err error) {
	if b.box == nil {
		return nil, errors.New("ScriptCommand cannot work in the sandbox that Inside starts; use exec")
	}
	err = checkScriptSupport(script, args)
	if err != nil {
		return nil, err
	}
	program, err := findScriptProgram(script, args[0])
	if b.box.GetConfig().Intercepted.Programs[args[0]] != "" { // It is a stub, which the host may lack.
		program = args[0]
	} else if err != nil {
		return nil, err
	}
	done, err := b.box.LockShared()
	if err != nil {
		return nil, err
	}
	defer done()
	cmd := b.box.NewCommandWithWritableDir(b.ctx, script.Getenv("WORK"), append([]string{program}, args[1:]...))
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	script.Setenv(probe.DefaultsVar, probe.EncodeDefaults(cmd.Env))
	defer script.Setenv(probe.DefaultsVar, "")
	// Only the script can start a process with its variables, input and deadline.
	line := probe.ExecCommand(cmd.Args)
	err = script.Exec(line[0], line[1:]...)
	if !errors.As(err, &failure) {
		return nil, err
	}
	return failure, srtexec.Inspect(&exec.Cmd{Path: cmd.Path, ProcessState: failure.ProcessState}).Err
}

func checkScriptSupport(script Script, args []string) error {
	if len(args) == 0 {
		return errors.New("usage: program [args...]")
	}
	last := args[len(args)-1]
	if backgroundSpecifier().MatchString(last) {
		return fmt.Errorf("%q is not supported, since testscript's wait and kill know only exec's background commands; start it in a shell: sh -c 'server & client'", last)
	}
	for _, name := range loaderVariables {
		if script.Getenv(name) != "" {
			return fmt.Errorf("the script sets %s, which would also apply outside the sandbox; set it for the program alone: env %[1]s=... program", name)
		}
	}
	return nil
}

// findScriptProgram searches the script's PATH, as exec does.
func findScriptProgram(script Script, name string) (string, error) {
	if filepath.Base(name) != name {
		return script.MkAbs(name), nil
	}
	for _, dir := range filepath.SplitList(script.Getenv("PATH")) {
		path, err := exec.LookPath(script.MkAbs(filepath.Join(dir, name)))
		if err == nil {
			return path, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}
