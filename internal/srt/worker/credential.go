//go:build linux || darwin

package worker

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"strings"
)

// NotListed is srt's reason for refusing a host that no rule names.
const NotListed = "host is not on the allow list"

// Hooks are the callbacks for the proxy's events about one Credential.
type Hooks struct {
	OnDenial func(line string)        // must not wait
	Ask      func(target string) bool // about a host:port that no rule names; nil means no
}

// A Credential identifies one command to the proxy. It is secret, since it may carry grants.
type Credential struct {
	worker  *Worker
	id      string
	domains []string
	hooks   Hooks
}

func generateRandomHex(size int) string {
	random := make([]byte, size)
	_, _ = rand.Read(random) // it never fails
	return hex.EncodeToString(random)
}

// NewCredential makes a credential that may reach domains, beyond what the worker's own settings allow.
func (w *Worker) NewCredential(domains []string, hooks Hooks) *Credential {
	c := &Credential{w, generateRandomHex(18), domains, hooks} // as hex, then base64, it needs no escaping in a URL
	w.mu.Lock()
	defer w.mu.Unlock()
	w.credentials[c.id] = c
	// Proxy waits until Node has read this.
	c.sendUpdate("allow")
	return c
}

// sendUpdate sends op for the credential to the proxy. The worker's mu must be held.
func (c *Credential) sendUpdate(op string) {
	if c.worker.hasProxy && (len(c.domains) > 0 || c.hooks.Ask != nil) {
		c.worker.sendRequest(request{Op: op, Tag: c.id, Domains: c.domains, Asks: c.hooks.Ask != nil})
	}
}

// registerCredentials registers the credentials of running commands with a proxy that has just started.
func (w *Worker) registerCredentials() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hasProxy = true
	for _, c := range w.credentials {
		c.sendUpdate("allow")
	}
}

// Encoded returns the credential as it stands in the proxy variables.
func (c *Credential) Encoded() string { return base64.StdEncoding.EncodeToString([]byte(c.id)) }

// MatchesUser reports whether a client of the proxy gave this credential as its user name.
func (c *Credential) MatchesUser(user string) bool { return strings.HasSuffix(user, c.Encoded()) }

// Close withdraws the credential's grants.
func (c *Credential) Close() {
	c.worker.mu.Lock()
	defer c.worker.mu.Unlock()
	delete(c.worker.credentials, c.id)
	c.sendUpdate("forget")
}

// An approvalRequest is the proxy's query about a pending connection.
type approvalRequest struct {
	Number int
	Target string
}

func (p *process) answerApproval(q approvalRequest, c *Credential) {
	p.sendRequest(request{Op: "answer", Question: q.Number, Yes: c != nil && c.hooks.Ask != nil && c.hooks.Ask(q.Target)})
}
