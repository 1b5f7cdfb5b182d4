//go:build linux || darwin

package sandbox

import (
	"context"
	"runtime/debug"

	"github.com/srtkit/srtkit/internal/advice"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/internal/srt/wrap"
	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// The methods of Process in this file accept a nil receiver, for a command whose
// result has been returned while its background children still run.

// findProcess returns the command with commandID, or nil.
func (s *Sandbox) findProcess(commandID uint64) *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byCommandID[commandID]
}

// findTunnelOwner returns the command that has connected to a relayed loopback port without
// the guard seeing it. The connection does not identify it, so this is nil unless there is only one.
func (s *Sandbox) findTunnelOwner() *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.processes) == 1 {
		for _, p := range s.processes {
			return p
		}
	}
	return nil
}

// newCredential returns a proxy credential for the command that owner returns.
func (s *Sandbox) newCredential(owner func() *Process) *worker.Credential {
	hooks := worker.Hooks{OnDenial: func(line string) { owner().recordProxyDenial(line) }}
	if s.spec.AsksAboutHosts {
		hooks.Ask = func(target string) bool { return s.approveHost(owner(), target) }
	}
	return s.worker.NewCredential(s.factory.domains, hooks)
}

// recordConnection records a connection to target that the proxy made for the credential in user.
func (s *Sandbox) recordConnection(user, target string) {
	owner := s.findTunnelOwner()
	s.mu.Lock()
	for _, p := range s.processes {
		if p.credential.MatchesUser(user) {
			owner = p
		}
	}
	s.mu.Unlock()
	owner.recordAccess(violation.Reached, target)
}

func (p *Process) recordAccess(action violation.Action, target string) {
	if observe := AccessObserver.Load(); observe != nil {
		(*observe)(action, target)
	}
	if p != nil {
		p.record.Add(action, target)
	}
}

// recordDenial skips wrap.SSHConfig, which every run of ssh lists, unless the user's own rule hides it.
func (p *Process) recordDenial(d violation.Denial) {
	isSSHConfig := d.Kind == settings.DeniedRead && d.Target == wrap.SSHConfig
	if !isSSHConfig || p != nil && paths.IsWithinAny(d.Target, p.sandbox.spec.Filesystem.Literal.DenyRead) {
		p.addDenial(d, d.Target)
	}
}

func (p *Process) recordProxyDenial(line string) {
	p.addDenial(violation.Denial{Violation: violation.Parse(line)}, line)
}

// addDenial reports d, unless ignoreViolations matches text.
func (p *Process) addDenial(d violation.Denial, text string) {
	if observe := DenialObserver.Load(); observe != nil {
		(*observe)(d.Violation)
	}
	if p != nil {
		p.log.Add(p.sandbox.addAdvice(d), text)
	}
}

func (s *Sandbox) addAdvice(d violation.Denial) settings.Violation {
	return advice.Situation{
		Dir: s.spec.Dir, Home: s.spec.Home, GitDirs: s.gitDirs(), Temp: s.tmp, Presets: s.spec.Presets, OnBranch: s.spec.Checkout != "",
	}.AddAdvice(d)
}

// recoverCallback keeps a panic in one of the caller's callbacks from ending the program.
func (s *Sandbox) recoverCallback(name string) {
	if cause := recover(); cause != nil {
		s.debugf("%s panicked: %v: %s", name, cause, debug.Stack())
	}
}

// requestApproval calls Approve for d. decided is false if the command or its context ends first.
func (p *Process) requestApproval(d violation.Denial) (yes, decided bool) {
	if p == nil {
		return false, false
	}
	ctx, cancel := context.WithCancel(p.command.Context)
	defer cancel()
	answer := make(chan bool, 1)
	go func() {
		defer close(answer)
		defer p.sandbox.recoverCallback("Approve")
		answer <- p.sandbox.approve(ctx, p.command.Cmd, p.sandbox.addAdvice(d))
	}()
	select {
	case yes = <-answer:
		decided = ctx.Err() == nil
	case <-ctx.Done():
	case <-p.Exited:
	case <-p.sandbox.onState(stateStopping):
	}
	return yes && decided, decided
}

// An approval is Approve's answer about one host.
type approval struct {
	given chan struct{}
	yes   bool
}

// approveHost asks about each host:port once.
func (s *Sandbox) approveHost(p *Process, target string) bool {
	s.mu.Lock()
	v, asked := s.approvals[target]
	if !asked {
		v = &approval{given: make(chan struct{})}
		s.approvals[target] = v
	}
	s.mu.Unlock()
	if asked {
		<-v.given
		return v.yes
	}
	defer close(v.given)
	var decided bool
	v.yes, decided = p.requestApproval(violation.Denial{Violation: violation.New(settings.DeniedConnect, target, violation.HostNotListed)})
	if !decided {
		s.mu.Lock()
		delete(s.approvals, target)
		s.mu.Unlock()
	}
	return v.yes
}

func (s *Sandbox) flushViolations() {
	if s.relay.WasUsed() || !hasNetworkNamespace {
		s.worker.Flush()
	}
}
