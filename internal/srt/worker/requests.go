//go:build linux || darwin

package worker

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Dead is closed when the worker's process has ended.
func (w *Worker) Dead() <-chan struct{} { return w.dead }

// Validate validates s against the installed srt's schema.
func (w *Worker) Validate(ctx context.Context, s settings.Settings) (problems []schema.Problem, err error) {
	text, _ := json.Marshal(s) // they have been marshalled before
	key := "validate" + string(text)
	if loadCached(w.cache, key, &problems) {
		return problems, nil
	}
	if err := w.launching.waitUntilDone(ctx); err != nil {
		return nil, err
	}
	m, err := w.callWorker(ctx, request{Op: "validate", Settings: &s})
	for _, issue := range m.Issues {
		problems = append(problems, schema.Problem{Pointer: issue.Pointer, Message: jsonfile.FormatPointer(issue.Pointer) + ": " + issue.Message})
	}
	if err == nil {
		storeCached(w.cache, key, problems)
	}
	return problems, err
}

// Init starts the proxy, once. The Spec's settings must be valid.
func (w *Worker) Init(ctx context.Context) error { return w.initializing.waitUntilDone(ctx) }

// WarmUp begins Init without waiting for it, or checks that a running proxy still responds.
func (w *Worker) WarmUp(ctx context.Context) (err error) {
	w.initializing.begin()
	if w.initialized.Load() {
		_, err = w.callWorker(ctx, request{Op: "flush"})
	}
	return err
}

// GetProxyPort returns the proxy's port on the host's loopback, for HTTP or for SOCKS.
func (w *Worker) GetProxyPort(ctx context.Context, socks bool) (port int, err error) {
	if err := w.Init(ctx); err != nil {
		return 0, err
	}
	// Otherwise a connection could arrive before its credential is registered, or block on a worker that has
	// stalled.
	if err := w.waitForBacklog(ctx); err != nil {
		return 0, err
	}
	if socks {
		return w.socksPort, nil
	}
	return w.httpPort, nil
}

// Evaluate has the proxy decide whether the client with the Proxy-Authorization value authorization
// may reach target, a host:port, without connecting to it. A denial is reported as for any
// connection. hasRequestRules means that the proxy must read each request to target. It requires IsKnown.
func (w *Worker) Evaluate(ctx context.Context, authorization, target string) (isAllowed, hasRequestRules bool, err error) {
	if err := w.Init(ctx); err != nil {
		return false, false, err
	}
	sent := w.startRequest(request{Op: "evaluate", Authorization: authorization, Target: target})
	if err := w.waitWithWatchdog(ctx, sent.replied, alwaysWait); err != nil {
		return false, false, err
	}
	return sent.reply.IsAllowed, sent.reply.HasRequestRules, nil
}

// GetProtectedNames returns the names that a newer srt always protects, or nil for one whose list is known.
func (w *Worker) GetProtectedNames(ctx context.Context) ([]string, error) {
	if w.IsKnown() {
		return nil, nil
	}
	if err := w.Init(ctx); err != nil {
		return nil, err
	}
	return w.protectedNames, nil
}

// IsKnown reports whether srtkit has been checked against this version's source. A newer srt may depend on
// behaviour that glue.mjs replaces.
func (i Info) IsKnown() bool { return host.CompareVersions(i.Version, host.PinnedVersion) <= 0 }

func (w *Worker) initializeProxy() error {
	if err := w.launching.waitUntilDone(context.Background()); err != nil {
		return err
	}
	known := w.IsKnown()
	w.hasChildren.Store(!known)
	m, err := w.callWorker(context.Background(), request{
		Op: "init", Settings: &w.spec.Settings, Token: w.token,
		Known: known, NoCertificates: known && w.spec.Settings.Network.TLSTerminate == nil,
	})
	w.httpPort, w.socksPort, w.protectedNames = m.HTTP, m.SOCKS, m.Protects
	w.recordProxyFiles()
	if err == nil {
		w.registerCredentials()
	} else if w.isLazy { // its sandboxes are running, and must not go on without a proxy
		w.killGroup()
	}
	w.initialized.Store(true)
	return w.classifyError(err)
}

// classifyError returns a BlockedError if err matches a known host failure, and otherwise err.
func (w *Worker) classifyError(err error) error {
	if err == nil || errors.Is(err, ErrDied) {
		return err
	}
	// The CLI exits with 1 on these.
	if blocked := host.Diagnose(w.CLI+" true", 1, err.Error()); blocked.Reason != settings.Unrecognised {
		return blocked
	}
	return err
}

// Flush returns once every violation so far has been delivered.
func (w *Worker) Flush() {
	if w.initialized.Load() {
		_, _ = w.callWorker(context.Background(), request{Op: "flush"}) // a dead or stalled worker has no more to say
	}
}
