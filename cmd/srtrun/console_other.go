//go:build !linux && !darwin

package main

import (
	"context"
	"errors"
	"os/exec"
)

// A console is never opened, since no command starts on this system.
type console struct{}

func openConsole() (*console, error) { return nil, errors.ErrUnsupported }

func (*console) attach(*exec.Cmd) (detach func(), err error) { return func() {}, nil }

func (*console) printLine(string) {}

func (*console) runWithOutputLock(action func()) { action() }

func (*console) runExclusively(func()) {}

func (*console) readPromptLine(context.Context, []string) (string, error) {
	return "", errors.ErrUnsupported
}

func getLineEnding() string { return "\n" }
