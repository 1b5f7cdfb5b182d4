//go:build linux || darwin

package launcher

import (
	"os"
	"syscall"
)

// Signals catches signals for a launcher's parent process, which also represents the command.
type Signals struct {
	Caught chan os.Signal
	probe  *groupProbe
}

// CatchSignals catches every signal that a launcher passes on.
func CatchSignals() Signals {
	s := Signals{catchAllSignals(), startGroupProbe()}
	s.probe.waitUntilReady()
	return s
}

// WasSentToGroup reports whether the whole process group got the sig just caught.
func (s Signals) WasSentToGroup(sig syscall.Signal) bool {
	return s.probe != nil && s.probe.hasReceived(sig)
}

// Close ends the process that SentToGroup asks. Signals stay caught.
func (s Signals) Close() { s.probe.close() }
