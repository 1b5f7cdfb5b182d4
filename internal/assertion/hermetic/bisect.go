package hermetic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Neither a violation nor the test log identifies a test. So a run with a denial, or a
// read of a withheld variable, is bisected. That works for parallel tests too.

// An observation is the result of rerunning some of the tests.
type observation struct {
	tests     []string // the top-level ones that ran
	denials   []settings.Violation
	variables []string // the withheld variables that they read
}

// A finding is why one test fails the run.
type finding struct {
	test    string
	reasons []string
}

// A bisection attributes denials and variable reads to tests.
type bisection struct {
	rerun               func(without []string) (observation, error)
	listAssigned        func(test string) []string // the variables that a test sets itself
	allTests            []string
	setupDenials        []settings.Violation // what is denied when no test runs
	findings            []finding
	hasDenial           bool     // a finding is about a denial
	attributedVariables []string // the variables that a single test was seen to ask for
}

func (b *bisection) attributeFailures() error {
	whole, err := b.rerun(nil)
	if err != nil {
		return err
	}
	b.allTests = whole.tests
	if len(whole.denials) > 0 {
		none, err := b.runOnly(nil)
		if err != nil {
			return err
		}
		b.addFinding("TestMain", observation{denials: none.denials})
		b.setupDenials = none.denials
	}
	return b.bisectTests(whole.tests, whole)
}

func (b *bisection) bisectTests(tests []string, seen observation) error {
	// A count is compared first, since a denied name may be random.
	if len(seen.denials) <= len(b.setupDenials) {
		seen.denials = nil
	}
	seen.denials = subtractList(seen.denials, b.setupDenials)
	if len(tests) == 0 || len(seen.denials) == 0 && len(seen.variables) == 0 {
		return nil
	}
	if len(tests) == 1 {
		b.attributedVariables = append(b.attributedVariables, seen.variables...)
		seen.variables = subtractList(seen.variables, b.listAssigned(tests[0])) // t.Setenv reads the old value.
		b.addFinding(tests[0], seen)
		return nil
	}
	for half := range slices.Chunk(tests, (len(tests)+1)/2) {
		seen, err := b.runOnly(half)
		if err == nil {
			err = b.bisectTests(half, seen)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// runOnly reruns tests without any other. A panic or -failfast may have hidden some tests from the earlier runs.
func (b *bisection) runOnly(tests []string) (observation, error) {
	for {
		seen, err := b.rerun(subtractList(b.allTests, tests))
		unknown := subtractList(seen.tests, b.allTests)
		if err != nil || len(unknown) == 0 {
			return seen, err
		}
		b.allTests = slices.Concat(b.allTests, unknown)
	}
}

func subtractList[T comparable](list, others []T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return slices.Contains(others, item) })
}

func (b *bisection) addFinding(test string, seen observation) {
	var reasons []string
	for _, v := range seen.denials {
		b.hasDenial = true
		reasons = append(reasons, "the sandbox denied: "+v.String()+"; "+describeFix(v))
	}
	for _, name := range seen.variables {
		reasons = append(reasons, printable.EscapeLine("the sandbox kept out "+name+", which this code reads; let it in with srttest.WithAllowEnv, "+
			"deny it under Credentials.EnvVars in srttest.WithSettings, or unset it"))
	}
	if reasons != nil {
		b.findings = append(b.findings, finding{test, reasons})
	}
}

// reportFindings prints what fails the first run besides its own status, and reports whether there is any.
func (s *suite) reportFindings(first runResult) bool {
	variables := first.log.listReadVariables(s.withheld)
	tested := parsePackage(s.dir, true, variables)
	b := &bisection{rerun: s.rerunTests, listAssigned: tested.listAssignedVariables}
	if getFlagValue("test.list") == "" {
		b.addFinding("TestMain", observation{variables: <-s.earlyReads})
	}
	var err error
	timeout, _ := time.ParseDuration(getFlagValue("test.timeout"))
	timedOut := timeout > 0 && first.duration >= timeout
	if len(first.denials)+len(variables) > 0 && !timedOut && !s.interrupted.Load() {
		err = b.attributeFailures()
	}
	unattributed := observation{variables: subtractList(variables, b.attributedVariables)}
	if !b.hasDenial {
		unattributed.denials = first.denials
	}
	if len(unattributed.denials)+len(unattributed.variables) > 0 {
		b.addFinding(cmp.Or(getFlagValue("test.fuzz"), "TestMain"), unattributed)
		last := &b.findings[len(b.findings)-1]
		last.reasons = append(last.reasons, "no single test was seen to repeat this")
	}
	if err != nil {
		b.findings = append(b.findings, finding{"TestMain", []string{"cannot repeat the tests: " + err.Error()}})
	}
	fmt.Print(formatFindings(b.findings, getFlagValue("test.v")))
	return b.findings != nil
}

// formatFindings writes findings as go test writes failures, given its -test.v flag.
func formatFindings(findings []finding, verbose string) string {
	frame := ""
	if verbose == "test2json" {
		frame = "\x16" // It marks the lines that go test -json turns into events.
	}
	var text strings.Builder
	for _, f := range findings {
		reasons := "    srttest: " + strings.Join(f.reasons, "\n    srttest: ") + "\n"
		failed := frame + "--- FAIL: " + printable.EscapeLine(f.test) + " (0.00s)\n"
		if verbose == "false" {
			text.WriteString(failed + reasons)
		} else {
			text.WriteString(frame + "=== RUN   " + printable.EscapeLine(f.test) + "\n" + reasons + failed)
		}
	}
	if findings != nil {
		text.WriteString(frame + "FAIL\n")
	}
	return text.String()
}

var testStartLine = lazy.Regexp(`(?m)=== RUN   ([\pL\pN_]+)$|^(Benchmark[\pL\pN_]*)$`)

// rerunTests runs the tests again, once each, without output or profiles.
func (s *suite) rerunTests(without []string) (seen observation, err error) {
	flags := []string{"-test.v=true", "-test.count=1", "-test.benchtime=1x", "-test.fuzz=", "-test.artifacts=false", "-test.coverprofile="}
	for _, name := range profileFlags {
		flags = append(flags, "-"+name+"=")
	}
	if len(without) > 0 {
		// Unlike -test.run, this leaves the user's choice of subtests as it is.
		flags = append(flags, strings.TrimSuffix("-test.skip=^("+strings.Join(without, "|")+")$|"+getFlagValue("test.skip"), "|"))
	}
	out := &capture.Buffer{Limit: 256 << 20}
	r, err := s.runBinary(flags, nil, out, out)
	if err == nil && s.interrupted.Load() {
		err = errors.New("the run was interrupted")
	}
	seen = parseTestNames(out.String())
	seen.denials = r.denials
	seen.variables = r.log.listReadVariables(s.withheld)
	return seen, err
}

func parseTestNames(output string) (seen observation) {
	for _, m := range testStartLine().FindAllStringSubmatch(output, -1) {
		if name := m[1] + m[2]; !slices.Contains(seen.tests, name) {
			seen.tests = append(seen.tests, name)
		}
	}
	return seen
}
