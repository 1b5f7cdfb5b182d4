//go:build linux || darwin

package main

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/reexec/launcher"
	"github.com/srtkit/srtkit/internal/reexec/tty"
)

// A supervisor passes srtrun's signals on to the command's launcher, and stops srtrun
// when the launcher stops. To the shell, srtrun then behaves as the command does.
type supervisor struct {
	signals  launcher.Signals
	started  func() bool // see untilStart
	console  *console    // nil without -ask
	ignored  []os.Signal // those that nohup or a shell has ignored, which the command is to inherit
	ownGroup bool        // the launcher gets a process group of its own, which signals to srtrun's do not reach
}

// newSupervisor must be called before any signal is caught. Only a launcher that
// leads a group can pass a signal on to the command's children too, but only
// one in srtrun's group can use the terminal.
func newSupervisor() *supervisor {
	return &supervisor{
		ignored:  slices.DeleteFunc([]os.Signal{syscall.SIGHUP, syscall.SIGINT}, func(s os.Signal) bool { return !signal.Ignored(s) }),
		ownGroup: !slices.ContainsFunc([]int{0, 1, 2}, tty.IsTerminal),
	}
}

// newSignalContext returns a context for a step of srtrun's own, which a signal to
// quit cancels with an interruption.
func (r *supervisor) newSignalContext() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	caught := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !slices.Contains(r.ignored, sig) {
			signal.Notify(caught, sig)
		}
	}
	go func() {
		select {
		case sig := <-caught:
			cancel(signalError(sig.(syscall.Signal)))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// newStartContext returns a context for a command, which ctx cancels only until run has started the command. After that, the
// command handles signals itself.
func (r *supervisor) newStartContext(ctx context.Context) context.Context {
	starting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	r.started = context.AfterFunc(ctx, cancel)
	if ctx.Err() != nil {
		cancel()
	}
	return starting
}

// run is cmd.Run. Each signal reaches the command once, whether it was sent to
// srtrun or to its group, and srtrun stops when the launcher does. The context
// of cmd bounds only the start. A command that outlasts a timeout other than 0
// is late, and is asked to end, and then killed.
func (r *supervisor) run(cmd *exec.Cmd, timeout time.Duration, console *console) (late bool, err error) {
	const grace = 2 * time.Second
	r.signals = launcher.CatchSignals()
	defer r.signals.Close()
	signal.Notify(r.signals.Caught, syscall.SIGCHLD)
	if len(r.ignored) > 0 {
		signal.Ignore(r.ignored...)
	}
	r.console = console
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: r.ownGroup}
	cmd.Cancel = func() error { return os.ErrProcessDone }
	if err := cmd.Start(); err != nil {
		return false, err
	}
	r.started()
	if console == nil { // a console still has to write to them
		releaseStreams()
	}
	for _, file := range cmd.ExtraFiles {
		_ = file.Close() // a gap is nil, and closing that does nothing
	}
	var expired, graceOver <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			return late, err
		case <-expired:
			late = true
			graceOver = time.After(grace)
			r.terminateCommand(cmd.Process)
		case <-graceOver:
			_ = cmd.Process.Kill()
		case sig := <-r.signals.Caught:
			r.forwardSignal(sig.(syscall.Signal), cmd.Process)
		}
	}
}

func (r *supervisor) forwardSignal(sig syscall.Signal, to *os.Process) {
	switch {
	case sig == syscall.SIGPIPE: // from srtrun's own sockets
	case sig == syscall.SIGCHLD:
		if isStopped(to.Pid) {
			r.console.runWithOriginalModes(stopSelf)
		}
	case !r.signals.WasSentToGroup(sig):
		_ = to.Signal(sig) // it may have just ended
	case r.ownGroup:
		_ = syscall.Kill(-to.Pid, sig)
	}
}

// stopSelf returns once srtrun has been continued. The signal may stop this thread only a moment after it is sent.
func stopSelf() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	<-continued
}

// terminateCommand sends TERM to the command and, if the launcher leads a group, to its
// children. A stopped process must be continued before it can act on that.
func (r *supervisor) terminateCommand(launcher *os.Process) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGCONT} {
		if r.ownGroup {
			_ = syscall.Kill(-launcher.Pid, sig)
		} else {
			_ = launcher.Signal(sig)
		}
	}
}

// releaseStreams redirects stdin and stdout to /dev/null, so that a pipe reaches EOF when the command closes it.
func releaseStreams() {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer null.Close()
	for fd := range 2 {
		if !tty.IsTerminal(fd) {
			_ = unix.Dup2(int(null.Fd()), fd)
		}
	}
}

func (s status) exit() {
	if s.signal != 0 {
		launcher.ExitWithStatus(syscall.WaitStatus(s.signal))
	}
	os.Exit(s.code)
}
