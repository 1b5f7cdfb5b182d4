//go:build linux || darwin

package worker

import (
	"bufio"
	"bytes"
	"context"

	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// noWaiter is the ID of a request whose reply only shows that the worker lives.
const noWaiter = -1

type request struct {
	ID       int                `json:"id,omitzero"`
	Op       string             `json:"op"`
	Settings *settings.Settings `json:"settings,omitzero"`
	Tag      string             `json:"tag,omitzero"`
	Domains  []string           `json:"domains,omitzero"`
	Dir      string             `json:"dir,omitzero"`
	Home     string             `json:"home,omitzero"`
	Masked   map[string]*string `json:"masked,omitzero"`

	Target        string `json:"target,omitzero"`
	Authorization string `json:"authorization,omitzero"`

	Token    string `json:"token,omitzero"`
	Asks     bool   `json:"asks,omitzero"`
	Question int    `json:"question,omitzero"`
	Yes      bool   `json:"yes,omitzero"`

	Known          bool `json:"known,omitzero"`
	NoCertificates bool `json:"noCertificates,omitzero"`
}

// A message is a reply if it has an ID, and otherwise a notification.
type message struct {
	ID                         int
	Error                      string
	Issues                     []struct{ Pointer, Message string }
	HTTP, SOCKS                int
	Protects                   []string
	Line, Mounts               string
	IsAllowed, HasRequestRules bool

	Hello          *Info
	Began          int // the ID of a request that is now being worked on
	Tag, Violation string
	Question       *approvalRequest
}

// A process is one running Node.
type process struct {
	Info
	cmd    *exec.Cmd
	output *tailBuffer
	hello  chan Info
	dead   chan struct{}

	requests    pipeWriter
	launched    atomic.Bool  // cmd is set
	lineCount   atomic.Int64 // how many lines it has sent
	initialized atomic.Bool  // it has loaded srt, so it should reply promptly
	stalled     atomic.Bool  // it has been unresponsive at least once
	hasChildren atomic.Bool

	mu          sync.Mutex
	serial      int
	waiting     map[int]*pendingRequest
	credentials map[string]*Credential
	hasProxy    bool // the proxy is running, so credentials can be registered
}

// A pendingRequest is a request that awaits its reply.
type pendingRequest struct {
	began   atomic.Bool
	replied chan struct{}
	reply   message // after replied
}

func (p *process) readMessages(stdout io.Reader) {
	for lines := bufio.NewReader(stdout); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		var m message
		if data, ours := bytes.CutPrefix(line, []byte("srtkit ")); !ours || json.Unmarshal(data, &m) != nil {
			_, _ = p.output.Write(line)
			continue
		}
		p.lineCount.Add(1)
		p.mu.Lock()
		answered, began, credential := p.waiting[m.ID], p.waiting[m.Began], p.credentials[m.Tag]
		delete(p.waiting, m.ID)
		p.mu.Unlock()
		switch {
		case answered != nil:
			answered.reply = m
			close(answered.replied)
		case began != nil:
			began.began.Store(true)
		case m.Question != nil:
			go p.answerApproval(*m.Question, credential)
		case credential != nil:
			credential.hooks.OnDenial(m.Violation)
		case m.Hello != nil:
			p.hello <- *m.Hello
		}
	}
}

// sendRequest writes a request. A dead worker shows in p.dead.
func (p *process) sendRequest(r request) {
	line, _ := json.Marshal(r) // the settings have been marshalled before
	p.requests.enqueueLine(append(line, '\n'))
}

// startRequest sends a request that has a reply.
func (p *process) startRequest(r request) *pendingRequest {
	sent := &pendingRequest{replied: make(chan struct{})}
	p.mu.Lock()
	p.serial++
	r.ID, p.waiting[p.serial] = p.serial, sent
	p.mu.Unlock()
	p.sendRequest(r)
	return sent
}

// waitForReply waits for the reply to sent. Once the worker has begun that request, a stall does not end the
// wait: the request is its cause, and would stall another worker too.
func (p *process) waitForReply(ctx context.Context, sent *pendingRequest) (message, error) {
	if err := p.waitWithWatchdog(ctx, sent.replied, sent.began.Load); err != nil {
		return message{}, err
	}
	if sent.reply.Error != "" {
		return sent.reply, errors.New(sent.reply.Error)
	}
	return sent.reply, nil
}

func (p *process) callWorker(ctx context.Context, r request) (message, error) {
	return p.waitForReply(ctx, p.startRequest(r))
}

// killGroup ends the process with its group, which holds Node if srt is a shim.
func (p *process) killGroup() {
	if p.launched.Load() && p.cmd.Process.Signal(syscall.Signal(0)) == nil {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
	}
}

func (p *process) stopAndWait() {
	p.killGroup()
	_ = p.requests.pipe.Close()
	<-p.dead
}

// A tail keeps the end of what is written to it.
type tailBuffer struct {
	copy io.Writer // may be nil
	mu   sync.Mutex
	last []byte
}

func (t *tailBuffer) Write(b []byte) (int, error) {
	const keep = 2000
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = append(t.last, b...)
	t.last = t.last[max(0, len(t.last)-keep):]
	if t.copy != nil {
		_, _ = t.copy.Write(b) // a broken log must not stop the worker
	}
	return len(b), nil
}

func (t *tailBuffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(bytes.TrimSpace(t.last))
}
