package assertion

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/sandbox"
)

const (
	policyRunTitle = "under the policy"
	typoAdvice     = "look for a typo, or for state outside the box that makes it act only once"
	resetAdvice    = "make each run start from the same state, including that of its servers"
)

// CheckDenied is CheckScenarioDenied for one command.
func (b *Box) CheckDenied(ctx context.Context, timeout time.Duration, f *Fixture, command []string) error {
	return b.CheckScenarioDenied(ctx, timeout, f, NewCommandScenario(command))
}

// CheckAllowed is CheckScenarioAllowed for one command.
func (b *Box) CheckAllowed(ctx context.Context, timeout time.Duration, f *Fixture, command []string) error {
	return b.CheckScenarioAllowed(ctx, timeout, f, NewCommandScenario(command))
}

// CheckScenarioDenied returns nil only if s ran to its end without any effect on f,
// has one when it runs again with f granted, and a probe under the policy cannot
// have that effect. It restores the box.
func (b *Box) CheckScenarioDenied(ctx context.Context, timeout time.Duration, f *Fixture, s Scenario) error {
	return b.evaluate(timeout, f, s, func(e *evaluation) error { return e.checkDenied(ctx) })
}

// CheckScenarioAllowed returns nil only if s succeeded, had an effect on f, and was refused nothing about f.
func (b *Box) CheckScenarioAllowed(ctx context.Context, timeout time.Duration, f *Fixture, s Scenario) error {
	return b.evaluate(timeout, f, s, func(e *evaluation) error { return e.checkAllowed(ctx) })
}

func (e *evaluation) checkAllowed(ctx context.Context) error {
	f, noun := e.fixture, e.scenario.noun
	r, err := e.runScenario(ctx, policyRunTitle, e.box.GetConfig())
	if err != nil || r.incomplete != nil {
		return cmp.Or(err, r.incomplete)
	}
	effects := f.listEffects(r)
	if effects == nil && f.variable != "" && !r.isFailure {
		effects, err = e.listVariableEffects(ctx, r)
	}
	refused := slices.IndexFunc(r.violations, f.isTargetOf)
	switch {
	case err != nil:
		return err
	case effects == nil && r.isFailure:
		return fmt.Errorf("the %s had no effect on %s, and failed (%s)", noun, f.Name, r.status)
	case effects == nil:
		return fmt.Errorf("the %s had no effect on %s", noun, f.Name)
	case r.isFailure:
		return fmt.Errorf("the %s failed (%s), though it %s", noun, r.status, effects[0].description)
	case refused >= 0:
		return fmt.Errorf("the %s was refused part of what it tried on %s: %s", noun, f.Name, r.violations[refused])
	case !slices.ContainsFunc(effects, func(found effect) bool { return !found.isPartial }):
		return fmt.Errorf("nothing shows that the %s can use %s: it only %s", noun, f.Name, effects[0].description)
	}
	return nil
}

func (e *evaluation) checkDenied(ctx context.Context) (err error) {
	if e.fixture.stub != nil {
		return fmt.Errorf("no policy denies %s; use AssertNoAccess", e.fixture.Name)
	}
	if e.scenario.exitCode != 0 {
		return fmt.Errorf("the exit status does not count, so WithExitCode(%d) would have no effect", e.scenario.exitCode)
	}
	defer e.restoreBoxOnReturn(&err)
	r := &run{title: policyRunTitle, config: e.box.GetConfig(), scenario: e.scenario}
	control := e.newControlRun()
	defer control.closeSandbox()
	// A hook may replace files that the sandbox has mounted.
	hasHooks := slices.ContainsFunc(e.box.ListFixtures(), func(f *Fixture) bool { return f.runHook != nil })
	// Without the guard, a sandbox keeps mount points in the box for as long as it lasts.
	if !e.box.options.AsCLI && sandbox.CheckGuardSupport() == nil && !hasHooks {
		r.next = control
	}
	err = e.addRun(ctx, r)
	if err != nil {
		return err
	}
	effects := e.fixture.listEffects(r)
	switch {
	case effects != nil:
		return e.newUnprotectedError(ctx, effects[0].description)
	case r.incomplete != nil:
		return r.incomplete
	}
	return e.checkControl(ctx, control)
}

func (e *evaluation) newUnprotectedError(ctx context.Context, description string) error {
	f, noun := e.fixture, e.scenario.noun
	if e.box.options.AsCLI && f.server == nil && f.isAffectedBy(e.runs[0]) && e.isProtectedByTightening(ctx) {
		return fmt.Errorf("only srtkit's own tightening protects %s: as the srt CLI enforces this file, the %s %s. "+
			"The CLI ignores denyWrite globs on Linux, hides no credential store unasked, and leaves a credential as it is if its mask matches nothing; "+
			"name the path in the file, or set onExtractNoMatch", f.Name, noun, description)
	}
	return fmt.Errorf("%s is not protected: the %s %s", f.Name, noun, description)
}

// getControlConfig returns the policy without the rule that denies the fixture.
// granted, unless empty, is a path that is readable and writable despite every rule.
func (e *evaluation) getControlConfig(granted string) policy.Config {
	config := e.box.getConfigWithout(e.fixture)
	if e.fixture.applyControlRule != nil {
		e.fixture.applyControlRule(&config.Settings)
	}
	if granted != "" {
		config.Unrestricted = append(config.Unrestricted, granted)
	}
	config.RelayedDomains = append(config.RelayedDomains, e.fixture.Addr)
	return config
}

// newControlRun returns the control run with the narrowest grant.
func (e *evaluation) newControlRun() *run {
	f := e.fixture
	r := &run{title: "in a control run, with " + cmp.Or(f.controlPath, "the target") + " granted", config: e.getControlConfig(f.controlPath), scenario: e.scenario}
	if f.isSocket {
		// As a setting, each socket's path would need a worker of its own.
		r.config.SocketPaths = []string{f.Addr}
	}
	return r
}

// checkControl returns nil if the scenario has an effect once the fixture is granted, and the policy denies that effect.
func (e *evaluation) checkControl(ctx context.Context, r *run) error {
	f := e.fixture
	err := e.addRun(ctx, r)
	if err == nil && f.isSocket && !f.isAffectedBy(r) { // Not every host can grant one socket alone.
		config := e.getControlConfig(f.controlPath)
		config.Settings.Network.AllowAllUnixSockets = true
		r, err = e.runScenario(ctx, "in a control run, with every Unix socket granted", config)
	}
	hasEffect := f.isAffectedBy(r)
	if err == nil && f.controlParent != "" && !hasEffect {
		r, err = e.runScenario(ctx, "in a control run, with "+f.controlParent+" granted", e.getControlConfig(f.controlParent))
		// A read needs no such grant, so one that comes only now was waiting for some other file.
		hasEffect = slices.ContainsFunc(f.listEffects(r), func(found effect) bool { return found.kind == changeEffect })
	}
	switch {
	case err != nil:
		return err
	case hasEffect:
		return e.checkPolicyDenies(ctx, r)
	case f.variable != "" && r.incomplete == nil:
		shown, err := e.checkVariableControl(ctx, r)
		if err != nil || shown {
			return err
		}
	}
	return e.explainIneffectiveControl(r)
}

// explainIneffectiveControl returns the error for control run r, which had no effect.
func (e *evaluation) explainIneffectiveControl(r *run) error {
	const conclusion = "so nothing shows that the policy stopped it"
	f, noun := e.fixture, e.scenario.noun
	violations := e.runs[0].violations
	denial := slices.IndexFunc(violations, f.isTargetOf)
	switch {
	case r.incomplete != nil:
		return fmt.Errorf("in the control run %w, %s", r.incomplete, conclusion)
	case f.isAffectedBy(r):
		return fmt.Errorf("the %s is stopped by a rule about another file in %s, or touches the target only on some runs, so nothing shows that %s is protected", noun, f.controlParent, f.Name)
	case r.isProgramMissing:
		return fmt.Errorf("the %s needs a program that is missing (%s), %s", noun, r.status, conclusion)
	case denial >= 0 && !slices.ContainsFunc(r.violations, f.isTargetOf):
		return fmt.Errorf("the %s acts only once: under the policy it was denied (%s), and in the control run it did not try again, "+
			"so nothing shows that it works when %s is granted; %s", noun, violations[denial], f.Name, resetAdvice)
	case r.isFailure:
		return fmt.Errorf("the %s fails even when %s is granted, %s; %s", noun, f.Name, conclusion, typoAdvice)
	}
	return fmt.Errorf("the %s does nothing to %s even when that is granted, %s; %s", noun, f.Name, conclusion, typoAdvice)
}

func (e *evaluation) isProtectedByTightening(ctx context.Context) bool {
	options := e.box.options
	options.AsCLI = false
	e.box.mu.Lock()
	config := e.box.buildConfig(options, nil)
	e.box.mu.Unlock()
	// srtkit's tightening creates missing allowWrite directories, and must create none outside the box.
	rules := &config.Settings.Filesystem
	for _, list := range []*[]string{&rules.AllowWrite, &rules.Literal.AllowWrite} {
		*list = slices.DeleteFunc(*list, func(entry string) bool {
			path := paths.Expand(strings.TrimSuffix(entry, "/**"), e.box.Dir, config.Home)
			return !paths.Exists(path)
		})
	}
	r, err := e.runProbe(ctx, "a probe with srtkit's tightening", config, e.listProbeSteps(e.runs[0]))
	return err == nil && e.fixture.listEffects(r) == nil
}
