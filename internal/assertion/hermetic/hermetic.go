// Package hermetic runs this test binary again in a sandbox, with the flags that
// go test gave it, and fails the run for what the sandbox had to refuse.
package hermetic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Host is a host name that is served to the tests.
type Host struct {
	Name    string
	Handler http.Handler
}

// A suite is the tests of this binary, and what each run of them is given.
type suite struct {
	hosts         []Host
	options       assertion.Options
	presetOptions policy.PresetOptions
	env           []string
	dir           string   // the package's
	withheld      []string // the names of the variables that are set here and not there

	// earlyReads receives those of withheld that are read before the tests begin. The search is concurrent with the first run.
	earlyReads chan []string

	signals     chan os.Signal
	interrupted atomic.Bool
}

// A run is what one start of the test binary did.
type runResult struct {
	state    *os.ProcessState
	duration time.Duration
	denials  []settings.Violation
	log      testLog
}

// Run returns the status to exit with. The flags must have been parsed.
func Run(options assertion.Options, hosts []Host) (status int, err error) {
	s := &suite{options: options, hosts: hosts, signals: make(chan os.Signal, 1)}
	s.options.Linger = true
	s.dir, err = os.Getwd()
	if err != nil {
		return 0, err
	}
	signal.Notify(s.signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP)
	defer signal.Stop(s.signals)
	cleanup, err := s.preparePolicy()
	defer cleanup()
	if err != nil {
		return 0, err
	}
	first, err := s.runBinary(nil, os.Stdin, os.Stdout, os.Stderr)
	if err != nil {
		return 0, err
	}
	status = first.state.ExitCode()
	switch {
	case status < 0:
		return 0, fmt.Errorf("the tests did not run to their end (%s)", first.state)
	case status == 0 && len(first.log) == 0 && getFlagValue("test.list") == "":
		return 0, errors.New("the test binary exited in the sandbox before its tests had run; if the code before srttest.Main needs a variable, name it in srttest.WithAllowEnv")
	}
	if s.reportFindings(first) {
		return cmp.Or(status, 1), nil
	}
	return status, s.writeTestLog(first.log)
}

// runBinary starts the binary in a new box, with flags that win over the given ones.
func (s *suite) runBinary(flags []string, stdin io.Reader, stdout, stderr io.Writer) (r runResult, err error) {
	options := s.options
	options.AsCLI = false // Main evaluates no policy, so its tests keep srtexec's masks and network.
	box, err := assertion.NewBox(options)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, box.Close()) }()
	for _, host := range s.hosts {
		fixture, hostErr := box.NewHost(host.Name, host.Handler, true)
		if hostErr != nil {
			return r, hostErr
		}
		defer func() { err = errors.Join(err, fixture.Remove()) }()
	}
	config := box.GetConfig()
	config.Dir = paths.ResolveExisting(s.dir)
	config.Env = slices.Concat(s.env, config.Env)
	config.PresetOptions = s.presetOptions
	config.TmpSockets = true
	denials := newDenials(sync.OnceValue(listHostPorts), listCredentialFiles(config))
	config.OnViolation = denials.Add
	// The box is the tests' own, so not even srt's protected names hold in it.
	config.Unrestricted, config.FilesAsCLI = []string{box.Root}, s.options.AsCLI
	broker, err := command.New(config)
	if err != nil {
		return r, err
	}
	defer broker.Close()
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	log := filepath.Join(box.Dir, "testlog")
	cmd := broker.Command(context.Background(), self, appendFlags(slices.Concat(flags, []string{"-test.testlogfile=" + log})))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	if s.earlyReads == nil {
		s.withheld = listWithheld(os.Environ(), cmd.Env, config.Settings.Credentials)
		s.earlyReads = make(chan []string, 1)
		go func() { s.earlyReads <- findEarlyReads(s.dir, s.withheld) }()
	}
	err = s.runWithSignals(cmd)
	report := command.Inspect(cmd)
	if cmd.ProcessState == nil || report.Err != nil {
		return r, cmp.Or(report.Err, err)
	}
	r.state = cmd.ProcessState
	r.duration = report.Run
	r.denials = denials.List()
	r.log, err = readLog(box.Root, log)
	return r, err
}

// runWithSignals passes on Ctrl-C, which ends fuzzing, and the SIGQUIT of go test's time-out.
func (s *suite) runWithSignals(cmd *exec.Cmd) error {
	err := cmd.Start()
	if err != nil {
		return err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case sig := <-s.signals:
			s.interrupted.Store(true)
			_ = cmd.Process.Signal(sig) // It may have just ended.
		case err := <-ended:
			return err
		}
	}
}
