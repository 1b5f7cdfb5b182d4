//go:build linux || darwin

package command

import (
	"cmp"
	"context"
	"os"
	"os/exec"

	"github.com/srtkit/srtkit/internal/guard/guardproc"
	"github.com/srtkit/srtkit/internal/sandbox"
)

// Run runs line to completion, in dir, in the sandbox that Open started, and then closes that
// sandbox. It starts no launcher, so there is no process to signal. The status is valid if Report.Err
// is nil. streams are stdin, stdout and stderr, and must be pipes that nothing else
// uses. A nil stdin is the null device, and an empty dir is the sandbox's.
func (b *Broker) Run(ctx context.Context, line []string, dir string, streams [3]*os.File) sandbox.Result {
	h := b.newHook(ctx, line[0], line[1:])
	if h.cmd.Err != nil {
		return sandbox.Result{Err: h.cmd.Err}
	}
	h.cmd.Dir = cmp.Or(dir, h.cmd.Dir)
	j := b.newJob(ctx)
	j.tryClaim()
	j.finishJob(j.runWithoutLauncher(h.cmd, h.program, streams))
	return j.report
}

func (j *job) runWithoutLauncher(cmd *exec.Cmd, p program, streams [3]*os.File) error {
	if err := j.readCommand(cmd, p); err != nil {
		return err
	}
	if err := j.acquireSandbox(); err != nil {
		return err
	}
	j.privatePipes = []int{0, 1, 2}
	var err error
	if streams[0] == nil {
		streams[0], err = os.Open(os.DevNull)
		if err != nil {
			return err
		}
		defer streams[0].Close()
	}
	j.process, err = j.spawnCommand(nil, guardproc.Files{ByNumber: map[int]int{0: int(streams[0].Fd()), 1: int(streams[1].Fd()), 2: int(streams[2].Fd())}})
	if err != nil {
		return err
	}
	select {
	case <-j.process.Exited:
	case <-j.ctx.Done(): // collectResult kills it
	}
	j.collectResult(true)
	return j.report.Err
}
