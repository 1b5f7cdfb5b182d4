//go:build !linux && !darwin

package main

import (
	"context"
	"os"
	"os/exec"
	"time"
)

// A supervisor has nothing to pass on, since no command starts on this system.
type supervisor struct{}

func newSupervisor() *supervisor { return &supervisor{} }

func (*supervisor) newSignalContext() (context.Context, func()) {
	return context.Background(), func() {}
}

func (*supervisor) run(cmd *exec.Cmd, _ time.Duration, _ *console) (late bool, err error) {
	return false, cmd.Run()
}

func takeDescriptors([]string) ([]*os.File, error) { return nil, nil }

func (s status) exit() { os.Exit(s.code) }

func (*supervisor) newStartContext(ctx context.Context) context.Context { return ctx }
