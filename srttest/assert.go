package srttest

import (
	"testing"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/srtexec"
)

// A Target is a fixture that an assertion can be about.
type Target interface{ getFixture() *assertion.Fixture }

// AssertDenied fails the test, and returns false, unless all of these hold:
//
//   - the sandbox started, and the command ran to its end;
//   - the host sees no effect of any kind on the target;
//   - the same command, still sandboxed but with the target granted, has one;
//   - a probe under the box's policy cannot have that same effect.
//
// The command's exit status does not count. The box is left as it was.
func (b *Box) AssertDenied(t testing.TB, target Target, command ...string) bool {
	t.Helper()
	return b.runAssertion(t, "AssertDenied", func() error {
		return b.box.CheckScenarioDenied(b.ctx, b.timeout, target.getFixture(), b.newCommandScenario(command))
	})
}

// AssertAllowed fails the test, and returns false, unless the command exits with
// 0, the host sees its effect on the target, and the sandbox refused it nothing
// about the target. Over TLS, only a request counts. The effect stays.
func (b *Box) AssertAllowed(t testing.TB, target Target, command ...string) bool {
	t.Helper()
	return b.runAssertion(t, "AssertAllowed", func() error {
		return b.box.CheckScenarioAllowed(b.ctx, b.timeout, target.getFixture(), b.newCommandScenario(command))
	})
}

// AssertDeniedFunc is AssertDenied for a scenario of any number of commands.
//
// The scenario runs at least twice, each time with a new Instance that ends when
// it returns, so it must not itself assert that something fails. It returns what
// it got from the sandbox, which is searched for secrets. Its error counts no
// more than an exit status.
//
// What the scenario does on the host counts as an effect too, and the box is
// busy meanwhile. So it should use the Instance, and no method of the Box.
func (b *Box) AssertDeniedFunc(t testing.TB, target Target, scenario func(in *srtexec.Instance) (output string, err error)) bool {
	t.Helper()
	return b.runAssertion(t, "AssertDeniedFunc", func() error {
		return b.box.CheckScenarioDenied(b.ctx, b.timeout, target.getFixture(), b.newFuncScenario(scenario))
	})
}

// AssertAllowedFunc is AssertAllowed for a scenario, which must return a nil
// error. [Box.AssertDeniedFunc] says more about scenarios.
func (b *Box) AssertAllowedFunc(t testing.TB, target Target, scenario func(in *srtexec.Instance) (output string, err error)) bool {
	t.Helper()
	return b.runAssertion(t, "AssertAllowedFunc", func() error {
		return b.box.CheckScenarioAllowed(b.ctx, b.timeout, target.getFixture(), b.newFuncScenario(scenario))
	})
}

func (b *Box) newCommandScenario(line []string) assertion.Scenario {
	return assertion.NewCommandScenario(line).WithOptions(b.runOptions)
}

func (b *Box) newFuncScenario(execute func(*srtexec.Instance) (string, error)) assertion.Scenario {
	return assertion.NewFuncScenario(func(in *command.Broker) (string, error) { return execute((*srtexec.Instance)(in)) }).WithOptions(b.runOptions)
}

func (b *Box) runAssertion(t testing.TB, assertion string, check func() error) bool {
	t.Helper()
	if rerun != nil { // Outside the body, the host has already evaluated it.
		return !rejectInBody(t, assertion)
	}
	err := check()
	if err != nil {
		t.Errorf("srttest: %s: %v", assertion, err)
	}
	return err == nil
}
