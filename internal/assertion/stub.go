package assertion

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/internal/assertion/stub"
	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/internal/sandbox"
)

// handlerTimeout bounds the wait for the handlers of a stub that is being removed.
const handlerTimeout = 5 * time.Second

// A StubHandler serves one call. runOriginal runs the real program for the call that it is given.
type StubHandler func(call stub.Call, runOriginal func(stub.Call) int) int

// A StubCall is the record of one call of a stub.
type StubCall struct {
	Args, Env []string
	Dir       string
	Stdin     *capture.Buffer
	ExitCode  int // -1 until the handler has returned
}

// A commandStub is the state of a Fixture that replaces a program.
type commandStub struct {
	name      string
	handler   StubHandler
	locations []*stubLocation

	mu         sync.Mutex
	calls      []*StubCall // without those of control runs and probes
	totalCount int         // with those
	running    int
	failure    error // the first since takeFailure
}

// NewStub replaces the program called name, a file name or a path, with handler. A nil handler exits with 0.
func (b *Box) NewStub(name string, handler StubHandler) (*Fixture, error) {
	err := sandbox.CheckGuardSupport()
	if err != nil {
		return nil, fmt.Errorf("stub %q: the guard cannot run on this host: %w", name, err)
	}
	if strings.Contains(name, "\x00") || slices.Contains([]string{"", ".", "..", "~"}, name[strings.LastIndexByte(name, '/')+1:]) {
		return nil, fmt.Errorf("stub %q: the name must be that of a program, such as git or /usr/bin/git", name)
	}
	return b.addFixture(func(f *Fixture, dir string) error {
		f.Name, f.ownedPath, f.readablePath = "the stub of "+name, dir, dir
		f.stub = &commandStub{name: name, handler: handler}
		err := b.installStub(f.stub, dir)
		if err != nil {
			return fmt.Errorf("stub %q: %w", name, errors.Join(err, f.stub.restoreBoxFiles(b)))
		}
		return nil
	})
}

// serveStubCall implements stub.Handler.
func (b *Box) serveStubCall(id uint32, call stub.Call, recordStdin func(io.Writer)) int {
	for _, f := range b.ListFixtures() {
		if f.stub == nil {
			continue
		}
		for _, location := range f.stub.locations {
			if location.id == id {
				return f.stub.serveCall(b.getRunMode(), location, call, recordStdin)
			}
		}
	}
	fmt.Fprintf(call.Stderr, "srttest: the stub of %s has been removed\n", call.Argv[0])
	return stub.FailureCode
}

func (s *commandStub) serveCall(mode fake.Mode, location *stubLocation, call stub.Call, recordStdin func(io.Writer)) (exitCode int) {
	record := &StubCall{Args: slices.Clone(call.Argv[1:]), Env: slices.Clone(call.Env), Dir: call.Dir, Stdin: &capture.Buffer{Limit: maxOutput}, ExitCode: -1}
	recordStdin(record.Stdin)
	s.mu.Lock()
	s.totalCount++
	s.running++
	if mode == fake.NormalRun {
		s.calls = append(s.calls, record)
	}
	s.mu.Unlock()
	exitCode = stub.FailureCode
	defer func() {
		if cause := recover(); cause != nil {
			s.recordFailure(fmt.Errorf("panicked on %q: %v\n%s", record.Args, cause, debug.Stack()))
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.running--
		record.ExitCode = exitCode & 0xff
	}()
	if s.handler == nil || mode == fake.ProbeRun {
		return 0
	}
	return s.handler(call, func(changed stub.Call) int { return s.runOriginal(location, changed) })
}

func (s *commandStub) runOriginal(location *stubLocation, call stub.Call) int {
	const notFoundCode = 127
	original := location.original
	for _, other := range s.locations {
		original = cmp.Or(original, other.original)
	}
	if original == "" {
		s.recordFailure(fmt.Errorf("called RunOriginal, but there is no program %s", s.name))
		return notFoundCode
	}
	exitCode, err := call.RunProgram(original, call)
	if err != nil && !errors.Is(err, os.ErrClosed) {
		s.recordFailure(fmt.Errorf("called RunOriginal, which failed: %w", err))
	}
	return exitCode
}

func (s *commandStub) recordFailure(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = cmp.Or(s.failure, err)
}

func (s *commandStub) takeFailure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.failure
	s.failure = nil
	return err
}

// getCounts returns the number of all calls so far, and of the handlers that are running.
func (s *commandStub) getCounts() (total, running int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.totalCount, s.running
}

// waitForHandlers keeps a handler from using its test after that has ended.
func (s *commandStub) waitForHandlers() error {
	for deadline := time.Now().Add(handlerTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if _, running := s.getCounts(); running == 0 {
			return nil
		}
	}
	return fmt.Errorf("a handler of the stub of %s is still running %v after the end of its test", s.name, handlerTimeout)
}

// ListCalls returns the calls of the fixture's stub in the order of their start, without those of control runs.
func (f *Fixture) ListCalls() (calls []StubCall) {
	f.stub.mu.Lock()
	defer f.stub.mu.Unlock()
	for _, call := range f.stub.calls {
		calls = append(calls, *call)
	}
	return calls
}
