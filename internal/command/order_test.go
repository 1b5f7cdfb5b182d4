//go:build linux || darwin

package command

import (
	"context"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVerifyOrderRejectsChangedOSExec(t *testing.T) {
	assert.NoError(t, checkOrder())
	fork := func(cmd *exec.Cmd) error { return (&exec.Cmd{Path: cmd.Path, Env: cmd.Env}).Start() }
	for name, start := range map[string]func(context.Context, *exec.Cmd) error{
		"it asks only for Err": func(ctx context.Context, cmd *exec.Cmd) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return fork(cmd)
		},
		"it reads Env first": func(ctx context.Context, cmd *exec.Cmd) error {
			err := fork(cmd)
			if ctx.Done() != nil {
				return ctx.Err()
			}
			return err
		},
		"it asks twice": func(ctx context.Context, cmd *exec.Cmd) error {
			ctx.Done()
			return cmd.Start()
		},
		"it goes on regardless": func(ctx context.Context, cmd *exec.Cmd) error {
			ctx.Done()
			return fork(cmd)
		},
	} {
		assert.ErrorContains(t, verifyOrder(start), "cannot make safe", name)
	}
}
