package assertion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/assertion/probe"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// CheckMinimal returns nil only if s succeeds, and without each one of the box's grants
// is denied something that it did with it. It leaves the box as it was.
func (b *Box) CheckMinimal(ctx context.Context, timeout time.Duration, s Scenario) error {
	return b.evaluate(timeout, nil, s, func(e *evaluation) error { return e.checkMinimal(ctx) })
}

func (e *evaluation) checkMinimal(ctx context.Context) (err error) {
	defer e.restoreBoxOnReturn(&err)
	config := e.box.GetConfig()
	config.Record = sandbox.CheckMonitorSupport() == nil
	config.Settings.IgnoreViolations = nil
	full, err := e.runSuccessfully(ctx, policyRunTitle, config)
	if err != nil {
		return err
	}
	var unneeded []string
	for _, g := range e.box.listGrants() {
		g.configWithout.Settings.IgnoreViolations = nil
		isNeeded, err := e.isGrantNeeded(ctx, g, full)
		if err != nil {
			return fmt.Errorf("without %s, %w", g.name, err)
		}
		if !isNeeded {
			unneeded = append(unneeded, g.name)
		}
	}
	if unneeded == nil {
		return nil
	}
	again, err := e.runScenario(ctx, "", config)
	if err == nil && (again.isFailure || len(again.changed) < len(full.changed) || len(again.footprint.Reached) < len(full.footprint.Reached)) {
		err = fmt.Errorf("the %s acts only once: it did less, or failed, when it ran again under the whole policy; %s", e.scenario.noun, resetAdvice)
	}
	return errors.Join(fmt.Errorf("nothing shows that the %s needs these grants: %s", e.scenario.noun, strings.Join(unneeded, "; ")), err)
}

// isGrantNeeded reports whether the scenario needs g. full is its run under the whole policy.
func (e *evaluation) isGrantNeeded(ctx context.Context, g grant, full *run) (bool, error) {
	r, err := e.runScenario(ctx, "", g.configWithout)
	switch {
	case err != nil:
		return false, err
	case ctx.Err() != nil || errors.Is(r.incomplete, sandbox.ErrStopped) || errors.Is(r.incomplete, settings.ErrEnvironmentBlocked):
		return false, cmp.Or(r.incomplete, ctx.Err())
	}
	namesGrant := func(v settings.Violation) bool { return g.matches != nil && g.matches(v) && full.wasAllowed(v) }
	isNeeded := slices.ContainsFunc(r.violations, namesGrant)
	switch {
	case isNeeded:
	case g.matches == nil || !full.config.Record || r.status == notStarted: // The policy may now hide the program, or be invalid.
		isNeeded, err = e.failsOnlyWithout(ctx, g, r)
	default:
		isNeeded, err = e.isReadDenied(ctx, g, full, namesGrant)
	}
	if !isNeeded {
		r.title = "without " + g.name
	}
	return isNeeded, err
}

// isReadDenied has a probe open, without g, what full opened. A program that
// finds a hidden file missing with stat never opens it, and so causes no violation.
func (e *evaluation) isReadDenied(ctx context.Context, g grant, full *run, namesGrant matcher) (bool, error) {
	var steps []probe.Step
	for _, path := range slices.Concat(full.footprint.Read, full.footprint.Ran, full.footprint.Written) {
		if g.matches(settings.Violation{Kind: settings.DeniedRead, Target: path}) {
			steps = append(steps, probe.Step{Op: probe.Open, Target: path})
		}
	}
	for chunk := range slices.Chunk(steps, maxProbeSteps) {
		r, err := e.runProbe(ctx, "", g.configWithout, chunk)
		if err != nil || slices.ContainsFunc(r.violations, namesGrant) {
			return err == nil, err
		}
	}
	return false, nil
}

// failsOnlyWithout reports whether the scenario fails exactly when g is removed. It is for a
// grant whose removal causes no violation. first is a run without g.
func (e *evaluation) failsOnlyWithout(ctx context.Context, g grant, first *run) (bool, error) {
	if !first.hasFailed() {
		return false, nil
	}
	for _, isGranted := range newVariantOrder() {
		config := g.configWithout
		if isGranted {
			config = e.box.GetConfig()
		}
		r, err := e.runScenario(ctx, "", config)
		if err != nil || r.hasFailed() == isGranted {
			return false, err
		}
	}
	return true, nil
}

func (r *run) hasFailed() bool { return r.isFailure || r.incomplete != nil }

// wasAllowed reports whether r did what v denied to another run. What a scenario
// tries only after an error, or is denied under any policy, needs no grant.
func (r *run) wasAllowed(v settings.Violation) bool {
	if slices.ContainsFunc(r.violations, func(own settings.Violation) bool { return own.Kind == v.Kind && own.Target == v.Target }) {
		return false
	}
	for f, traffic := range r.traffic {
		if f.isTargetOf(v) {
			return traffic.Connections+traffic.Requests > 0
		}
	}
	footprint := r.footprint
	switch {
	case v.Kind == settings.DeniedRead:
		return slices.Contains(slices.Concat(footprint.Read, footprint.Ran, footprint.Written), v.Target)
	case v.Kind == settings.DeniedWrite:
		// The name of a temporary file differs between runs.
		isUngranted := v.Code == violation.NotGranted || v.Code == violation.HiddenHome
		return slices.ContainsFunc(footprint.Written, func(path string) bool {
			return paths.IsWithin(path, v.Target) || isUngranted && filepath.Dir(path) == filepath.Dir(v.Target)
		})
	case isSocketDenial(v):
		return true // No footprint lists Unix sockets.
	}
	return slices.ContainsFunc(footprint.Reached, func(address string) bool { return matchDomain(address)(v) })
}

// runSuccessfully is runScenario, but returns an error if the run fails.
func (e *evaluation) runSuccessfully(ctx context.Context, title string, config policy.Config) (*run, error) {
	r, err := e.runScenario(ctx, title, config)
	if err == nil && r.incomplete == nil && r.isFailure {
		err = fmt.Errorf("the %s failed (%s)", e.scenario.noun, r.status)
	}
	return r, cmp.Or(err, r.incomplete)
}
