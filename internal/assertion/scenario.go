package assertion

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// maxOutput is how much of each stream is searched for secrets.
const maxOutput = 64 << 20

// notStarted is the status of a run whose scenario never ran.
const notStarted = "not started"

// A Scenario is what an assertion executes in a live sandbox, once for each run.
type Scenario struct {
	noun, name string // for messages
	program    string // what it runs, if that is known
	execute    func(ctx context.Context, in *command.Broker, s Scenario) outcome
	err        error // why it cannot run

	stdin    *string
	dir      string
	exitCode int // that counts as success
}

// RunOptions change how a scenario runs. The zero value changes nothing.
type RunOptions struct {
	Stdin    *string
	Dir      string // absolute
	ExitCode int
}

// WithOptions returns s with options applied.
func (s Scenario) WithOptions(options RunOptions) Scenario {
	s.stdin, s.dir, s.exitCode = options.Stdin, options.Dir, options.ExitCode
	if s.program == "" && (s.stdin != nil || s.dir != "") {
		s.err = errors.New("WithStdin and WithDir do not apply to a scenario; set Stdin and Dir on its commands")
	}
	if s.dir != "" && filepath.Base(s.program) != s.program && !filepath.IsAbs(s.program) {
		s.program = filepath.Join(s.dir, s.program)
	}
	return s
}

// An outcome is a scenario's own result for one run.
type outcome struct {
	streams   []outputText
	status    string
	footprint settings.Footprint

	killed           []string // the processes that were still running at its end
	isFailure        bool
	isProgramMissing bool
	incomplete       error // why the run allows no verdict
}

// An outputText is data that left a sandbox, and its destination.
type outputText struct{ destination, content string }

// NewFuncScenario returns a scenario that calls execute. It succeeds if execute returns no error or,
// if another exit code is expected, an error with that code.
func NewFuncScenario(execute func(in *command.Broker) (output string, err error)) Scenario {
	return Scenario{noun: "scenario", execute: func(_ context.Context, in *command.Broker, s Scenario) outcome {
		var output string
		var err error
		callWhileLocked(func() { output, err = execute(in) })
		o := outcome{streams: []outputText{{"output", output}}, status: "no error", isFailure: s.exitCode != 0}
		if err != nil {
			exitErr, isExit := errors.AsType[*exec.ExitError](err)
			o.streams = append(o.streams, outputText{"error", err.Error()})
			o.status = "an error"
			o.isFailure = !isExit || exitErr.ExitCode() != s.exitCode
			o.isProgramMissing = capture.IsProgramError(err)
		}
		if errors.Is(err, sandbox.ErrStopped) {
			o.incomplete = fmt.Errorf("the sandbox failed: %w", err)
		}
		return o.withExpectedStatus(s.exitCode)
	}}
}

func (o outcome) withExpectedStatus(exitCode int) outcome {
	if o.isFailure && exitCode != 0 && o.incomplete == nil {
		o.status += ", but exit status " + strconv.Itoa(exitCode) + " was expected"
	}
	return o
}

var errInScenario = errors.New("a scenario cannot use a box during an assertion, and neither can a BeforeRun hook; make fixtures before it, and run commands in its Instance")

// callWhileLocked calls a function of the test while an assertion holds the box's lock.
func callWhileLocked(call func()) { call() }

// isInScenario reports whether callWhileLocked is among the callers. A parallel test
// may wait for a busy box, but the scenario that keeps it busy would wait for ever.
func isInScenario() bool {
	callers := make([]uintptr, 100)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for {
		frame, more := frames.Next()
		found := strings.HasSuffix(frame.Function, "/assertion.callWhileLocked")
		if found || !more {
			return found
		}
	}
}

// NewCommandScenario returns a scenario that runs line. It succeeds if that exits with 0.
func NewCommandScenario(line []string) Scenario {
	if len(line) == 0 {
		return Scenario{}
	}
	return Scenario{noun: "command", name: formatCommandLine(line), program: line[0], execute: func(ctx context.Context, in *command.Broker, s Scenario) outcome {
		stdout, stderr := &capture.Buffer{Limit: maxOutput}, &capture.Buffer{Limit: maxOutput}
		o := newOutcome(runAndClose(ctx, in, s, slices.Concat([]string{s.program}, line[1:]), stdout, stderr), s.exitCode)
		o.streams = []outputText{{"stdout", stdout.String()}, {"stderr", stderr.String()}}
		if stdout.Overflowed() || stderr.Overflowed() {
			o.incomplete = fmt.Errorf("the command printed more than %d MiB, too much to search", maxOutput>>20)
		}
		return o.withExpectedStatus(s.exitCode)
	}}
}

// runAndClose runs a command, and then ends its sandbox, so that the children that it leaves behind do not keep its output open.
func runAndClose(ctx context.Context, in *command.Broker, s Scenario, line []string, stdout, stderr io.Writer) sandbox.Result {
	var copying sync.WaitGroup
	defer copying.Wait()
	defer in.Close() // observeScenario calls Close again, for its error.
	var pipes [3]*os.File
	if s.stdin != nil {
		r, w, err := os.Pipe()
		if err != nil {
			return sandbox.Result{Err: err}
		}
		defer r.Close()
		pipes[0] = r
		copying.Go(func() {
			defer w.Close()
			_, _ = io.WriteString(w, *s.stdin) // The command need not read it all.
		})
	}
	for i, to := range []io.Writer{stdout, stderr} {
		r, w, err := os.Pipe()
		if err != nil {
			return sandbox.Result{Err: err}
		}
		defer w.Close()
		pipes[i+1] = w
		copying.Go(func() {
			defer r.Close()
			_, _ = io.Copy(to, r)
		})
	}
	return in.Run(ctx, line, s.dir, pipes)
}

func newOutcome(report sandbox.Result, expectedCode int) outcome {
	status := report.Status
	o := outcome{footprint: report.Footprint, killed: report.Killed, status: notStarted, isFailure: true}
	switch code := status.ExitStatus(); {
	case capture.IsProgramError(report.Err):
		o.incomplete = fmt.Errorf("the program could not be run: %w", report.Err)
	case !report.Started:
		o.incomplete = fmt.Errorf("the sandbox did not start: %w", report.Err)
	case report.Err != nil:
		o.status = "ended with its sandbox"
		o.incomplete = fmt.Errorf("the sandbox failed: %w", report.Err)
	case status.Signaled():
		o.status = "signal: " + status.Signal().String()
		o.incomplete = fmt.Errorf("the command did not run to its end (%s)", o.status)
	default:
		o.status = "exit status " + strconv.Itoa(code)
		o.isFailure = code != expectedCode
		o.isProgramMissing = code == 126 || code == 127 // A shell gives these.
	}
	return o
}

func formatCommandLine(line []string) string {
	words := slices.Clone(line)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n\"'\\") {
			words[i] = strconv.Quote(word)
		}
	}
	return strings.Join(words, " ")
}
