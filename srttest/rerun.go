package srttest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

// rerunVar is set in the process that Inside starts. That process reads a request
// from one pipe, and then sends messages on another. The request holds secrets, so
// it is not in the environment.
const rerunVar = "SRTKIT_INTERNAL_RERUN"

const fromHostFD, toHostFD = 3, 4

// An order tells a second run of the test binary which body to run, and what
// the first run's boxes and fixtures were, so that it uses those.
type rerunRequest struct {
	Inside stepID
	Dir    string
	Steps  map[string][]*step
}

// A verdict is how far a rerun has come.
type verdict int

const (
	neverRan verdict = iota
	failedEarlier
	running
	passed
	skipped
	failed
)

// A message gives a verdict, or asks for a server's hits and is answered with a number.
type message struct {
	Verdict verdict `json:",omitzero"`
	HitsOf  *stepID `json:",omitzero"`
}

// A rerunClient is the rerun's end of the pipes.
type rerunClient struct {
	rerunRequest
	inBody atomic.Bool

	mu       sync.Mutex
	fromHost *json.Decoder
	toHost   *json.Encoder
}

// rerun is nil in an ordinary run.
var rerun = newRerunClient()

func newRerunClient() *rerunClient {
	if os.Getenv(rerunVar) == "" {
		return nil
	}
	_ = os.Unsetenv(rerunVar)
	syscall.CloseOnExec(fromHostFD)
	syscall.CloseOnExec(toHostFD)
	r := &rerunClient{fromHost: json.NewDecoder(os.NewFile(fromHostFD, "fromHost")), toHost: json.NewEncoder(os.NewFile(toHostFD, "toHost"))}
	mustReachHost(r.fromHost.Decode(&r.rerunRequest))
	_ = os.Chdir(r.Dir) // A test starts in its package's directory, unless the policy hides that.
	return r
}

func mustReachHost(err error) {
	if err != nil {
		panic(fmt.Sprint("srttest: Inside lost its pipe to the host: ", err))
	}
}

func (r *rerunClient) sendVerdict(v verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	mustReachHost(r.toHost.Encode(message{Verdict: v}))
}

// findStep returns the first run's next step with key. Its Number is -1 if there is none.
func (r *rerunClient) findStep(test, key string) stepID {
	r.mu.Lock()
	defer r.mu.Unlock()
	index := slices.IndexFunc(r.Steps[test], func(s *step) bool { return s.Key == key && !s.isReplayed })
	if index >= 0 {
		r.Steps[test][index].isReplayed = true
	}
	return stepID{test, index}
}

// getHits gives the code before the body the answers that it had the first time,
// and the body the count as it is now.
func (r *rerunClient) getHits(server stepID, callSite string) (hits int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier := r.Steps[server.Test][server.Number].Hits
	if len(earlier[callSite]) > 0 && !r.inBody.Load() {
		hits = earlier[callSite][0]
		earlier[callSite] = earlier[callSite][1:]
		return hits
	}
	mustReachHost(r.toHost.Encode(message{HitsOf: &server}))
	mustReachHost(r.fromHost.Decode(&hits))
	return hits
}

// serveRerun makes cmd a rerun, and is the host's end of its pipes. Once cmd has
// ended, the returned function gives its last verdict.
func serveRerun(cmd *exec.Cmd, request []byte) (waitForVerdict func() verdict, err error) {
	childIn, out, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	in, childOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, childIn.Close(), out.Close())
	}
	cmd.ExtraFiles = []*os.File{childIn, childOut}
	cmd.Env = append(cmd.Env, rerunVar+"=1")
	last := make(chan verdict)
	go func() {
		defer in.Close()
		defer out.Close()
		_, _ = out.Write(request) // A rerun that does not read it has no verdict.
		last <- serveMessages(json.NewDecoder(in), json.NewEncoder(out))
	}()
	return func() verdict {
		_ = childIn.Close()
		_ = childOut.Close()
		return <-last
	}, nil
}

func serveMessages(in *json.Decoder, out *json.Encoder) (last verdict) {
	for {
		var m message
		err := in.Decode(&m)
		if err != nil {
			return last
		}
		if m.HitsOf == nil {
			last = m.Verdict
			continue
		}
		hits := 0
		recordedSteps.withStep(*m.HitsOf, func(s *step) {
			if s.getHits != nil {
				hits = s.getHits()
			}
		})
		_ = out.Encode(hits) // The next read fails too.
	}
}
