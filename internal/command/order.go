//go:build linux || darwin

package command

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
)

// checkOrder verifies, once, the undocumented behaviour of os/exec that hook depends on.
var checkOrder = sync.OnceValue(func() error {
	return verifyOrder(func(_ context.Context, cmd *exec.Cmd) error { return cmd.Start() })
})

// verifyOrder checks that start calls its context's Done exactly once before it reads
// Env, and fails if that channel is closed. It runs no program.
func verifyOrder(start func(context.Context, *exec.Cmd) error) error {
	try := func(done <-chan struct{}) (doneCalls int, err error) {
		probe := &orderProbe{Context: context.Background(), done: done}
		probe.cmd = exec.CommandContext(probe, os.DevNull+"/srtexec")
		// With these, Start opens nothing, so descriptor exhaustion cannot fail the check.
		probe.cmd.Stdin, probe.cmd.Stdout, probe.cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		err = start(probe, probe.cmd)
		return probe.doneCalls, err
	}
	doneCalls, envErr := try(nil)
	_, contextErr := try(closedChannel)
	if doneCalls == 1 && envErr != nil && envErr.Error() == errNULInEnv.Error() && contextErr == errProbe {
		return nil
	}
	return errors.New("the os/exec of " + runtime.Version() + " starts commands in a way that srtkit cannot make safe; update srtkit, or build with an older Go")
}

var errProbe = errors.New("stopped by the probe")

// An orderProbe is a context whose Done makes its Cmd's Env invalid.
type orderProbe struct {
	context.Context
	cmd       *exec.Cmd
	done      <-chan struct{}
	doneCalls int
}

func (p *orderProbe) Done() <-chan struct{} {
	p.doneCalls++
	p.cmd.Env = []string{"A=\x00"}
	return p.done
}

func (p *orderProbe) Err() error {
	if p.done == nil {
		return nil
	}
	return errProbe
}
