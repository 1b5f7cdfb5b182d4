//go:build linux || darwin

package launcher

import (
	"os"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/reexec/launchid"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// A groupProbe is a second process in the launcher's process group. A signal that both receive was sent to the
// group, which one process alone cannot determine.
type groupProbe struct {
	pid  int
	conn *wire.Conn
}

// probeTimeout is how long a group probe waits to receive the signal that it is asked about.
const probeTimeout = 20 * time.Millisecond

// startGroupProbe returns nil on failure, and signals then go to the command alone.
func startGroupProbe() *groupProbe {
	pair, err := wire.NewSocketPair()
	if err != nil {
		return nil
	}
	defer wire.CloseAll(pair[1:])
	const closed = ^uintptr(0)
	pid, err := syscall.ForkExec(launchid.GetExecutable(), []string{"srtkit-group-probe"}, &syscall.ProcAttr{
		Env: launchid.BuildEnv(launchid.RoleVar + "=group-probe"), Files: []uintptr{uintptr(pair[1]), closed, closed},
	})
	if err != nil {
		return nil
	}
	return &groupProbe{pid, wire.NewConn(pair[0], wire.MaxReport)}
}

func (p *groupProbe) waitUntilReady() {
	if p != nil {
		_, _ = p.conn.Receive() // a dead probe reports no signal
	}
}

func (p *groupProbe) hasReceived(sig syscall.Signal) bool {
	_ = p.conn.Send(&wire.Signal{Signal: sig})
	m, _ := p.conn.Receive()
	reply, ok := m.(*wire.ProbeResult)
	return ok && reply.Seen
}

func (p *groupProbe) close() {
	if p != nil {
		_ = syscall.Kill(p.pid, syscall.SIGKILL)
		_, _ = syscall.Wait4(p.pid, nil, 0, nil)
	}
}

func serveGroupProbe() {
	conn, caught := wire.NewConn(0, wire.MaxReport), catchAllSignals()
	seen := map[os.Signal]bool{}
	_ = conn.Send(&wire.Armed{}) // a launcher that has gone shows in Receive
	for {
		m, _ := conn.Receive()
		request, ok := m.(*wire.Signal)
		if !ok {
			syscall.Exit(0)
		}
		sig, timeout := request.Signal, time.After(probeTimeout)
		for waiting := true; waiting && !seen[sig]; {
			select {
			case s := <-caught:
				seen[s] = true
			case <-timeout:
				waiting = len(caught) > 0
				timeout = time.After(0)
			}
		}
		_ = conn.Send(&wire.ProbeResult{Seen: seen[sig]})
		delete(seen, sig)
	}
}
