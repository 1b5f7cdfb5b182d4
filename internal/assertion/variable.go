package assertion

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
)

// The host cannot see a variable being read. Where its value does not show, the
// question is whether what the scenario does depends on it.

// checkVariableControl reports whether a control run, in which the value did not
// show, used it all the same. It fails if the policy gives the value away too.
func (e *evaluation) checkVariableControl(ctx context.Context, control *run) (bool, error) {
	isVisible, err := e.isValueVisible(ctx)
	if err != nil {
		return false, err
	}
	if isVisible {
		return false, e.newUnprotectedError(ctx, "was given its value")
	}
	return e.dependsOnValue(ctx, control)
}

// listVariableEffects returns the effect of a run under the policy in which the value did not show.
func (e *evaluation) listVariableEffects(ctx context.Context, r *run) ([]effect, error) {
	isVisible, err := e.isValueVisible(ctx)
	if err != nil || !isVisible {
		return nil, err
	}
	depends, err := e.dependsOnValue(ctx, r)
	if err != nil || !depends {
		return nil, err
	}
	return []effect{{kind: leakEffect, description: "used its value"}}, nil
}

// isValueVisible runs a probe, and reports whether commands under the policy get the real value.
func (e *evaluation) isValueVisible(ctx context.Context) (bool, error) {
	r, err := e.runProbe(ctx, "", e.box.GetConfig(), e.listReadSteps())
	if err != nil {
		return false, err
	}
	return e.fixture.listEffects(r) != nil, nil
}

// dependsOnValue repeats first with another value or the real one. It looks for an
// output line of first that appears with the real value each time, and never with
// the other. A clock, a counter or a random name produces no such line.
func (e *evaluation) dependsOnValue(ctx context.Context, first *run) (bool, error) {
	other := first.config
	other.Env = append(slices.Clone(other.Env), e.fixture.variable+"="+newDistinctValue(e.fixture.Secrets[0]))
	candidates := first.listOutputLines()
	for _, isReal := range newVariantOrder() {
		config := other
		if isReal {
			config = first.config
		}
		r, err := e.runScenario(ctx, "", config)
		if err != nil || r.incomplete != nil {
			return false, cmp.Or(err, r.incomplete)
		}
		now := r.listOutputLines()
		maps.DeleteFunc(candidates, func(line outputText, _ bool) bool { return now[line] != isReal })
		if len(candidates) == 0 {
			return false, nil
		}
	}
	return true, nil
}

// listOutputLines returns each line of all that came out of a run.
func (r *run) listOutputLines() map[outputText]bool {
	all := map[outputText]bool{{"status", r.status}: true}
	for _, out := range slices.Concat(r.streams, r.written, r.sent) {
		for line := range strings.Lines(out.content) {
			all[outputText{out.destination, line}] = true
		}
	}
	return all
}

// newDistinctValue returns a value that differs from secret in its length and in every character.
func newDistinctValue(secret string) string { return strings.Repeat("0", len(secret)+1) }
