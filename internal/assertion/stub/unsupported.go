//go:build !linux || !(amd64 || arm64)

package stub

import (
	"syscall"

	"github.com/srtkit/srtkit/internal/policy/intercept"
)

// A Server serves nothing on this system, which has no guard.
type Server struct{ Handler Handler }

// Serve fails with ENOSYS.
func (*Server) Serve(intercept.Request) intercept.Reply {
	return intercept.Reply{Errno: syscall.ENOSYS}
}

// BuildExecutable returns nil.
func BuildExecutable(uint32) []byte { return nil }
