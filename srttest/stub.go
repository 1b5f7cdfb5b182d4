package srttest

import (
	"io"
	"sync/atomic"
	"testing"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/assertion/stub"
)

// A Call is one execution of a stubbed program. Its streams are the process's own, and are valid until the handler returns.
type Call struct {
	Args           []string // without the program's name
	Env            []string
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	original    stub.Call
	runOriginal func(stub.Call) int
}

// RunOriginal runs the real program in the sandbox, with the fields of c as they are now, and returns
// its exit code, or 128 plus the number of the signal that ended it. The test fails if there is no such program.
func (c *Call) RunOriginal() int {
	call := c.original
	call.Argv = append(call.Argv[:1:1], c.Args...)
	call.Env, call.Dir, call.Stdin, call.Stdout, call.Stderr = c.Env, c.Dir, c.Stdin, c.Stdout, c.Stderr
	return c.runOriginal(call)
}

// A CallRecord describes a past call of a [Stub].
type CallRecord struct {
	Args     []string // without the program's name
	Env      []string
	Dir      string
	Stdin    []byte // what the handler or the original program read
	ExitCode int    // -1 while the handler is running
}

// A Stub is a program that a function of the test replaces. The effect on it is a call.
type Stub struct {
	fixture
	t          testing.TB
	isOptional atomic.Bool
}

// StubCommand replaces a program with handler, whose result is the exit code, in the commands that the box
// makes from now until t ends. A nil handler exits with 0. The program need not exist.
//
// A name such as "git" replaces the program in every directory of PATH, however it is started: by name, by
// full path, through a symbolic link, or with an empty environment. A name with a slash replaces only that path.
//
// The handler runs in the test's process, outside the sandbox, and concurrently if the calls are parallel. The
// test fails if it panics, or if the stub is never called, unless it is [Stub.Optional] or the target
// of [Box.AssertNoAccess]. StubCommand needs the guard, and so Linux.
func (b *Box) StubCommand(t testing.TB, name string, handler func(c *Call) int) *Stub {
	t.Helper()
	var serve assertion.StubHandler
	if handler != nil {
		serve = func(call stub.Call, runOriginal func(stub.Call) int) int {
			return handler(&Call{call.Argv[1:], call.Env, call.Dir, call.Stdin, call.Stdout, call.Stderr, call, runOriginal})
		}
	}
	s := &Stub{t: t}
	s.internal = addSetting(t, name, func() (*assertion.Fixture, error) { return b.box.NewStub(name, serve) })
	t.Cleanup(func() {
		t.Helper()
		if s.internal != nil && s.internal.ListCalls() == nil && !s.isOptional.Load() && !t.Skipped() {
			t.Errorf("srttest: the stub of %s was never called; if that is right, mark it Optional", name)
		}
	})
	return s
}

// Optional lets the test pass although the stub is never called. It returns s.
func (s *Stub) Optional() *Stub {
	s.isOptional.Store(true)
	return s
}

// Calls returns the calls so far in the order of their start, without those of control runs.
func (s *Stub) Calls() (records []CallRecord) {
	s.t.Helper()
	if s.internal == nil {
		rejectInBody(s.t, "Calls")
		return nil
	}
	for _, call := range s.internal.ListCalls() {
		if call.Stdin.Overflowed() {
			s.t.Errorf("srttest: Calls: the call %q read more than the %d MiB of Stdin that are recorded", call.Args, call.Stdin.Limit>>20)
		}
		record := CallRecord{Args: call.Args, Env: call.Env, Dir: call.Dir, ExitCode: call.ExitCode}
		record.Stdin = append(record.Stdin, call.Stdin.String()...)
		records = append(records, record)
	}
	return records
}
