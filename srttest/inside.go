package srttest

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/srtkit/srtkit/internal/assertion/callsite"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/printable"
)

// bodyStartMarker separates the output of the code before the body from the body's own.
const bodyStartMarker = "\n--- srttest: the body begins\n"

// Inside runs body in the sandbox, and passes on its logs, failure or skip.
// Under -cover, what it covers counts. The test fails if body never ran.
//
// It runs the test binary again, for this test only. So the code before the
// call runs twice: the second time, boxes and fixtures are those of the first,
// assertions on a box do nothing, commands simply run, and a failure counts.
// Do other work on the host after the call.
//
// In a loop, give each row a subtest that is named after it, unless the loop is
// over a slice literal. Otherwise the test fails, since the second run may have another order.
//
// The body can use the fixtures, and run commands. An assertion on a box, a new
// fixture or another Inside there fails the test.
func (b *Box) Inside(t *testing.T, body func(t *testing.T)) {
	t.Helper()
	call := newStep(runtime.FuncForPC(reflect.ValueOf(body).Pointer()).Name())
	if rerun != nil {
		if !rejectInBody(t, "Inside") && rerun.findStep(t.Name(), call.Key) == rerun.Inside {
			runBody(t, body)
		}
		return
	}
	id := recordedSteps.addStep(t, call)
	requireNoError(t, checkRowIdentity(t.Name(), call))
	self, err := os.Executable()
	requireNoError(t, err)
	dir, err := os.Getwd()
	requireNoError(t, err)
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	command := []string{self, "-test.v", "-test.run=" + strings.Join(levels, "/"), fmt.Sprint("-test.short=", testing.Short())}

	done, err := b.box.LockShared()
	requireNoError(t, err)
	defer done()
	if dir := b.box.GetCoverDir(); dir != "" {
		command = append(command, "-test.gocoverdir="+dir)
	}
	cmd := b.Command(command[0], command[1:]...)
	// The race detector otherwise sleeps for a second at exit.
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	request, err := recordedSteps.encodeRequest(id, dir)
	requireNoError(t, err)
	waitForVerdict, err := serveRerun(cmd, request)
	requireNoError(t, err)
	out, err := cmd.CombinedOutput()
	verdict := waitForVerdict()
	requireNoError(t, b.getSandboxError(cmd, err))
	reportRerun(t, verdict, string(out), cmd.ProcessState)
}

// duplicateSuffix is what the testing package adds to a subtest's name that is empty or taken.
var duplicateSuffix = lazy.Regexp(`#\d{2,}(/|$)`)

// insideCallers maps the Key of each call of Inside, with its test's name less any duplicateSuffix, to the full name.
var insideCallers sync.Map

// checkRowIdentity returns an error if only the order of a loop tells call from
// an earlier one, and the second run of the test may have another order.
func checkRowIdentity(test string, call *step) error {
	firstTest, _ := insideCallers.LoadOrStore(duplicateSuffix().ReplaceAllString(test, "$1")+"\n"+call.Key, test)
	isDuplicateName := firstTest != test
	if (call.isRepeat || isDuplicateName) && call.stack.GetLoopOrder(isDuplicateName) != callsite.Fixed || call.stack.IsInUnnamedRow() {
		return errors.New("this call of Inside is in a loop whose order may differ in the sandbox, which would then run another row; " +
			"give each row a subtest that is named after it, or loop over a slice literal")
	}
	return nil
}

// reportRerun reports the output and verdict v of a rerun to t.
func reportRerun(t *testing.T, v verdict, out string, state *os.ProcessState) {
	t.Helper()
	before, logs, _ := strings.Cut(out, bodyStartMarker)
	format := func(out string) string {
		return printable.EscapeText(strings.TrimSpace(framingLine().ReplaceAllString(out, "")))
	}
	switch v {
	case neverRan:
		t.Fatalf("srttest: the body never ran inside the sandbox (%v):\n%s", state, format(out))
	case failedEarlier:
		t.Fatalf("srttest: the code before Inside failed when it ran again in the sandbox; move what needs the host after Inside:\n%s", format(before))
	}
	// The tests above this one go on in the rerun, without the host that they expect, and may fail it.
	isSuccess := state.Success() || strings.Contains(logs, "--- SKIP: "+t.Name()+" (")
	if text := format(logs); text != "" {
		t.Logf("inside the sandbox:\n    %s", text)
	}
	switch {
	case v == running:
		t.Errorf("srttest: the body did not finish inside the sandbox (%v)", state)
	case v == failed || !isSuccess:
		t.Error("srttest: the body failed inside the sandbox")
	case v == skipped:
		t.SkipNow()
	}
}

// framingLine matches the lines of go test itself, which would confuse go test -json.
var framingLine = lazy.Regexp(`(?m)^\s*(=== [A-Z]+ |--- (PASS|FAIL|SKIP): |(PASS|FAIL)$|coverage: ).*\n?`)

func runBody(t *testing.T, body func(t *testing.T)) {
	if hasAnyFailed(t) {
		rerun.sendVerdict(failedEarlier)
		t.SkipNow()
	}
	v := running
	rerun.sendVerdict(v)
	fmt.Print(bodyStartMarker)
	rerun.inBody.Store(true)
	// A body that calls FailNow or SkipNow on the outer t ends this goroutine too.
	defer func() {
		rerun.inBody.Store(false)
		switch {
		case hasAnyFailed(t):
			v = failed
		case v == running && t.Skipped():
			v = skipped
		}
		rerun.sendVerdict(v)
	}()
	// The outer level waits for a body that calls t.Parallel.
	t.Run("inside", func(t *testing.T) {
		t.Run("sandbox", func(t *testing.T) {
			t.Cleanup(func() {
				v = passed
				if t.Skipped() {
					v = skipped
				}
			})
			body(t)
		})
	})
	t.SkipNow() // The rest of the test is the host's.
}

// hasAnyFailed reports whether t or a test above it has failed: a body may hold any
// of them. The testing package has no way to ask, so this reads its fields.
func hasAnyFailed(t *testing.T) bool {
	for test := reflect.ValueOf(t).Elem(); test.IsValid(); {
		failed, parent := test.FieldByName("failed"), test.FieldByName("parent")
		if failed.Kind() != reflect.Bool || parent.Kind() != reflect.Pointer {
			break
		}
		if failed.Bool() {
			return true
		}
		test = parent.Elem()
	}
	return t.Failed()
}

// rejectInBody fails the test if the body of Inside is running.
func rejectInBody(t testing.TB, operation string) bool {
	t.Helper()
	if !rerun.inBody.Load() {
		return false
	}
	t.Errorf("srttest: %s needs the host, and cannot work in the body of Inside; call it before or after", operation)
	return true
}
