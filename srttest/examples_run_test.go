package srttest_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

// t represents the test in which each example would be written.
var t testing.TB

// An exampleTB prints its failures, which makes an example's output differ.
type exampleTB struct {
	testing.TB
	cleanups []func()
}

func (*exampleTB) Helper()                           {}
func (*exampleTB) Skipped() bool                     { return false }
func (*exampleTB) Name() string                      { return "Example" }
func (*exampleTB) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (*exampleTB) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (e *exampleTB) Cleanup(cleanup func())          { e.cleanups = append(e.cleanups, cleanup) }

func TestMain(m *testing.M) {
	testenv.SkipExamplesIfUnavailable(func() error {
		sandbox, err := srtexec.New(srtexec.Config{})
		if err != nil {
			return err
		}
		return sandbox.Close()
	})
	examples := &exampleTB{}
	t = examples
	m.Run()
	for _, cleanup := range slices.Backward(examples.cleanups) {
		cleanup()
	}
}

// Inside needs a real *testing.T.
func TestExampleInside(running *testing.T) {
	testenv.SkipIfShort(running)
	defer func(previous testing.TB) { t = previous }(t)
	t = running
	ExampleBox_Inside()
}
