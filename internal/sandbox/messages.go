//go:build linux || darwin

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/reexec/wire"
)

// agentTimeout is how long an agent may take to answer. A command can stop it.
const agentTimeout = 10 * time.Second

// The failures of an agent. Each wraps ErrStopped.
var (
	errDied         error = diedError{}
	errUnresponsive       = fmt.Errorf("%w: the agent did not answer within %v", ErrStopped, agentTimeout)
	errMalformed          = fmt.Errorf("%w: the agent sent a %w", ErrStopped, wire.ErrMalformed)
)

// wrapStopped returns the error of a sandbox that is stopped for a cause, or nil if there is none.
func wrapStopped(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrStopped, cause)
}

type diedError struct{}

func (diedError) Error() string { return "the sandbox died" }
func (diedError) Unwrap() error { return ErrStopped }

// readAgent dispatches the agent's messages, none of which can be trusted.
func (s *Sandbox) readAgent() error {
	for {
		m, err := s.conn.Receive()
		if errors.Is(err, wire.ErrMalformed) {
			return errMalformed
		} else if errors.Is(err, syscall.EMFILE) {
			return fmt.Errorf("%w: %w", ErrStopped, err)
		} else if err != nil {
			return errDied
		}
		identified, ok := m.(wire.Identified)
		if !ok {
			wire.CloseDescriptors(m)
			return errMalformed
		}
		if s.deliverReply(identified) {
			continue
		}
		wire.CloseDescriptors(m)
		s.mu.Lock()
		p := s.processes[identified.GetID()]
		s.mu.Unlock()
		if p != nil {
			p.handleMessage(m)
		}
	}
}

// deliverReply passes m to the callAgent that waits for it, if there is one.
func (s *Sandbox) deliverReply(m wire.Identified) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := s.replies[m.GetID()]
	if reply == nil {
		return false
	}
	delete(s.replies, m.GetID())
	reply <- m
	return true
}

func (s *Sandbox) newID() wire.ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	return s.serial
}

func (s *Sandbox) sendToAgent(m wire.Message) {
	err := s.conn.SendWithDeadline(time.Now().Add(agentTimeout), m)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.Stop(errUnresponsive)
	} else if err != nil {
		s.Stop(fmt.Errorf("%w: %w", errDied, err))
	}
}

// exchangeMessage sends m and returns the reply, or nil if ctx or the sandbox ends first.
func (s *Sandbox) exchangeMessage(ctx context.Context, m wire.Identified) (reply wire.Message) {
	replies := make(chan wire.Message, 1)
	s.mu.Lock()
	s.replies[m.GetID()] = replies
	s.mu.Unlock()
	s.sendToAgent(m)
	select {
	case reply = <-replies:
	case <-ctx.Done():
	case <-s.onState(stateStopping):
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.replies, m.GetID())
	if len(replies) > 0 {
		reply = <-replies
	}
	return reply
}

// callAgent sends m and returns the agent's reply. One of another type stops the sandbox.
func callAgent[Reply wire.Message](ctx context.Context, s *Sandbox, m wire.Identified) (none Reply, err error) {
	if err := cmp.Or(context.Cause(ctx), s.Err()); err != nil {
		return none, err
	}
	switch reply := s.exchangeMessage(ctx, m).(type) {
	case Reply:
		return reply, nil
	case nil:
		return none, cmp.Or(context.Cause(ctx), s.Err())
	case *wire.Failed:
		if reply.Errno != 0 {
			return none, reply.Errno
		}
		return none, errors.New(printable.EscapeLine(reply.Reason))
	default:
		wire.CloseDescriptors(reply)
		s.Stop(errMalformed)
		return none, s.Err()
	}
}

// callAgentWithTimeout is callAgent for a request that the agent must answer within agentTimeout.
func callAgentWithTimeout[Reply wire.Message](s *Sandbox, m wire.Identified) (Reply, error) {
	<-s.onState(stateReady)
	defer time.AfterFunc(agentTimeout, func() { s.Stop(errUnresponsive) }).Stop()
	return callAgent[Reply](context.Background(), s, m)
}
