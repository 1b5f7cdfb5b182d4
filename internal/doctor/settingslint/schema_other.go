//go:build !linux && !darwin

package settingslint

import (
	"context"

	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Schema reports nothing on this OS, where srtkit cannot start srt.
type Schema struct{}

// NewSchema returns a Schema.
func NewSchema(context.Context) *Schema { return &Schema{} }

// Info is zero.
func (*Schema) Info() worker.Info { return worker.Info{} }

func (*Schema) validateSettings(settings.Settings) ([]schema.Problem, bool) { return nil, false }

// Close does nothing.
func (*Schema) Close() {}
