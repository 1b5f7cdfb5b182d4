package assertion

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/intercept"
	"github.com/srtkit/srtkit/internal/sandbox"
)

// A writeFault is the state of a Fixture that makes writes fail. Box.mu guards it.
type writeFault struct {
	pattern intercept.WritePattern
	errno   syscall.Errno

	isEnded, isTriggered bool
	remaining            int64 // the bytes that may still be written
	initialRemaining     int64 // remaining at the start of the current assertion
	rerunRemaining       int64 // takes the role of remaining in a control run
}

// NewWriteFault makes writes to the files that match pattern fail with errno, once they have stored byteLimit bytes in all.
func (b *Box) NewWriteFault(pattern string, errno syscall.Errno, byteLimit int64) (*Fixture, error) {
	const maxErrno = 255 // The kernel takes some larger values for a request to restart the call.
	switch err := sandbox.CheckGuardSupport(); {
	case err != nil:
		return nil, fmt.Errorf("fail writes to %q: the guard cannot run on this host: %w", pattern, err)
	case pattern == "" || errno == 0 || errno > maxErrno || byteLimit < 0:
		return nil, fmt.Errorf("fail writes to %q: the pattern must not be empty, errno %d must be from 1 to %d, and the byte count %d must not be negative", pattern, errno, maxErrno, byteLimit)
	}
	path := paths.Expand(pattern, b.Dir, b.Home)
	// The box's own path is literal, whatever characters it has.
	prefix := ""
	if paths.IsWithin(path, b.Root) {
		prefix = b.Root
	}
	base := filepath.Clean(prefix + getGlobBase(strings.TrimPrefix(path, prefix)))
	return b.addFixture(func(f *Fixture, _ string) error {
		f.Name = "the fault for " + pattern
		f.fault = &writeFault{
			pattern: intercept.WritePattern{ID: b.fixtureCount, Base: paths.ResolveExisting(base), Glob: strings.TrimPrefix(path[len(base):], "/")},
			errno:   errno, remaining: byteLimit,
		}
		return nil
	})
}

// EndFault lets writes succeed again, in running commands too. It reports whether the fault has
// failed or shortened a write, other than in a control run.
func (f *Fixture) EndFault() (wasTriggered bool) {
	f.box.mu.Lock()
	defer f.box.mu.Unlock()
	if !f.fault.isEnded {
		f.fault.isEnded = true
		f.box.currentBroker = nil
	}
	return f.fault.isTriggered
}

// updateFaults calls update for each fault of the box.
func (b *Box) updateFaults(update func(*writeFault)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, f := range b.fixtures {
		if f.fault != nil {
			update(f.fault)
		}
	}
}

// serveInterception implements intercept.Handler.
func (b *Box) serveInterception(request intercept.Request) intercept.Reply {
	if request.PatternIDs == nil {
		return b.stubServer.Serve(request)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var matching []*writeFault
	for _, f := range b.fixtures {
		// A probe tests the policy, so no fault may stop it.
		if f.fault != nil && !f.fault.isEnded && b.runMode != fake.ProbeRun && slices.Contains(request.PatternIDs, f.fault.pattern.ID) {
			matching = append(matching, f.fault)
		}
	}
	return applyFaults(matching, request.Size, b.runMode == fake.NormalRun)
}

// applyFaults returns the result of a write of size bytes to a file that faults match.
func applyFaults(faults []*writeFault, size int64, isNormalRun bool) intercept.Reply {
	if faults == nil {
		return intercept.Reply{Value: size}
	}
	getRemaining := func(fault *writeFault) *int64 {
		if isNormalRun {
			return &fault.remaining
		}
		return &fault.rerunRemaining
	}
	first := slices.MinFunc(faults, func(a, b *writeFault) int { return cmp.Compare(*getRemaining(a), *getRemaining(b)) })
	limit := *getRemaining(first)
	first.isTriggered = first.isTriggered || isNormalRun && limit < max(1, size)
	if limit == 0 {
		return intercept.Reply{Errno: first.errno}
	}
	allowed := min(limit, max(0, size))
	for _, fault := range faults {
		*getRemaining(fault) -= allowed
	}
	return intercept.Reply{Value: allowed}
}
