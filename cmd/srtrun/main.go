// Srtrun runs one command in Anthropic's sandbox runtime, and ends with its status.
//
//	srtrun [flags] -- command [arguments]
//
// docs/srtrun.md is the manual.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/base/version"
	"github.com/srtkit/srtkit/internal/runconfig"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/srtexec"
)

// A status is how srtrun is to end.
type status struct {
	code   int
	signal syscall.Signal // if it is not 0, code is what a shell would show
}

func newSignalStatus(sig syscall.Signal) status { return status{128 + int(sig), sig} }

// The statuses of srtrun's own, as env and timeout have them.
var (
	timedOut  = status{code: 124}
	failure   = status{code: srtexec.FailureStatus}
	cannotRun = status{code: 126}
	notFound  = status{code: 127}
)

// A signalError is a signal that arrived while no command was running.
type signalError syscall.Signal

func (i signalError) Error() string { return syscall.Signal(i).String() }

// An invocation is one use of srtrun.
type invocation struct {
	runconfig.Options
	dir        string
	config     srtexec.Config
	supervisor *supervisor
	extraFiles []*os.File // the descriptors that the shell passed
	prompter   *prompter  // nil without -ask
	console    *console   // the asker's
	journalErr error      // why the journal store cannot be used

	startTime time.Time
	setup     time.Duration // up to the command's start
	runTime   time.Duration
}

func main() {
	v := &invocation{startTime: time.Now(), supervisor: newSupervisor()}
	var err error
	v.Options, err = runconfig.ParseFlags(os.Args[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(runconfig.Usage())
		return
	case err != nil:
		printMessage("%v; see srtrun -help", err)
		failure.exit()
	case v.Version:
		fmt.Println(version.FormatLine("srtrun"))
		return
	}
	s, err := v.run()
	var interrupted signalError
	if errors.As(err, &interrupted) {
		s = newSignalStatus(syscall.Signal(interrupted))
	} else if err != nil {
		printMessage("%v", err)
		if s.code == 0 {
			s = failure
		}
	}
	if v.Timing {
		v.printTiming(s)
	}
	s.exit()
}

// printMessage prints a message of srtrun's own, parts of which a repository or a command may have chosen.
func printMessage(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprint(os.Stderr, "srtrun: "+printable.EscapeLine(strings.TrimPrefix(line, "srtexec: "))+getLineEnding())
	}
}

func (v *invocation) run() (_ status, err error) {
	v.dir, err = paths.ResolveDir("")
	switch {
	case err != nil:
		return failure, err
	case v.List:
		return status{}, listStorage(v.dir)
	case v.Discard != "":
		return status{}, discardCheckout(v.dir, v.Discard)
	case v.Diff:
		return status{}, printLastDiff(v.dir)
	case v.Undo:
		return status{}, undoLastRun(v.dir)
	case v.Clean:
		return status{}, cleanStorage(v.dir)
	}
	if v.Trust {
		files, err := runconfig.Trust(v.dir)
		for _, file := range files {
			if err == nil {
				printMessage("trusted %s", file)
			}
		}
		if err != nil || v.Command == nil && !v.PrintSettings {
			return status{}, err
		}
	}
	chosen, config, err := v.Resolve(v.dir, os.Getenv)
	if err != nil {
		return failure, err
	}
	config.Dir = "" // the command keeps the shell's $PWD, links and all
	v.config = config
	v.Presets = config.Presets
	v.extraFiles, err = takeDescriptors(append([]string{chosen.Settings.Value, v.Log}, v.EnvFiles...))
	if err != nil {
		return failure, err
	}
	if v.PrintSettings {
		return status{}, v.printSettings(chosen, config)
	}
	if len(config.Presets) > 0 {
		defer labelCaches(v.dir)
		defer noteNewHome(v.dir, listProjectHomes(v.dir))
	}
	finish, err := v.configureMonitoring(&config, chosen.Policy)
	if err != nil {
		return failure, err
	}
	if v.Log != "" {
		log, err := openEventLog(v.Log, v.dir, &config)
		if err != nil {
			return failure, err
		}
		finishMonitoring := finish
		finish = func() error { return errors.Join(finishMonitoring(), log.close()) }
	}
	v.configureJournal(&config)
	run := v.runInPlace
	if v.IsOnBranch() {
		run = v.runOnBranch
	}
	s, err := run(config)
	if err != nil && v.setup == 0 { // the command did not start
		return s, err
	}
	return s, errors.Join(err, finish())
}

func (v *invocation) printSettings(chosen runconfig.Config, config srtexec.Config) error {
	plan, err := v.Plan(context.Background(), config)
	if err != nil {
		return err
	}
	return v.printPlan(chosen, plan)
}

func (v *invocation) runInPlace(config srtexec.Config) (status, error) {
	ctx, stop := v.supervisor.newSignalContext()
	defer stop()
	sandbox.SkipProbe.Store(true)
	box, err := srtexec.New(config)
	if err != nil {
		return failure, err
	}
	s, err := v.runIn(ctx, box.CommandContext, func() (*srtexec.Instance, error) { return box.Open(ctx, "") })
	return s, errors.Join(err, box.Close())
}

// runIn runs the command in a sandbox or on a branch, given that one's CommandContext and Open.
func (v *invocation) runIn(ctx context.Context, command func(context.Context, string, ...string) *exec.Cmd, open func() (*srtexec.Instance, error)) (status, error) {
	if v.Ports != nil {
		return v.runPublished(ctx, open)
	}
	return v.runCommand(ctx, command(v.supervisor.newStartContext(ctx), v.Command[0], v.Command[1:]...))
}

// runCommand returns an error only if the command did not start.
func (v *invocation) runCommand(ctx context.Context, cmd *exec.Cmd) (status, error) {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.ExtraFiles = v.extraFiles
	starting := time.Since(v.startTime)
	detach, err := v.console.attach(cmd)
	if err != nil {
		return failure, err
	}
	late, err := v.supervisor.run(cmd, v.Timeout, v.console)
	detach()
	if cmd.ProcessState == nil {
		if ctx.Err() != nil {
			return failure, context.Cause(ctx)
		}
		return getStartFailureStatus(err), err
	}
	report := srtexec.Inspect(cmd)
	if report.Started {
		v.setup, v.runTime = starting+report.Setup, report.Run
	}
	s := status{code: cmd.ProcessState.ExitCode()}
	if wait := cmd.ProcessState.Sys().(syscall.WaitStatus); wait.Signaled() {
		s = newSignalStatus(wait.Signal())
	}
	if late {
		printMessage("the command ran for longer than -timeout %v, and was ended", v.Timeout)
		s = timedOut
	}
	if len(report.Killed) > 0 && !late {
		printMessage("killed what the command left running: %q", report.Killed)
	}
	v.reportJournal(report.Journal)
	if !v.Explain {
		v.printDenials(report, s.code == 0)
	}
	return s, nil
}

func getStartFailureStatus(err error) status {
	switch {
	case !capture.IsProgramError(err):
		return failure
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return notFound
	}
	return cannotRun
}

func (v *invocation) printTiming(s status) {
	total := time.Since(v.startTime)
	if v.setup == 0 {
		v.setup = total
	}
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	_ = json.NewEncoder(os.Stderr).Encode(struct {
		Setup    float64 `json:"setup_ms"`
		Command  float64 `json:"command_ms"`
		Total    float64 `json:"total_ms"`
		ExitCode int     `json:"exit_code"`
	}{ms(v.setup), ms(v.runTime), ms(total), s.code})
}
