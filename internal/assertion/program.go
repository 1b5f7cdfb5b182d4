package assertion

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/internal/assertion/probe"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// CheckNoAccess returns nil only if s succeeds with f granted and does not try to use it, and
// a probe under the same policy is seen to use it. The effects of s stay.
func (b *Box) CheckNoAccess(ctx context.Context, timeout time.Duration, f *Fixture, s Scenario) error {
	return b.evaluate(timeout, f, s, func(e *evaluation) error { return e.checkNoAccess(ctx) })
}

func (e *evaluation) checkNoAccess(ctx context.Context) error {
	f, noun := e.fixture, e.scenario.noun
	if f.variable != "" {
		return fmt.Errorf("reading %s cannot be observed; use AssertDenied, or search the output for its value", f.Name)
	}
	e.countsReads = true
	// With the parent granted, removing or replacing a file succeeds, and so is seen.
	config := e.getControlConfig(cmp.Or(f.controlParent, f.controlPath))
	config.Settings.IgnoreViolations = nil
	config.Record = sandbox.CheckMonitorSupport() == nil
	if f.isSocket {
		config.SocketPaths = []string{f.Addr}
		config.Settings.Network.AllowAllUnixSockets = sandbox.CheckGuardSupport() != nil
	}
	err := e.checkAccessIsObserved(ctx, config)
	if err != nil {
		return err
	}
	r, err := e.runScenario(ctx, "with the target granted", config)
	if err != nil {
		return err
	}
	effects := f.listEffects(r)
	denial := slices.IndexFunc(r.violations, f.isTargetOf)
	recorded := slices.DeleteFunc(slices.Concat(r.footprint.Read, r.footprint.Written, r.footprint.Ran), func(path string) bool {
		return !paths.IsWithin(path, f.Path) || e.before.IsDir(e.box.getRelativePath(path))
	})
	switch {
	case effects != nil:
		return fmt.Errorf("the %s accessed %s: it %s", noun, f.Name, effects[0].description)
	case denial >= 0:
		return fmt.Errorf("the %s tried to access %s: %s", noun, f.Name, r.violations[denial])
	case len(recorded) > 0:
		return fmt.Errorf("the %s tried to access %s: it named %s in a system call", noun, f.Name, recorded[0])
	}
	return e.checkCompleted(r)
}

// checkAccessIsObserved has a probe use the fixture under config, and returns an error unless the host sees that.
func (e *evaluation) checkAccessIsObserved(ctx context.Context, config policy.Config) error {
	f, expected := e.fixture, networkEffect
	var steps []probe.Step
	switch {
	case f.stub != nil:
		expected = callEffect
		for _, path := range f.stub.listPaths() {
			steps = append(steps, probe.Step{Op: probe.Run, Target: path})
		}
	case f.Path != "":
		expected = readEffect
		steps = []probe.Step{{Op: probe.List, Target: f.Path}}
		if !e.before.IsDir(e.box.getRelativePath(f.Path)) {
			steps[0].Op = probe.Read
		}
	default:
		steps = f.listNetworkSteps(fake.Traffic{Targets: []fake.Target{{Address: f.Addr}}})
	}
	r, err := e.runProbe(ctx, "a probe with the target granted", config, steps)
	if err == nil && !slices.ContainsFunc(f.listEffects(r), func(found effect) bool { return found.kind == expected }) {
		return fmt.Errorf("a probe that accesses %s was not observed, so an access by the %s might not be either", f.Name, e.scenario.noun)
	}
	if err == nil {
		r.title = ""
	}
	return err
}

// checkCompleted returns an error unless r succeeded, and all its processes ran to their end.
func (e *evaluation) checkCompleted(r *run) error {
	switch {
	case r.incomplete != nil:
		return r.incomplete
	case r.isFailure:
		return fmt.Errorf("the %s failed (%s)", e.scenario.noun, r.status)
	case len(r.killed) > 0:
		return fmt.Errorf("the %s left processes running, so what they would do is unknown: %q", e.scenario.noun, r.killed)
	}
	return nil
}

// runMonitored runs the scenario under the policy, and returns an error unless it completed with every denial reported.
func (e *evaluation) runMonitored(ctx context.Context, isRecorded bool) (*run, error) {
	err := sandbox.CheckMonitorSupport()
	if err != nil {
		return nil, fmt.Errorf("denials cannot be observed on this host: %w", err)
	}
	config := e.box.GetConfig()
	config.Record = isRecorded
	r, err := e.runScenario(ctx, policyRunTitle, config)
	if err != nil {
		return nil, err
	}
	return r, e.checkCompleted(r)
}

// CheckNoViolations returns nil only if s succeeds, and is denied nothing. The effects of s stay.
func (b *Box) CheckNoViolations(ctx context.Context, timeout time.Duration, s Scenario) error {
	return b.evaluate(timeout, nil, s, func(e *evaluation) error {
		r, err := e.runMonitored(ctx, false)
		if r == nil {
			return err
		}
		var denials []string
		for _, v := range r.violations {
			if v.Kind != settings.DeniedConnect || !paths.IsWithinAny(v.Target, nameServiceSockets) {
				denials = append(denials, v.String())
			}
		}
		if denials != nil {
			return fmt.Errorf("the %s was denied: %s", s.noun, strings.Join(denials[:min(len(denials), 3)], "; "))
		}
		return err
	})
}
