package fake

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
)

// A Request is the record of one HTTP request.
type Request struct {
	Method, Host, Path, Query string
	Header                    http.Header
	Body                      []byte
}

// A requestLog keeps requests, with up to MaxRecorded bytes of their bodies in all.
type requestLog struct {
	mu        sync.Mutex
	requests  []*Request
	byteCount int
}

// addRequest records r, and returns the writer for its body.
func (l *requestLog) addRequest(r *http.Request) io.Writer {
	l.mu.Lock()
	defer l.mu.Unlock()
	record := &Request{Method: r.Method, Host: r.Host, Path: r.URL.Path, Query: r.URL.RawQuery, Header: r.Header.Clone()}
	l.requests = append(l.requests, record)
	return bodyRecorder{l, record}
}

type bodyRecorder struct {
	log     *requestLog
	request *Request
}

func (b bodyRecorder) Write(data []byte) (int, error) {
	b.log.mu.Lock()
	defer b.log.mu.Unlock()
	b.log.byteCount += len(data)
	if b.log.byteCount <= MaxRecorded {
		b.request.Body = append(b.request.Body, data...)
	}
	return len(data), nil
}

// ListRequests returns the requests of normal runs in the order of their arrival. An error means that bodies are incomplete.
func (s *Server) ListRequests() (requests []Request, err error) {
	s.acceptor.flushBacklog()
	s.requests.mu.Lock()
	defer s.requests.mu.Unlock()
	for _, r := range s.requests.requests {
		copied := *r
		copied.Header, copied.Body = r.Header.Clone(), slices.Clone(r.Body)
		requests = append(requests, copied)
	}
	if s.requests.byteCount > MaxRecorded {
		err = fmt.Errorf("the request bodies are incomplete, since they exceed %d MiB in all", MaxRecorded>>20)
	}
	return requests, err
}
