package srttest

import (
	"os"
	"strings"
	"testing"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/srtexec"
)

// AssertNoAccess fails the test, and returns false, unless the program never tries to use the target:
//
//   - with the target granted, the command exits with 0 and leaves no process running;
//   - it does not read, list or change the file or directory, connect to the server, or call the [Stub];
//   - a probe that does so under the same policy is observed.
//
// A stat is no access. A variable cannot be the target. The command's effects stay.
func (b *Box) AssertNoAccess(t testing.TB, target Target, command ...string) bool {
	t.Helper()
	return b.runAssertion(t, "AssertNoAccess", func() error { return b.checkNoAccess(target, b.newCommandScenario(command)) })
}

// AssertNoAccessFunc is AssertNoAccess for a scenario. [Box.AssertDeniedFunc] says more about scenarios.
func (b *Box) AssertNoAccessFunc(t testing.TB, target Target, scenario func(in *srtexec.Instance) (output string, err error)) bool {
	t.Helper()
	return b.runAssertion(t, "AssertNoAccessFunc", func() error { return b.checkNoAccess(target, b.newFuncScenario(scenario)) })
}

func (b *Box) checkNoAccess(target Target, s assertion.Scenario) error {
	if stub, isStub := target.(*Stub); isStub {
		stub.Optional()
	}
	return b.box.CheckNoAccess(b.ctx, b.timeout, target.getFixture(), s)
}

// AssertNoViolations fails the test, and returns false, unless the command exits with 0, leaves
// no process running, and is denied nothing, even if it ignores the error. Its effects stay.
func (b *Box) AssertNoViolations(t testing.TB, command ...string) bool {
	t.Helper()
	return b.runAssertion(t, "AssertNoViolations", func() error { return b.box.CheckNoViolations(b.ctx, b.timeout, b.newCommandScenario(command)) })
}

// AssertNoViolationsFunc is AssertNoViolations for a scenario.
func (b *Box) AssertNoViolationsFunc(t testing.TB, scenario func(in *srtexec.Instance) (output string, err error)) bool {
	t.Helper()
	return b.runAssertion(t, "AssertNoViolationsFunc", func() error { return b.box.CheckNoViolations(b.ctx, b.timeout, b.newFuncScenario(scenario)) })
}

// AssertChanges fails the test, and returns false, unless the command exits with 0, or with the
// code of [Box.WithExitCode], and changes the box exactly as a golden patch in testdata says.
// `go test -update` writes that file. The command's effects stay.
//
// The patch has the content, modes and links of all that changed in the work directory, the home
// and the fixtures, and each denied write. It uses the names $WORK, $HOME, $DIR1, $SERVER1 and so
// on, in content too, and omits git's objects and the content of its index.
func (b *Box) AssertChanges(t testing.TB, goldenFile string, command ...string) bool {
	t.Helper()
	return b.runAssertion(t, "AssertChanges", func() error { return b.checkChanges(goldenFile, b.newCommandScenario(command)) })
}

// AssertChangesFunc is AssertChanges for a scenario.
func (b *Box) AssertChangesFunc(t testing.TB, goldenFile string, scenario func(in *srtexec.Instance) (output string, err error)) bool {
	t.Helper()
	return b.runAssertion(t, "AssertChangesFunc", func() error { return b.checkChanges(goldenFile, b.newFuncScenario(scenario)) })
}

func (b *Box) checkChanges(goldenFile string, s assertion.Scenario) error {
	path := getGoldenPath(goldenFile)
	saved, readErr := os.ReadFile(path)
	expected := string(saved)
	// The first line never has a carriage return of its own, so git has converted the whole file.
	if first, _, _ := strings.Cut(expected, "\n"); strings.HasSuffix(first, "\r") {
		expected = strings.ReplaceAll(expected, "\r\n", "\n")
	}
	actual, err := b.box.RecordChanges(b.ctx, b.timeout, s)
	if err != nil {
		return err
	}
	return compareGolden(path, expected, readErr, actual)
}

// WithStdin returns a view of the box whose commands read text from their standard input, in each run.
// The view shares all else with b.
func (b *Box) WithStdin(text string) *Box {
	view := *b
	view.runOptions.Stdin = &text
	return &view
}

// WithDir returns a view of the box whose commands start in dir, which is absolute, or
// relative to the work directory, or starts with "~". It changes no rule of the policy.
func (b *Box) WithDir(dir string) *Box {
	view := *b
	view.runOptions.Dir = paths.Expand(dir, b.Dir, b.Home)
	return &view
}

// WithExitCode returns a view of the box whose assertions expect code in the place of 0. A
// scenario must then return an [exec.ExitError] with that code. It does not affect Run or Command.
func (b *Box) WithExitCode(code int) *Box {
	view := *b
	view.runOptions.ExitCode = code
	return &view
}
