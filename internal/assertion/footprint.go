package assertion

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/assertion/fake"
)

// RecordFootprint runs s, a command that must succeed, and returns what it did as sorted
// lines that do not depend on the machine or the run. If those differ from expected,
// the command may run again, to identify random names. The first run's effects stay.
func (b *Box) RecordFootprint(ctx context.Context, timeout time.Duration, s Scenario, expected string) (footprint string, err error) {
	err = b.evaluate(timeout, nil, s, func(e *evaluation) error {
		config := b.GetConfig()
		config.Record = true
		r, err := e.runSuccessfully(ctx, policyRunTitle, config)
		if err != nil {
			return err
		}
		if r.footprint.Dropped > 0 || len(r.violations) >= maxViolations {
			return fmt.Errorf("the command did too much to record: %d entries were dropped, and %d attempts were denied", r.footprint.Dropped, len(r.violations))
		}
		lines := b.newNormalizer(e.before, r.after).describeRun(r)
		if joinLines(lines) != expected && e.mayHaveRandomName(lines) {
			lines, err = e.maskRandomNames(ctx, r, lines)
		}
		footprint = joinLines(lines)
		return err
	})
	return footprint, err
}

func joinLines(lines []string) string {
	return strings.Join(append(slices.Compact(slices.Sorted(slices.Values(lines))), ""), "\n")
}

// mayHaveRandomName reports whether the command wrote, requested or was denied a name that its command line lacks.
func (e *evaluation) mayHaveRandomName(lines []string) bool {
	return slices.ContainsFunc(lines, func(line string) bool {
		_, name, _ := strings.Cut(line, "/")
		return !strings.HasPrefix(line, "read ") && slices.ContainsFunc(strings.Split(path.Clean("/"+name), "/"), func(element string) bool {
			return element != temporaryName && !strings.Contains(e.scenario.name, element)
		})
	})
}

// maskRandomNames repeats first, whose footprint is lines, and leaves the box as first did.
func (e *evaluation) maskRandomNames(ctx context.Context, first *run, lines []string) ([]string, error) {
	second := &run{config: first.config, scenario: e.scenario, serverMode: fake.RepeatRun}
	err := e.addRun(ctx, second)
	if err != nil {
		return nil, err
	}
	if !second.hasFailed() {
		secondLines := e.box.newNormalizer(e.before, second.after).describeRun(second)
		lines = newLineTree(lines).maskRandomNames(newLineTree(secondLines), "")
	}
	now, err := e.box.tracker.Capture()
	if err != nil {
		return nil, err
	}
	return lines, first.after.Restore(e.box.Root, now)
}
