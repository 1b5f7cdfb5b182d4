package command

import (
	"context"

	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/srt/worker"
)

// CheckHost starts a sandbox and returns the srt installation that it used. The
// result is set, even with an error, if srt could be started.
func CheckHost(ctx context.Context, config policy.Config) (worker.Info, error) {
	b, err := New(config)
	if err != nil {
		return worker.Info{}, err
	}
	defer b.Close()
	return b.Check(ctx)
}
