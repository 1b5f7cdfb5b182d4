//go:build linux || darwin

package worker

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/srtexec/settings"
)

//go:embed glue.mjs
var glue []byte

// startTimeout is for a program that is not srt and never exits.
const startTimeout = 30 * time.Second

// startProcess runs the first of clis that turns out to be a usable srt.
func startProcess(ctx context.Context, clis []string, run *rundir.Dir, tmp string, debug io.Writer) (*process, error) {
	var first error
	for _, cli := range clis {
		p := newProcess(debug)
		var err error
		p.Info, err = p.startNode(ctx, cli, run, tmp)
		if err == nil {
			return p, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

func newProcess(debug io.Writer) *process {
	return &process{
		output: &tailBuffer{copy: debug}, hello: make(chan Info, 1), dead: make(chan struct{}),
		waiting: map[int]*pendingRequest{}, credentials: map[string]*Credential{},
	}
}

// startNode starts Node. If it fails, the process is dead.
func (p *process) startNode(ctx context.Context, cli string, run *rundir.Dir, tmp string) (Info, error) {
	if ctx.Err() != nil {
		close(p.dead)
		return Info{}, ctx.Err()
	}
	if err := p.spawnCLI(cli, run, tmp); err != nil {
		close(p.dead)
		return Info{}, host.WrapAsBlocked(settings.SrtMissing, cli+" --version", err)
	}
	return p.waitForHello(ctx, cli)
}

func buildEnvironment(tmp string, debug bool) []string {
	// srt would copy the first two into every command.
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "JAVA_TOOL_OPTIONS" || name == "GIT_CONFIG_COUNT" || name == "SRT_DEBUG"
	})
	if debug {
		env = append(env, "SRT_DEBUG=1")
	}
	return append(append(env, launchid.GetLoaderEnv()...), "TMPDIR="+tmp, "PATH="+strings.Join(host.GetToolPath(), ":"),
		"NODE_OPTIONS=--import=data:text/javascript;base64,"+base64.StdEncoding.EncodeToString(glue))
}

func (p *process) spawnCLI(cli string, run *rundir.Dir, tmp string) error {
	stdin, requests, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	p.requests.pipe = requests
	p.cmd = exec.Command(cli, "--version")
	p.cmd.Dir, p.cmd.Env = "/", buildEnvironment(tmp, p.output.copy != nil)
	p.cmd.Stdin, p.cmd.Stderr = stdin, p.output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of the terminal's signals
	p.cmd.WaitDelay = time.Second
	stdout, err := p.cmd.StdoutPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		_ = requests.Close()
		return err
	}
	p.launched.Store(true)
	unguard := run.RegisterGroup(p.cmd.Process.Pid)
	go func() {
		p.readMessages(stdout)
		_ = requests.Close()
		time.AfterFunc(time.Second, p.killGroup) // what closed its output may still be saying why
		_ = p.cmd.Wait()
		// A newer srt's socat would outlive it. The group's ID is not reused while it has members.
		if p.hasChildren.Load() {
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		}
		unguard()
		close(p.dead)
	}()
	return nil
}

// waitForHello waits for glue.mjs to report which srt it found.
func (p *process) waitForHello(ctx context.Context, cli string) (info Info, err error) {
	command := cli + " --version"
	select {
	case info = <-p.hello:
		info.CLI = cli
		if host.CompareVersions(info.Version, host.OldestVersion) >= 0 {
			return info, nil
		}
		err = host.NewBlockedError(settings.SrtTooOld, command, 0, "this is srt "+info.Version)
	case <-time.After(startTimeout):
		err = host.NewBlockedError(settings.SrtNotAnthropic, command, -1, "no answer in "+startTimeout.String())
	case <-ctx.Done():
		err = ctx.Err()
	case <-p.dead:
		return info, p.diagnoseEarlyExit(ctx, cli)
	}
	p.stopAndWait()
	return info, err
}

// crashSignals are the signals that indicate a fault in the process itself.
var crashSignals = []syscall.Signal{syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGILL, syscall.SIGABRT, syscall.SIGTRAP, syscall.SIGFPE, syscall.SIGSYS}

func (p *process) diagnoseEarlyExit(ctx context.Context, cli string) error {
	state, command := p.cmd.ProcessState, cli+" --version"
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() && !slices.Contains(crashSignals, status.Signal()) {
		return fmt.Errorf("%w as it started: %s", ErrDied, state)
	}
	blocked := host.Diagnose(command, state.ExitCode(), p.output.String())
	switch {
	case blocked.Reason != settings.Unrecognised:
		return blocked
	case host.IsSrt(cli) || !state.Success() && isNodeBroken(ctx, p.cmd.Env):
		return host.NewBlockedError(settings.NodeFailed, command, blocked.ExitCode, fmt.Sprintf("Node ended (%s) before it had loaded srt. %s", state, blocked.Detail))
	}
	return host.NewBlockedError(settings.SrtNotAnthropic, command, blocked.ExitCode, "this is not the srt of "+host.Package+". "+blocked.Detail)
}

// isNodeBroken reports whether node fails to run an empty script with env, which distinguishes a shim with a
// broken Node from another program.
func isNodeBroken(ctx context.Context, env []string) bool {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, host.FindTool("node"), "-e", "0")
	cmd.Dir, cmd.Env = "/", env
	var exit *exec.ExitError
	return errors.As(cmd.Run(), &exit)
}
