//go:build linux || darwin

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/sandbox/usage"
	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Workers is the process's pool of srt workers.
var Workers = &worker.Pool{IdleTimeout: 30 * time.Second, OnEmpty: trimWatches}

// A Factory makes sandboxes under one policy.
type Factory struct {
	config     policy.Config
	workerSpec worker.Spec
	domains    []string    // granted to each command, rather than to the whole worker
	valid      atomic.Bool // srt has accepted the settings
	hasStarted atomic.Bool // a sandbox has started under them

	mu       sync.Mutex
	closed   bool
	live     map[*Sandbox]bool
	unpin    map[worker.Key]func(stop bool)
	cleanups map[*func()]bool // see addCleanup

	// These are for refilling the pool.
	lastPlan    *plan
	lastWorker  *worker.Worker
	refillTimer *time.Timer
	trimsSeen   int // guarded by pool's mutex
}

// NewFactory checks what it can without starting anything.
func NewFactory(config policy.Config) (*Factory, error) {
	s, err := cloneAndCheck(config.Settings)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(usage.ValidateLimits(config.Limits), checkSupport(config)); err != nil {
		return nil, err
	}
	if err := CheckGuardSupport(); err != nil && (config.RequireGuard || config.Journal) {
		return nil, host.NewBlockedError(settings.GuardUnavailable, "seccomp", -1, err.Error())
	}
	config.Settings = s
	config.Home = cmp.Or(config.Home, host.Home())
	if config.Home == "" {
		return nil, errors.New("there is no home directory for ~ to mean; set HOME or Config.Home")
	}
	config.Home, err = filepath.Abs(config.Home)
	if err != nil {
		return nil, err
	}
	f := &Factory{config: config, live: map[*Sandbox]bool{}, unpin: map[worker.Key]func(bool){}, cleanups: map[*func()]bool{}}
	f.workerSpec.CLIs, err = host.FindCLI(config.CLIPath)
	if err != nil {
		return nil, explainNesting(err)
	}
	if config.Debug != nil {
		f.workerSpec.Debug = &f.config.Debug
	}
	f.valid.Store(hasOnlyPlainPaths(s))
	f.workerSpec.Settings, f.domains = splitWorkerSettings(s, config.Home)
	return f, nil
}

// Home returns what ~ means.
func (f *Factory) Home() string { return f.config.Home }

// acquireWorker returns a running worker for commands with env.
func (f *Factory) acquireWorker(ctx context.Context, env []string) (*worker.Worker, error) {
	spec := f.workerSpec
	spec.Masked = getMaskedValues(f.config.Settings.Credentials, env)
	key := spec.Key()
	f.mu.Lock()
	closed := f.closed
	if !closed && f.unpin[key] == nil {
		f.unpin[key] = Workers.Pin(key)
	}
	f.mu.Unlock()
	if closed {
		return nil, ErrClosed
	}
	w, err := Workers.Acquire(ctx, spec)
	return w, explainNesting(err)
}

// validateSettings has srt validate the settings, once, and starts the proxy if it will be needed.
func (f *Factory) validateSettings(ctx context.Context, w *worker.Worker) (err error) {
	if !f.valid.Load() {
		var problems []schema.Problem
		problems, err = w.Validate(ctx, f.config.Settings)
		if problems != nil {
			err = settingsfile.NewValidationError(f.config.Settings, problems)
		}
		f.valid.Store(err == nil)
	}
	// Without a host to reach, the proxy is started only if a command connects to it.
	if err == nil && (f.config.HasAllowedHosts() || f.config.AsksAboutHosts()) {
		err = w.WarmUp(ctx)
	}
	return explainNesting(err)
}

// explainNesting replaces a BlockedError with InsideSandbox if the process runs inside another srt.
func explainNesting(err error) error {
	var blocked *settings.BlockedError
	if os.Getenv("SANDBOX_RUNTIME") != "" && errors.As(err, &blocked) {
		return host.NewBlockedError(settings.InsideSandbox, blocked.Command, blocked.ExitCode, blocked.Detail)
	}
	return err
}

// Check has srt validate the settings, and verifies that this host can run a
// sandbox, by starting one unless the worker already has.
func (f *Factory) Check(ctx context.Context) (worker.Info, error) {
	return worker.Retry(func() (worker.Info, error) { return f.checkHost(ctx) })
}

func (f *Factory) checkHost(ctx context.Context) (worker.Info, error) {
	w, err := f.acquireWorker(ctx, os.Environ())
	if err != nil {
		return worker.Info{}, err
	}
	defer w.Release()
	if err := f.validateSettings(ctx, w); err != nil || w.Verified.Load() || SkipProbe.Load() {
		return w.Info, err
	}
	return w.Info, f.probeHost(ctx, w)
}

// probeHost starts a sandbox with no rules, whose failure can only be the host's.
func (f *Factory) probeHost(ctx context.Context, w *worker.Worker) error {
	s := newSandbox(f, w, plan{spec: policy.NewBaseSpec(f.config)})
	err := explainNesting(s.startRootProcess(ctx))
	if err == nil {
		err = s.handshakeAgent(ctx)
	}
	s.tearDown(ErrClosed)
	var exit *launchError
	if errors.As(err, &exit) && exit.code >= 0 {
		return explainNesting(host.Diagnose(exit.command, exit.code, exit.output))
	}
	return err
}

// Start starts a sandbox.
//
// Once one sandbox has worked under this policy, Start no longer waits for the
// agent, so that a launcher can start meanwhile. Ready does.
func (f *Factory) Start(ctx context.Context, launch Launch) (*Sandbox, error) {
	return worker.Retry(func() (*Sandbox, error) { return f.startSandbox(ctx, launch) })
}

// registerSandbox returns a sandbox that holds w, and that Close will stop.
func (f *Factory) registerSandbox(w *worker.Worker, p plan) (*Sandbox, error) {
	s := newSandbox(f, w, p)
	s.masked = getMaskedValues(f.config.Settings.Credentials, p.launch.Env)
	s.cleanups = append(s.cleanups, w.Release)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.live[s] = true
	if f.closed {
		return s, ErrClosed
	}
	return s, nil
}

func (f *Factory) startSandbox(ctx context.Context, launch Launch) (*Sandbox, error) {
	w, err := f.acquireWorker(ctx, launch.Env)
	if err != nil {
		return nil, err
	}
	var p plan
	err = f.validateSettings(ctx, w)
	if err == nil {
		p, err = f.compilePlan(ctx, w, launch)
	}
	if err != nil {
		w.Release()
		return nil, err
	}
	if s := f.takeFromPool(w, p); s != nil {
		w.Release() // the pooled sandbox holds its own reference
		return s, nil
	}
	s, err := f.registerSandbox(w, p)
	if err == nil {
		err = explainNesting(s.startRootProcess(ctx))
	}
	if err == nil && f.hasStarted.Load() {
		go s.handshakeAndSupervise(ctx)
		return s, nil
	} else if err == nil {
		err = s.handshakeAgent(ctx)
	}
	var exit *launchError
	if errors.As(err, &exit) {
		if blocked := f.probeHost(ctx, w); errors.Is(blocked, settings.ErrEnvironmentBlocked) {
			err = blocked
		}
	}
	if err != nil {
		s.tearDown(err)
		return nil, err
	}
	f.hasStarted.Store(true)
	go s.superviseUntilStopped()
	return s, nil
}

// Close ends every sandbox.
func (f *Factory) Close() {
	f.mu.Lock()
	live, unpin := slices.Collect(maps.Keys(f.live)), f.unpin
	f.closed, f.unpin = true, nil
	f.mu.Unlock()
	closePooled(func(s *pooledSandbox) bool { return s.factory == f })
	for _, s := range live {
		s.Stop(ErrClosed)
	}
	for _, s := range live {
		<-s.onState(stateRemoved)
	}
	f.mu.Lock()
	cleanups := f.cleanups
	f.cleanups = nil
	f.mu.Unlock()
	for cleanup := range cleanups {
		(*cleanup)()
	}
	for _, undo := range unpin {
		undo(!f.config.KeepWorker)
	}
}
