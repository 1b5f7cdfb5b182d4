package assertion

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// maxViolations is how many distinct violations a run keeps.
const maxViolations = 10_000

// A stage is the sandbox of one run.
type runSandbox struct {
	broker, instance *command.Broker
	err              error // why it did not start
	violations       ViolationSet
}

// startSandbox starts r's sandbox, which the caller must close with closeSandbox.
func (e *evaluation) startSandbox(ctx context.Context, r *run) *runSandbox {
	s := &runSandbox{}
	s.violations.ShouldKeep = func(v settings.Violation, count int) bool {
		// One about the fixture decides a verdict, however many came before it.
		return count < maxViolations || e.fixture != nil && e.fixture.isTargetOf(v) && !slices.ContainsFunc(s.violations.kept, e.fixture.isTargetOf)
	}
	config := r.config
	config.OnViolation = s.violations.Add
	// A command's own sandbox shows its program even in the hidden home, and so must this one.
	// A probe gets the scenario's program, so that it has the same rules.
	config.Program = e.box.findProgram(e.scenario.program)
	s.broker, s.err = command.New(config)
	if s.err == nil {
		s.instance, s.err = s.broker.Open(ctx, e.box.Dir)
	}
	return s
}

// findProgram finds a program as os/exec will, or returns "".
func (b *Box) findProgram(program string) string {
	if filepath.Base(program) != program && program != "" && !filepath.IsAbs(program) {
		return filepath.Join(b.Dir, program)
	}
	path, _ := exec.LookPath(program) // Starting it reports the error.
	return path
}

// closeSandbox closes r.sandbox, if it is not nil.
func (r *run) closeSandbox() {
	if r.sandbox != nil && r.sandbox.broker != nil {
		_ = r.sandbox.broker.Close() // Closing the instance has reported any death.
	}
	r.sandbox = nil
}

// A ViolationSet collects the distinct violations of a sandbox. A Report is
// not enough: it has the first hundred, whatever their targets.
type ViolationSet struct {
	// ShouldKeep filters the violations. count is how many have been kept.
	ShouldKeep func(v settings.Violation, count int) bool

	mu     sync.Mutex
	kept   []settings.Violation
	isKept map[settings.Violation]bool
}

// Add has the signature of the OnViolation callback.
func (c *ViolationSet) Add(_ *exec.Cmd, v settings.Violation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isKept == nil {
		c.isKept = map[settings.Violation]bool{}
	}
	if !c.isKept[v] && c.ShouldKeep(v, len(c.kept)) {
		c.isKept[v] = true
		c.kept = append(c.kept, v)
	}
}

// List returns the violations in the order of their arrival.
func (c *ViolationSet) List() []settings.Violation {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.kept)
}
