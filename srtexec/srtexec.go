// Package srtexec runs commands inside Anthropic's sandbox runtime, srt. Its
// constructors return a real [exec.Cmd], which behaves as with os/exec.
//
// # Run a command
//
// [Command] needs no set-up. Its policy is the user's settings file, or else no
// network and no writes:
//
//	out, err := srtexec.Command("git", "log", "-1").Output()
//
// # Choose a policy
//
// [New] takes [Settings], written in Go or read with [ReadSettings]. Each
// command of the [Sandbox] gets a fresh sandbox under that policy.
//
// # Build, test and commit
//
// A [Preset] adds what a toolchain needs to the policy. [OpenBranch] gives
// commands a private checkout, from which only their commits come back.
//
// # Share a sandbox
//
// [Sandbox.Open] starts an [Instance], whose commands see each other's files,
// processes and ports, and start several times faster.
//
// # Learn why a command failed
//
// A blocked host, bad settings or a missing program is an error from New or
// Start. If the sandbox fails later, the command exits with [FailureStatus] and
// one line on stderr. [Inspect] tells that from the command's own failure, and
// lists what was denied.
package srtexec

import (
	"context"
	"net"
	"os/exec"

	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Config describes a Sandbox. Its main fields are Settings, Presets, Dir, AllowEnv
// and Env. [settings.Config] documents them all:
//
//	go doc github.com/srtkit/srtkit/srtexec/settings.Config
type Config settings.Config

// Limits has the fields Memory, CPU and Procs. Exceeding one ends the sandbox with [ErrLimit].
type Limits = settings.Limits

func (c Config) toPolicy() policy.Config { return policy.Config{Config: settings.Config(c)} }

// A Sandbox makes commands that run under one policy. It is safe for concurrent use.
type Sandbox struct {
	broker *command.Broker
}

// New has the installed srt validate the settings, and starts a sandbox to learn
// whether this host can. If not, the error is [ErrEnvironmentBlocked].
func New(config Config) (*Sandbox, error) {
	b, err := command.New(config.toPolicy())
	if err != nil {
		return nil, command.PrefixError(err)
	}
	if _, err := b.Check(context.Background()); err != nil {
		_ = b.Close() // it has no commands to fail
		return nil, command.PrefixError(err)
	}
	return &Sandbox{b}, nil
}

// Command is [exec.Command] in a fresh sandbox. Relative paths in the policy
// are relative to the command's Dir.
//
// Env starts as a short list, so that the caller's tokens stay out: see
// Config.AllowEnv. Path and Args[0] name srtexec's launcher. Set Args[0] if
// you like, but leave Path alone.
func (s *Sandbox) Command(name string, arg ...string) *exec.Cmd {
	return s.CommandContext(context.Background(), name, arg...)
}

// CommandContext is [exec.CommandContext] in a fresh sandbox.
func (s *Sandbox) CommandContext(ctx context.Context, name string, arg ...string) *exec.Cmd {
	return s.broker.Command(ctx, name, arg)
}

// Close ends the Sandbox's commands and instances, and returns once nothing is
// left of them. A program that exits without it leaves nothing either.
func (s *Sandbox) Close() error { return command.PrefixError(s.broker.Close()) }

// An Instance is one live sandbox. Its commands share files, processes and
// loopback, so they are not protected from each other. It is safe for concurrent use.
type Instance command.Broker

func (i *Instance) getBroker() *command.Broker { return (*command.Broker)(i) }

// Open starts an Instance. Relative paths in the policy are relative to dir,
// which is also the default Dir of its commands; "" means Config.Dir. The
// context bounds only the start.
func (s *Sandbox) Open(ctx context.Context, dir string) (*Instance, error) {
	b, err := s.broker.Open(ctx, dir)
	if err != nil {
		return nil, command.PrefixError(err)
	}
	return (*Instance)(b), nil
}

// Command is [Sandbox.Command] inside the Instance. Killing or cancelling the
// command ends all that it started (on macOS, its process group). If it ends by
// itself, children that outlive it run until Close.
func (i *Instance) Command(name string, arg ...string) *exec.Cmd {
	return i.CommandContext(context.Background(), name, arg...)
}

// CommandContext is [exec.CommandContext] inside the Instance.
func (i *Instance) CommandContext(ctx context.Context, name string, arg ...string) *exec.Cmd {
	return i.getBroker().Command(ctx, name, arg)
}

// DialContext connects to a TCP server on the Instance's own loopback. It fits
// [net/http.Transport.DialContext].
func (i *Instance) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := i.getBroker().Dial(ctx, network, addr)
	return conn, command.PrefixError(err)
}

// Close ends every process in the Instance. If the Instance had already died,
// the error says why.
func (i *Instance) Close() error { return command.PrefixError(i.getBroker().Close()) }
