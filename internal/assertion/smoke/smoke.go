// Package smoke proves, live, that this host contains commands, and gives the
// verdict as one line that scripts can read.
package smoke

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Run writes a line for each check to w, and then the classification. It
// returns nil only if all passed. No other sandbox may be open in this process.
func Run(ctx context.Context, w io.Writer) error {
	box, err := assertion.NewBox(assertion.Options{})
	if err != nil {
		return Classify(w, err)
	}
	err = box.Check(ctx)
	if err == nil {
		err = checkHostCases(ctx, w, box)
	}
	createdPaths := []string{box.Root, rundir.GetCurrentPath()}
	err = errors.Join(err, box.Close())
	for _, path := range createdPaths {
		if paths.Exists(path) {
			err = errors.Join(err, fmt.Errorf("%s was left behind", path))
		}
	}
	return Classify(w, err)
}

func checkHostCases(ctx context.Context, w io.Writer, box *assertion.Box) error {
	failed := 0
	for _, hostCase := range assertion.HostCases {
		err := hostCase.Check(ctx, time.Minute, box)
		switch {
		case errors.Is(err, settings.ErrEnvironmentBlocked):
			return err
		case err != nil:
			failed++
			fmt.Fprintf(w, "FAIL  %s\n      %s\n", hostCase.Name, strings.ReplaceAll(err.Error(), "\n", "\n      "))
		case hostCase.IsAllowed:
			fmt.Fprintf(w, "ok    %s\n", hostCase.Name)
		default:
			fmt.Fprintf(w, "ok    %s (and can once it is allowed)\n", hostCase.Name)
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d proofs failed", failed, len(assertion.HostCases))
	}
	return nil
}

// Classify writes the last line for an outcome, and returns err.
func Classify(w io.Writer, err error) error {
	var blocked *settings.BlockedError
	switch {
	case err == nil:
		fmt.Fprintln(w, "classification=live_anthropic_sandbox_runtime_smoke_passed cleanup=complete")
	case errors.As(err, &blocked):
		fmt.Fprintln(w, blocked)
	default:
		fmt.Fprintf(w, "classification=validation_failed reason=%q\n", err.Error())
	}
	return err
}
