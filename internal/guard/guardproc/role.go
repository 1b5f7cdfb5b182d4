//go:build linux || darwin

package guardproc

import (
	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
)

func init() {
	if _, isLauncher := launchid.GetCurrent(); !isLauncher && launchid.HasRole(rundir.Role) {
		rundir.ServeCleanup(startServer)
	}
}
