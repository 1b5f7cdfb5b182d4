package sandbox

import (
	"fmt"
	"sync"
)

// A state is a stage in the lifecycle of a sandbox. States only increase.
type state int

const (
	stateStarting state = iota // the agent has not completed its handshake
	stateReady                 // commands can start
	stateRunning               // a command has been sent to the agent
	stateStopping              // Err is set, and no command can start
	stateStopped               // no process of a command remains, and Err is final
	stateRemoved               // all processes, files and descriptors are released
)

// A lifecycle holds the state of one sandbox. It is safe for concurrent use.
type lifecycle struct {
	mu      sync.Mutex
	current state
	reached [stateRemoved + 1]chan struct{}
}

func newLifecycle() *lifecycle {
	l := new(lifecycle)
	for i := range l.reached {
		l.reached[i] = make(chan struct{})
	}
	close(l.reached[stateStarting])
	return l
}

// advanceTo moves to next, unless that state has been reached already. Only
// stateStopping may skip states, so any other jump is a programming error and panics.
func (l *lifecycle) advanceTo(next state) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if next > l.current+1 && next != stateStopping {
		panic(fmt.Sprintf("sandbox: invalid transition from state %d to state %d", l.current, next))
	}
	for l.current < next {
		l.current++
		close(l.reached[l.current])
	}
}

// onState returns a channel that is closed once target or a later state is reached.
func (l *lifecycle) onState(target state) <-chan struct{} { return l.reached[target] }

func (l *lifecycle) getState() state {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}
