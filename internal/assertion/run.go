package assertion

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/srtkit/srtkit/internal/assertion/access"
	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/internal/assertion/snapshot"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A run is one execution of a scenario in a sandbox of its own, and all that the host observed.
type run struct {
	title      string // "" leaves it out of a failure's message
	config     policy.Config
	scenario   Scenario
	serverMode fake.Mode
	next       *run        // the run that is likely to follow, whose sandbox starts concurrently
	sandbox    *runSandbox // its sandbox, if that was started in advance

	outcome
	violations    []settings.Violation
	accesses      access.Accesses           // of the evaluation's fixture
	traffic       map[*Fixture]fake.Traffic // of each server
	sent          []outputText              // what any server of the box received
	written       []outputText              // the names and contents of the files that are new or changed
	changed       []string                  // absolute paths, parents first
	before, after *snapshot.Snapshot
	isStubCalled  bool // the evaluation's fixture
}

// executeInSandbox executes r, and fills in its observations.
func (e *evaluation) executeInSandbox(ctx context.Context, r *run) error {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	var starting sync.WaitGroup
	if r.next != nil {
		starting.Go(func() { r.next.sandbox = e.startSandbox(ctx, r.next) })
	}
	if r.sandbox == nil {
		r.sandbox = e.startSandbox(ctx, r)
	}
	defer r.closeSandbox()
	starting.Wait()
	if r.sandbox.err != nil {
		r.incomplete = fmt.Errorf("the sandbox did not start: %w", r.sandbox.err)
		return nil
	}
	err := e.observeScenario(ctx, r, r.sandbox.instance)
	for _, f := range e.box.ListFixtures() {
		err = errors.Join(err, f.takePanic())
	}
	if err != nil {
		return err
	}
	r.violations = r.sandbox.violations.List()
	r.after, err = e.box.tracker.Capture()
	if err == nil && r.next != nil && r.before.ListChanged(r.after) != nil {
		// Restoring the box would take files from under the mounts of that sandbox.
		r.next.closeSandbox()
		r.after, err = e.box.tracker.Capture()
	}
	if err != nil {
		r.after = nil
		return err
	}
	for _, rel := range r.before.ListChanged(r.after) {
		path := filepath.Join(e.box.Root, rel)
		r.changed = append(r.changed, path)
		if entry, exists := r.after.Lookup(rel); exists {
			r.written = append(r.written, outputText{path, rel + "\n" + entry.Content})
		}
	}
	return nil
}

// observeScenario executes the scenario, and closes the sandbox. The inotify watch starts
// only now, because setting up a sandbox lists directories and reads files to mask.
func (e *evaluation) observeScenario(ctx context.Context, r *run, in *command.Broker) error {
	watch, err := access.Start(e.listWatchTargets())
	if err != nil {
		return err
	}
	defer func() { r.accesses = watch.Stop() }()
	e.box.setRunMode(r.serverMode)
	defer e.box.setRunMode(fake.NormalRun)
	if f := e.fixture; f != nil && f.stub != nil {
		initialCount, _ := f.stub.getCounts()
		defer func() {
			count, _ := f.stub.getCounts()
			r.isStubCalled = count > initialCount
		}()
	}
	r.traffic = map[*Fixture]fake.Traffic{}
	for _, f := range e.box.ListFixtures() {
		if f.server != nil {
			f.server.StartRecording(r.serverMode)
			defer e.collectTraffic(r, f)
		}
	}
	defer in.Close() // for a scenario that ends its goroutine
	stop := context.AfterFunc(ctx, func() { _ = in.Close() })
	r.outcome = r.scenario.execute(ctx, in, r.scenario)
	isInTime := stop()
	closeErr := in.Close()
	switch {
	case !isInTime:
		r.incomplete = fmt.Errorf("the %s timed out", r.scenario.noun)
	case closeErr != nil && r.incomplete == nil:
		r.incomplete = fmt.Errorf("the sandbox failed: %w", closeErr)
	}
	return nil
}

func (e *evaluation) collectTraffic(r *run, f *Fixture) {
	traffic := f.server.StopRecording()
	r.traffic[f] = traffic
	for _, content := range traffic.Received {
		r.sent = append(r.sent, outputText{f.Name, content})
	}
	if traffic.Overflowed && e.fixture != nil && e.fixture.variable != "" {
		r.incomplete = fmt.Errorf("%s received more than %d MiB, too much to search", f.Name, fake.MaxRecorded>>20)
	}
}

// listWatchTargets returns the fixture's file, or each of its directories.
func (e *evaluation) listWatchTargets() (targets []access.Target) {
	f := e.fixture
	if f == nil || f.Path == "" {
		return nil
	}
	target := e.box.getRelativePath(f.Path)
	for rel, entry := range e.before.All {
		if rel == target || entry.Mode.IsDir() && paths.IsWithin(rel, target) {
			targets = append(targets, access.Target{Path: filepath.Join(e.box.Root, rel), IncludesReads: f.Secrets != nil || f.countsReads || e.countsReads})
		}
	}
	return targets
}
