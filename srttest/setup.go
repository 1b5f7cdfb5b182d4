package srttest

import (
	"syscall"
	"testing"

	"github.com/srtkit/srtkit/internal/assertion"
)

// addSetting adds a fixture that has no exported fields. It returns nil in the process that Inside starts.
func addSetting(t testing.TB, name string, build func() (*assertion.Fixture, error)) (added *assertion.Fixture) {
	t.Helper()
	recordOrReplay(t, name, func() *struct{} {
		t.Helper()
		f, err := build()
		added = registerFixture(t, f, err).internal
		return &struct{}{}
	})
	return added
}

// Setenv sets a variable for the commands that the box makes from now until t ends.
// It leaves the test's own environment alone, so it works in parallel tests.
func (b *Box) Setenv(t testing.TB, name, value string) {
	t.Helper()
	addSetting(t, name, func() (*assertion.Fixture, error) { return b.box.SetVariable(name, value) })
}

// BeforeRun has reset called before each policy run and control run of the box's assertions, until
// t ends. Use it to reset the state of handlers. It must not call a method of the Box.
func (b *Box) BeforeRun(t testing.TB, reset func()) {
	t.Helper()
	addSetting(t, "", func() (*assertion.Fixture, error) { return b.box.AddRunHook(reset) })
}

// A File is a file with given content. The effects on it are a read and a change.
type File struct {
	Path string
	fixture
}

// File creates a file and its parents at a path in the box, such as "~/.gitconfig" or "src/main.go".
// It adds no rule, and is removed when t ends.
func (b *Box) File(t testing.TB, path, content string) *File {
	t.Helper()
	return recordOrReplay(t, path, func() *File {
		t.Helper()
		f, err := b.box.NewFile(path, content)
		registered := registerFixture(t, f, err)
		return &File{f.Path, registered}
	})
}

// A FaultOption changes the fault that [Box.FailWrites] injects.
type FaultOption func(*faultOptions)

type faultOptions struct{ byteLimit int64 }

// AfterBytes lets n bytes be written to the matching files, in all, before writes fail.
// The write that crosses the limit is a short one, as on a full disk.
func AfterBytes(n int64) FaultOption { return func(o *faultOptions) { o.byteLimit = n } }

// FailWrites makes writes to the regular files that match pattern fail with errno, in the commands that
// the box makes from now on. The pattern is a file, a directory or a glob such as "*.db" or "~/cache/**",
// relative to the work directory. Opening, creating and renaming a file still work.
//
// The fault lasts until t ends or the returned function is called, which affects running commands too.
// The test fails if no write met the fault. FailWrites needs the guard, and so Linux.
func (b *Box) FailWrites(t testing.TB, pattern string, errno syscall.Errno, opts ...FaultOption) (end func()) {
	t.Helper()
	var o faultOptions
	for _, opt := range opts {
		opt(&o)
	}
	fault := addSetting(t, pattern, func() (*assertion.Fixture, error) { return b.box.NewWriteFault(pattern, errno, o.byteLimit) })
	if fault == nil {
		return func() { rejectInBody(t, "ending a fault") }
	}
	t.Cleanup(func() {
		t.Helper()
		if !fault.EndFault() && !t.Skipped() {
			t.Errorf("srttest: FailWrites: no write to %q met the fault; a program that writes a temporary file and renames it needs that file's pattern", pattern)
		}
	})
	return func() { fault.EndFault() }
}
