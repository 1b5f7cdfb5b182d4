//go:build linux || darwin

package settingslint

import (
	"context"
	"sync"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Schema validates settings with the installed srt. It starts srt on first use, needs no working sandbox,
// and reports nothing if srt is missing. srt only parses the settings, so no program that they name is run.
type Schema struct {
	ctx    context.Context
	spec   worker.Spec
	unpin  func(stop bool)
	once   sync.Once
	worker *worker.Worker
}

// NewSchema returns a Schema, which the caller must Close. Until then it keeps
// the worker of a command.CheckHost alive, to share it.
func NewSchema(ctx context.Context) *Schema {
	s := &Schema{ctx: ctx}
	s.spec.CLIs, _ = host.FindCLI("")
	s.spec.Masked = map[string]*string{}
	s.unpin = sandbox.Workers.Pin(s.spec.Key())
	return s
}

// Info returns the srt that validates, or the zero value if none could be started.
func (s *Schema) Info() worker.Info {
	s.once.Do(func() {
		if s.spec.CLIs != nil {
			s.worker, _ = sandbox.Workers.Acquire(s.ctx, s.spec) // the host report is what says why
		}
	})
	if s.worker == nil {
		return worker.Info{}
	}
	return s.worker.Info
}

// validateSettings also reports whether this srt may have keys that srtkit lacks.
func (s *Schema) validateSettings(given settings.Settings) (problems []schema.Problem, newer bool) {
	if s == nil || s.Info().Version == "" {
		return nil, false
	}
	newer = host.CompareVersions(s.worker.Version, host.PinnedVersion) > 0
	if !newer {
		given.Extra = nil
	}
	// The worker would wait for ever for a request that cannot be written.
	if _, err := given.MarshalJSON(); err != nil {
		return nil, false
	}
	problems, err := s.worker.Validate(s.ctx, given)
	return problems, newer && err == nil
}

// Close stops srt.
func (s *Schema) Close() {
	if s.worker != nil {
		s.worker.Release()
	}
	s.unpin(true)
}
