package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/base/shellword"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/srtexec"
)

func (v *invocation) runOnBranch(config srtexec.Config) (status, error) {
	ctx, stop := v.supervisor.newSignalContext()
	defer stop()
	if v.Merge {
		if _, err := v.Plan(ctx, config); err != nil {
			return failure, errors.Join(context.Cause(ctx), err)
		}
	}
	checkout, err := srtexec.OpenBranch(ctx, config, v.Branch)
	if err != nil {
		return failure, errors.Join(context.Cause(ctx), err)
	}
	defer checkout.Close()
	if checkout.SetAside != "" {
		printMessage("branch %s was deleted or reset, so this run starts afresh; its old checkout is kept; %s", checkout.Name, formatResumeHint(checkout.SetAside))
	}
	if checkout.Resumed {
		printMessage("going on with the work that was kept in %s", checkout.Root)
	}
	defer printIfKilled("killed; the work is kept in " + checkout.Root + "; " + formatResumeHint(checkout.Name))()

	s, startErr := v.runIn(ctx, checkout.CommandContext, func() (*srtexec.Instance, error) { return checkout.Open(ctx) })
	finish := checkout.Land
	if s.code == 0 && v.Merge {
		finish = checkout.Merge
	}
	// A signal that ended the command must not end this too, but another may.
	landingCtx, stopLanding := v.supervisor.newSignalContext()
	defer stopLanding()
	landing, err := finish(landingCtx)
	if err != nil {
		printMessage("%v", err)
		if s.code == 0 {
			s = failure
		}
	}
	if s.code != 0 && landing.Commit != "" && landing.Branch != "" {
		printMessage("the commits are on branch %s", landing.Branch)
	}
	if landing.Kept != "" {
		printMessage("%s is kept, with %s; %s", landing.Kept, landing.Why, formatResumeHint(checkout.Name))
	}
	return s, startErr
}

func formatResumeHint(name string) string {
	return fmt.Sprintf("to go on there, use -branch %s; to remove it, use -discard %[1]s", shellword.Quote(name))
}

// printIfKilled starts a process that prints message if srtrun exits before it calls disarm, as on SIGKILL.
func printIfKilled(message string) (disarm func()) {
	cmd := exec.Command("/bin/sh", "-c", `read -r line || printf 'srtrun: %s\n' "$1" >&2`, "sh", printable.EscapeLine(message))
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.SysProcAttr = "/", []string{}, os.Stderr, hostgit.NewDetachedAttr()
	alive, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return func() {} // the work is kept all the same
	}
	return func() {
		_, _ = alive.Write([]byte("\n"))
		_ = cmd.Wait()
	}
}
