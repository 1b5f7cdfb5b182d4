package command

import (
	"context"
	"fmt"
	"os"
	"os/exec"
)

// NewFailedCmd returns a command whose Start returns err. Neither clearing
// its Err nor rebuilding it from its Args runs anything.
func NewFailedCmd(ctx context.Context, err error, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.DevNull+"/srtexec", args...)
	cmd.Err, cmd.Env = PrefixError(err), []string{}
	return cmd
}

// PrefixError prefixes err with the name of the public package. It returns nil for nil.
func PrefixError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("srtexec: %w", err)
}
