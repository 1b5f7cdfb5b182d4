package guardproc

import (
	"bytes"
	"encoding/gob"
	"errors"
	"sync"
	"syscall"

	"github.com/srtkit/srtkit/internal/guard"
	"github.com/srtkit/srtkit/internal/policy/intercept"
	"github.com/srtkit/srtkit/internal/reexec/wire"
	"github.com/srtkit/srtkit/internal/violation"
)

// An op is what a message asks for, or tells.
type op int

const (
	opReply op = iota

	// The caller's requests.
	opStartGuard
	opSettleGuard
	opCloseGuard
	opFinishJournal
	opMakeProxies
	opSettleProxies
	opWaitForProxies

	// The guard's requests.
	opApprove
	opConnecting
	opMakeSocketPair
	opIntercept

	// Notifications, which get no reply, and are handled in order.
	firstNotification
	opCancel // the request whose ID is the Subject
	opDenied
	opAccessed
	opFailed
)

// A message has the fields of every op, since gob describes each type once and sends no zero value.
type message struct {
	Op      op
	ID      uint64 // of a request, and of its reply; 0 if it is to have none
	Subject uint64 // the guard or the proxies that it is about

	Spec      *guard.Spec
	Env       []string
	Expected  []op   // the events that the caller takes
	Guard     uint64 // that serves the sandbox which proxies are for, or 0
	Passed    passedFiles
	CommandID guard.CommandID
	Denial    violation.Denial
	Deeds     []accessEvent

	ConnectRequest guard.ConnectRequest
	ConnectResult  guard.ConnectResult
	Request        *intercept.Request
	Reply          intercept.Reply // its Files are in Passed and fds

	Yes, Decided bool
	Err          *remoteError

	fds []int
}

// passedFiles describes the descriptors of a message that are a command's.
type passedFiles struct{ Numbers, Wrapped, Private []int }

type accessEvent struct {
	CommandID guard.CommandID
	Deed      violation.Action
	Target    string
}

// A remoteError keeps the text and the errno of an error of the other process.
type remoteError struct {
	Text  string
	Errno syscall.Errno
}

func (e *remoteError) Error() string { return e.Text }

func (e *remoteError) Unwrap() error {
	if e.Errno == 0 {
		return nil
	}
	return e.Errno
}

func replyWithError(err error) message {
	if err == nil {
		return message{}
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return message{Err: &remoteError{err.Error(), errno}}
}

// ErrDied is the error of each request once the other process has gone.
var ErrDied = errors.New("the guard's process died")

// A peer is one end of the connection. Both ends are the same executable, and trust each other.
type peer struct {
	conn *wire.Conn
	// handle takes over the descriptors of a message, and the peer those of the reply.
	// It must not wait for a notification. canceled is closed if the requester gives up.
	handle func(m message, canceled <-chan struct{}) message
	dead   chan struct{}

	sending sync.Mutex
	encoded bytes.Buffer
	encoder *gob.Encoder

	mu       sync.Mutex
	lastID   uint64
	replies  map[uint64]chan message  // to this end's requests
	handling map[uint64]chan struct{} // the other end's, with what cancels each
	handlers sync.WaitGroup
}

func newPeer(fd int, handle func(message, <-chan struct{}) message) *peer {
	const maxSize = 1 << 30
	p := &peer{
		conn: wire.NewConn(fd, maxSize), handle: handle, dead: make(chan struct{}),
		replies: map[uint64]chan message{}, handling: map[uint64]chan struct{}{},
	}
	p.encoder = gob.NewEncoder(&p.encoded)
	return p
}

// sendMessage leaves the descriptors of m open. A failure ends the connection, which shows in every request.
func (p *peer) sendMessage(m message) {
	p.sending.Lock()
	defer p.sending.Unlock()
	p.encoded.Reset()
	if p.encoder.Encode(&m) != nil || p.conn.Send(&wire.Payload{Data: p.encoded.String(), Files: m.fds}) != nil {
		p.conn.Close()
	}
}

// sendRequest returns the reply to m. Once cancel is closed, the other end is asked to give up.
func (p *peer) sendRequest(m message, cancel <-chan struct{}) (message, error) {
	replies := make(chan message, 1)
	p.mu.Lock()
	p.lastID++
	m.ID = p.lastID
	p.replies[m.ID] = replies
	p.mu.Unlock()
	p.sendMessage(m)
	for {
		select {
		case <-cancel:
			p.sendMessage(message{Op: opCancel, Subject: m.ID})
			cancel = nil
			continue
		case m = <-replies:
		case <-p.dead:
			if len(replies) == 0 {
				return message{}, ErrDied
			}
			m = <-replies
		}
		if m.Err != nil {
			return m, m.Err
		}
		return m, nil
	}
}

// serveMessages dispatches messages until the connection ends. Then it cancels the requests that are being handled.
func (p *peer) serveMessages() {
	var received bytes.Buffer
	decoder := gob.NewDecoder(&received)
	for {
		frame, err := p.conn.Receive()
		payload, isPayload := frame.(*wire.Payload)
		if !isPayload {
			break
		}
		received.WriteString(payload.Data)
		var m message
		if decoder.Decode(&m) != nil {
			break
		}
		if err != nil { // there was no room for its descriptors
			m.Err = replyWithError(err).Err
		} else {
			m.fds = payload.Files
		}
		p.dispatchMessage(m)
	}
	p.conn.Close()
	close(p.dead)
	p.mu.Lock()
	defer p.mu.Unlock()
	for id := range p.handling {
		p.cancelRequest(id)
	}
}

func (p *peer) cancelRequest(id uint64) {
	if canceled := p.handling[id]; canceled != nil {
		close(canceled)
		delete(p.handling, id)
	}
}

func (p *peer) dispatchMessage(m message) {
	if m.Op > firstNotification && m.Op != opCancel {
		p.handle(m, nil)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch m.Op {
	case opReply:
		p.replies[m.ID] <- m
		delete(p.replies, m.ID)
	case opCancel:
		p.cancelRequest(m.Subject)
	default:
		canceled := make(chan struct{})
		p.handling[m.ID] = canceled
		p.handlers.Go(func() { p.serveRequest(m, canceled) })
	}
}

func (p *peer) serveRequest(request message, canceled <-chan struct{}) {
	reply := message{Err: request.Err}
	if request.Err == nil {
		reply = p.handle(request, canceled)
	}
	if request.ID != 0 {
		reply.ID = request.ID
		p.sendMessage(reply)
	}
	wire.CloseAll(reply.fds)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.handling, request.ID)
}

// A registry holds values by ID. It is safe for concurrent use.
type registry[T any] struct{ byID sync.Map }

func (r *registry[T]) add(id uint64, value *T) { r.byID.Store(id, value) }
func (r *registry[T]) remove(id uint64)        { r.byID.Delete(id) }

// get returns nil for an ID that is not there.
func (r *registry[T]) get(id uint64) *T {
	value, _ := r.byID.Load(id)
	found, _ := value.(*T)
	return found
}

func (r *registry[T]) list() (values []*T) {
	for _, value := range r.byID.Range {
		values = append(values, value.(*T))
	}
	return values
}
