//go:build !linux && !darwin

package command

import (
	"context"
	"net"
	"os"
	"os/exec"
	"runtime"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Broker cannot be made on this system.
type Broker struct{}

func newUnsupportedError() error {
	return host.NewBlockedError(settings.UnsupportedOS, "srt", -1, "srtkit cannot sandbox on "+runtime.GOOS)
}

// New reports that the host is blocked.
func New(policy.Config) (*Broker, error) { return nil, newUnsupportedError() }

// Check reports that the host is blocked.
func (*Broker) Check(context.Context) (worker.Info, error) {
	return worker.Info{}, newUnsupportedError()
}

// Open reports that the host is blocked.
func (*Broker) Open(context.Context, string) (*Broker, error) { return nil, newUnsupportedError() }

// Dial reports that the host is blocked.
func (*Broker) Dial(context.Context, string, string) (net.Conn, error) {
	return nil, newUnsupportedError()
}

// Command returns a command that cannot start.
func (*Broker) Command(ctx context.Context, _ string, args []string) *exec.Cmd {
	return NewFailedCmd(ctx, newUnsupportedError(), args)
}

// Run reports that the host is blocked.
func (*Broker) Run(context.Context, []string, string, [3]*os.File) sandbox.Result {
	return sandbox.Result{Err: newUnsupportedError()}
}

// ListRunning returns nothing.
func (*Broker) ListRunning() []string { return nil }

// Close does nothing.
func (*Broker) Close() error { return nil }

// Inspect reports why cmd could not start.
func Inspect(cmd *exec.Cmd) sandbox.Result { return sandbox.Result{Err: cmd.Err} }
