package srttest

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/srtkit/srtkit/internal/assertion/callsite"
)

// A stepLog records the boxes, fixtures and hit counts of the running tests, so
// that the rerun that Inside starts can replay them.
type stepLog struct {
	mu          sync.Mutex
	stepsByTest map[string][]*step // by test name, in the order of the calls
}

var recordedSteps = stepLog{stepsByTest: map[string][]*step{}}

// A stepID means the same step in both runs.
type stepID struct {
	Test   string
	Number int
}

// A step is one call that made a box or a fixture, or one of Inside.
type step struct {
	Key    string           // the same for the same call in both runs: its stack, and any name that it was given
	Result json.RawMessage  `json:",omitzero"` // its exported fields
	Hits   map[string][]int `json:",omitzero"` // what a server's Hits returned, by call site

	getHits func() int // a server's hits now

	stack      callsite.Stack
	isRepeat   bool // an earlier step of the test has the same Key
	isReplayed bool // the rerun has reached it
}

func newStep(name string) *step {
	stack := callsite.Capture()
	return &step{Key: name + "\n" + stack.String(), Hits: map[string][]int{}, stack: stack}
}

// addStep adds a step of t's.
func (l *stepLog) addStep(t testing.TB, s *step) stepID {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := stepID{t.Name(), len(l.stepsByTest[t.Name()])}
	s.isRepeat = slices.ContainsFunc(l.stepsByTest[id.Test], func(earlier *step) bool { return earlier.Key == s.Key })
	l.stepsByTest[id.Test] = append(l.stepsByTest[id.Test], s)
	if id.Number == 0 {
		t.Cleanup(func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			delete(l.stepsByTest, id.Test)
		})
	}
	return id
}

// withStep calls use on a step, unless its test has ended.
func (l *stepLog) withStep(id stepID, use func(*step)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if steps := l.stepsByTest[id.Test]; id.Number >= 0 && id.Number < len(steps) {
		use(steps[id.Number])
	}
}

// encodeRequest returns the request to run the step inside, with the steps of its test and of that test's ancestors.
func (l *stepLog) encodeRequest(inside stepID, dir string) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stepsByTest := maps.Clone(l.stepsByTest)
	maps.DeleteFunc(stepsByTest, func(name string, _ []*step) bool { return !strings.HasPrefix(inside.Test+"/", name+"/") })
	for _, steps := range stepsByTest {
		for _, s := range steps {
			if s.isRepeat && s.Result != nil && s.stack.GetLoopOrder(false) == callsite.Random {
				return nil, errors.New("a loop over a map makes boxes or fixtures that have no name, so the code in the sandbox would get them in another order; loop over a slice")
			}
		}
	}
	return json.Marshal(rerunRequest{inside, dir, stepsByTest})
}

// recordOrReplay returns what build makes or, in a rerun, the exported fields of what
// it made the first time. The name tells apart the calls of a loop, and may be empty.
func recordOrReplay[T any](t testing.TB, name string, build func() *T) *T {
	t.Helper()
	result, _ := recordOrReplayStep(t, name, build)
	return result
}

func recordOrReplayStep[T any](t testing.TB, name string, build func() *T) (*T, stepID) {
	t.Helper()
	s := newStep(name)
	if rerun == nil {
		result := build()
		encoded, err := json.Marshal(result)
		requireNoError(t, err)
		s.Result = encoded
		return result, recordedSteps.addStep(t, s)
	}
	result, id := new(T), rerun.findStep(t.Name(), s.Key)
	if id.Number < 0 || json.Unmarshal(rerun.Steps[id.Test][id.Number].Result, result) != nil {
		t.Fatal("srttest: boxes and fixtures cannot be made inside the sandbox; make them before Inside, the same on every run")
	}
	return result, id
}
