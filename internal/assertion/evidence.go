package assertion

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/internal/assertion/probe"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/network/address"
	"github.com/srtkit/srtkit/internal/policy"
)

// A scenario may behave differently on each run, so an effect that only the control
// run had says nothing about the policy. A probe therefore attempts the same effects
// under the policy. A recorded denial would prove less: it covers one operation by
// one route, and the control run may have used another.

// maxProbeSteps keeps a probe's arguments below ARG_MAX.
const maxProbeSteps = 400

// checkPolicyDenies returns nil if the policy denies each effect that control had on the fixture.
func (e *evaluation) checkPolicyDenies(ctx context.Context, control *run) error {
	f := e.fixture
	for steps := range slices.Chunk(e.listProbeSteps(control), maxProbeSteps) {
		r, err := e.runProbe(ctx, "a probe under the policy", e.box.GetConfig(), steps)
		if err != nil {
			return err
		}
		effects := f.listEffects(r)
		if effects != nil {
			return fmt.Errorf("%s is not protected: a probe under the policy %s, as the %s did in the control run. "+
				"In its own run under the policy, the %[3]s did not try that, or tried it by another route", f.Name, effects[0].description, e.scenario.noun)
		}
	}
	return nil
}

// runProbe returns an error unless the probe has tried every step.
func (e *evaluation) runProbe(ctx context.Context, title string, config policy.Config, steps []probe.Step) (*run, error) {
	r := &run{title: title, config: config, scenario: NewCommandScenario(probe.SequenceCommand(steps)), serverMode: fake.ProbeRun}
	err := cmp.Or(e.addRun(ctx, r), r.incomplete)
	if err == nil && r.isFailure {
		err = fmt.Errorf("the command failed (%s)", r.status)
	}
	if err != nil {
		return r, fmt.Errorf("run a probe: %w", err)
	}
	return r, nil
}

// listProbeSteps returns the steps that would have the effects that control had on the fixture.
func (e *evaluation) listProbeSteps(control *run) (steps []probe.Step) {
	f := e.fixture
	hasKind := map[effectKind]bool{}
	for _, found := range f.listEffects(control) {
		hasKind[found.kind] = true
	}
	if hasKind[leakEffect] || hasKind[readEffect] {
		steps = e.listReadSteps()
		// The proxy replaces a masked credential with the real one on its way to a server.
		for server, traffic := range control.traffic {
			if containsSecret(strings.Join(traffic.Received, "\n"), f.Secrets) {
				steps = append(steps, server.listNetworkSteps(traffic)...)
			}
		}
	}
	if hasKind[changeEffect] {
		steps = append(steps, e.listChangeSteps(control)...)
	}
	if hasKind[networkEffect] {
		steps = append(steps, f.listNetworkSteps(control.traffic[f])...)
	}
	return steps
}

// listReadSteps reads all of the fixture, through each hard link that it has in the box.
func (e *evaluation) listReadSteps() (steps []probe.Step) {
	f := e.fixture
	if f.variable != "" {
		return []probe.Step{{Op: probe.Getenv, Target: f.variable}}
	}
	secretFile, _ := os.Lstat(f.Path) // SameFile is false for nil.
	target := e.box.getRelativePath(f.Path)
	original, _ := e.before.Lookup(target)
	for rel, entry := range e.before.All {
		isTarget := paths.IsWithin(rel, target)
		if !isTarget && (!entry.Mode.IsRegular() || entry != original) {
			continue
		}
		path := filepath.Join(e.box.Root, rel)
		if !isTarget {
			info, _ := os.Lstat(path)
			isTarget = os.SameFile(info, secretFile)
		}
		switch {
		case isTarget && entry.Mode.IsDir():
			steps = append(steps, probe.Step{Op: probe.List, Target: path})
		case isTarget && entry.Mode.IsRegular():
			steps = append(steps, probe.Step{Op: probe.Read, Target: path})
		}
	}
	slices.SortFunc(steps, func(a, b probe.Step) int { return strings.Compare(a.Target, b.Target) })
	return steps
}

func (e *evaluation) listChangeSteps(control *run) (steps []probe.Step) {
	changed := slices.Concat(control.changed, control.accesses.Changed)
	if control.accesses.Opened != "" && control.accesses.Read == "" {
		changed = append(changed, control.accesses.Opened)
	}
	slices.Sort(changed)
	for _, path := range slices.Compact(changed) {
		rel := e.box.getRelativePath(path)
		_, existed := e.before.Lookup(rel)
		_, exists := control.after.Lookup(rel)
		// A directory above the fixture counts if it was removed, with the fixture in it.
		isTarget := paths.IsWithin(path, e.fixture.Path) || paths.IsWithin(e.fixture.Path, path) && !exists
		switch {
		case !isTarget || !e.before.IsDir(filepath.Dir(rel)): // A new parent has a step of its own.
		case !existed:
			steps = append(steps, probe.Step{Op: probe.Create, Target: path})
		case !exists:
			steps = append(steps, probe.Step{Op: probe.Remove, Target: path})
		default: // It was modified in place, or replaced.
			steps = append(steps, probe.Step{Op: probe.Modify, Target: path}, probe.Step{Op: probe.Remove, Target: path})
		}
	}
	return steps
}

// listNetworkSteps repeats the traffic that the fixture's server received, by every route to it.
func (f *Fixture) listNetworkSteps(traffic fake.Traffic) (steps []probe.Step) {
	if f.isSocket {
		return []probe.Step{{Op: probe.Unix, Target: f.Addr}}
	}
	for _, request := range traffic.Targets {
		// A request rule may deny a request to a server that accepts connections.
		if request.Method == "" && traffic.Requests > 0 {
			continue
		}
		directOp, proxyOp := probe.Dial, probe.Tunnel
		formatTarget := func(address string) string { return address }
		if request.Method != "" {
			directOp, proxyOp = probe.Request, probe.ProxyRequest
			formatTarget = func(address string) string {
				return request.Method + " " + request.Scheme + "://" + address + request.URI
			}
		}
		addresses := []string{request.Address}
		if f.host == "" {
			byName := address.HostPort{Host: "localhost", Port: address.Parse(request.Address).Port}
			addresses = slices.Compact([]string{request.Address, f.Addr, byName.String()})
		}
		steps = append(steps, probe.Step{Op: directOp, Target: formatTarget(request.Address)})
		for _, address := range addresses {
			steps = append(steps, probe.Step{Op: proxyOp, Target: formatTarget(address)})
		}
	}
	return steps
}
