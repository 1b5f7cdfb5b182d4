//go:build linux

package srttest

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestWrapMain(t *testing.T) {
	testenv.SkipIfShort(t)
	if !rerunOffline(t) {
		return
	}
	m := newModule(t, "testdata/wrapped")
	m.runGoTest(true, "-c")
	run := func(passes bool, env, pattern string) string {
		t.Helper()
		return m.runCommand(passes, env, "./hermetic.test", "-test.run="+pattern)
	}
	assert.Equal(t, "PASS\n", run(true, "", "Script|Host"))
	run(false, "", "Fails")
	assert.Equal(t, "PASS\n", run(true, "MODE=goleak", "Passes"))
	assert.Contains(t, run(false, "MODE=goleak", "Leaks"), "found unexpected goroutines")
	assert.Equal(t, "PASS\nteardown true\nteardown false\n", run(true, "MODE=teardown", "Host"))
	assert.Contains(t, run(false, "MODE=teardown", "Fails"), "teardown true\nteardown false\n")
	assert.Equal(t, "PASS\nteardown false\n", run(true, "MODE=teardown,SRTKIT_CLI=/missing/srt,SRTKIT_REQUIRE=", "Fails"))
}

func TestProgramBuiltWithCoverAddsToCoverage(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	m := newModule(t, "testdata/wrapped")
	run := func(passes bool, flag, pattern string) string {
		return m.runCommand(passes, "MODE=unwrapped", "go", "test", "-vet=off", flag, "-run="+pattern, ".")
	}
	assert.Contains(t, run(true, "-cover", "Passes"), "coverage: 0.0%")
	assert.Contains(t, run(true, "-coverprofile=c.out", "Program"), "coverage: 50.0%")
	assert.Regexp(t, `wrapped.go:5\S+ 1 1`, testenv.ReadFile(t, m.dir+"/c.out"))
	assert.Contains(t, run(false, "-covermode=count", "Program"), "build it with -covermode=count")
}
