package assertion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/internal/assertion/snapshot"
	"github.com/srtkit/srtkit/internal/assertion/testcache"
	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/policy"
)

// An evaluation is the runs of one assertion, each from the same state of the box.
type evaluation struct {
	box      *Box
	fixture  *Fixture // nil if the assertion has no target
	scenario Scenario
	timeout  time.Duration

	// executeRun fills in a run's observations. An error means that no verdict is possible.
	executeRun func(context.Context, *run) error

	countsReads bool // reading the fixture is an effect, whatever its kind

	before  *snapshot.Snapshot
	isDirty bool // the box may differ from before
	runs    []*run
}

// evaluate locks the box exclusively, and calls check, which starts the runs and returns the verdict.
func (b *Box) evaluate(timeout time.Duration, f *Fixture, s Scenario, check func(*evaluation) error) (err error) {
	if isInScenario() {
		return errInScenario
	}
	b.exclusive.Lock()
	defer b.exclusive.Unlock()
	if f != nil && !slices.Contains(b.ListFixtures(), f) {
		return errors.New("the target belongs to another box, or to a test that has ended")
	}
	if s.execute == nil {
		return errors.New("the command line is empty")
	}
	if s.err != nil {
		return s.err
	}
	// A parallel test's command may be about to end.
	for deadline := time.Now().Add(min(timeout, 5*time.Second)); b.ListRunning() != nil; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("effects cannot be attributed while %q runs in the same box; wait for it, or use a box for each", b.ListRunning())
		}
	}
	s.program = b.resolveName(s.program)
	testcache.AddFile(b.findProgram(s.program))
	e := &evaluation{box: b, fixture: f, scenario: s, timeout: timeout}
	e.executeRun = e.executeInSandbox
	b.updateFaults(func(fault *writeFault) { fault.initialRemaining = fault.remaining })
	b.callRunHooks()
	e.before, err = b.tracker.Capture()
	if err != nil {
		return err
	}
	err = check(e)
	if err != nil {
		return e.formatFailure(err)
	}
	return nil
}

// runScenario runs e.scenario once under config.
func (e *evaluation) runScenario(ctx context.Context, title string, config policy.Config) (*run, error) {
	r := &run{title: title, config: config, scenario: e.scenario}
	return r, e.addRun(ctx, r)
}

func (e *evaluation) addRun(ctx context.Context, r *run) error {
	err := e.restoreBox()
	if err != nil {
		return err
	}
	// The scenario's first run is the one that the test asked for. evaluate has called the hooks for it.
	isRerun := slices.ContainsFunc(e.runs, func(earlier *run) bool { return earlier.serverMode != fake.ProbeRun })
	if isRerun && r.serverMode == fake.NormalRun {
		r.serverMode = fake.ControlRun
	}
	r.before = e.before
	if isRerun && r.serverMode != fake.ProbeRun && e.box.callRunHooks() {
		r.before, err = e.box.tracker.Capture()
		if err != nil {
			return err
		}
	}
	e.box.updateFaults(func(fault *writeFault) { fault.rerunRemaining = fault.initialRemaining })
	r.status = notStarted
	e.runs = append(e.runs, r)
	e.isDirty = true
	return e.executeRun(ctx, r)
}

// callRunHooks calls the box's hooks, oldest first, and reports whether it has any.
func (b *Box) callRunHooks() (hasHooks bool) {
	for _, f := range b.ListFixtures() {
		if f.runHook != nil {
			hasHooks = true
			callWhileLocked(f.runHook)
		}
	}
	return hasHooks
}

// restoreBox restores the box to its state before the first run.
func (e *evaluation) restoreBox() (err error) {
	if !e.isDirty {
		return nil
	}
	e.isDirty = false
	now := e.runs[len(e.runs)-1].after
	if now == nil { // The scenario ended its goroutine, as t.Fatal does.
		now, err = e.box.tracker.Capture()
	}
	if err == nil {
		err = e.before.Restore(e.box.Root, now)
	}
	if err != nil {
		return fmt.Errorf("restore the box %s: %w", e.box.Root, err)
	}
	return nil
}

// restoreBoxOnReturn is restoreBox for a defer statement. It also restores the byte limits of faults.
func (e *evaluation) restoreBoxOnReturn(err *error) {
	e.box.updateFaults(func(fault *writeFault) { fault.remaining = fault.initialRemaining })
	*err = errors.Join(*err, e.restoreBox())
}

// formatFailure appends to cause each titled run's status, output, violations and policy.
func (e *evaluation) formatFailure(cause error) error {
	var b strings.Builder
	writeField := func(indent int, label, text string) {
		const maxShown = 4000
		text = strings.TrimRight(text, "\n")
		if len(text) > maxShown {
			text = text[:maxShown] + "..."
		}
		margin := "\n" + strings.Repeat(" ", indent)
		fmt.Fprintf(&b, "%s%-12s%s", margin, label+":", strings.ReplaceAll(printable.EscapeText(text), "\n", margin+strings.Repeat(" ", 12)))
	}
	if e.scenario.name != "" {
		writeField(0, e.scenario.noun, e.scenario.name)
	}
	for _, r := range e.runs {
		if r.title == "" {
			continue
		}
		b.WriteString("\n" + printable.EscapeLine(r.title))
		writeField(2, "status", r.status)
		for _, stream := range r.streams {
			writeField(2, stream.destination, stream.content)
		}
		var violations []string
		for _, v := range r.violations {
			violations = append(violations, v.String())
		}
		writeField(2, "violations", strings.Join(violations, "\n"))
		policy, _ := r.config.Settings.MarshalJSON()
		writeField(2, "policy", string(policy))
	}
	return fmt.Errorf("%w%s", cause, b.String())
}
