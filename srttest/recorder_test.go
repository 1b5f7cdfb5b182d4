//go:build linux

//srtdoctor:ignore-package literal these tests build bad settings on purpose

package srttest

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"
)

// A recorder is a testing.TB that keeps what would have failed or skipped the test.
type recorder struct {
	testing.TB
	failures, skipped string
	attrs             map[string]string
	cleanups          []func()
	deadline          time.Time
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures += fmt.Sprintf(format+"\n", args...)
}
func (r *recorder) Cleanup(f func())            { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Attr(key, value string)      { r.attrs[key] = value }
func (r *recorder) Deadline() (time.Time, bool) { return r.deadline, !r.deadline.IsZero() }

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func (r *recorder) Skip(args ...any) {
	r.skipped = fmt.Sprint(args...)
	runtime.Goexit()
}

// recordTest runs a test and its clean-ups.
func recordTest(t *testing.T, test func(t *recorder)) *recorder {
	r := &recorder{TB: t, attrs: map[string]string{}}
	done := make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	return r
}
