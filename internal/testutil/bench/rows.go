//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/srtexec"
)

var (
	writable = srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{"."}}}
	noDotEnv = srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{"."}, DenyRead: []string{"**/.env"}}}
	ctx      = context.Background()
)

func (fx *fixture) newFreshRunner(dir string, s srtexec.Settings, line ...string) func() {
	return newRunner(dir, fx.newSandbox(srtexec.Config{Settings: s}).Command, line...)
}

func (fx *fixture) getSrtrunPath() string { return filepath.Join(filepath.Dir(fx.self), "srtrun") }

func (fx *fixture) openInstance(dir string, s srtexec.Settings) constructor {
	return must(fx.newSandbox(srtexec.Config{Settings: s}).Open(ctx, dir)).Command
}

var bareBwrap = []string{"bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all", "true"}

// withIdleDelay leaves the machine idle for 50 ms before each run, as an agent would.
func withIdleDelay(run func()) func() {
	return func() {
		time.Sleep(50 * time.Millisecond)
		startTime = time.Now()
		run()
	}
}

// withRepetition times a hundred runs together, so that work which is put off is counted too.
func withRepetition(run func()) func() {
	return func() {
		const runs = 100
		runConcurrently(runs, []func(){run})
		startTime = time.Now().Add(-time.Since(startTime) / runs)
	}
}

var rows = slices.Concat(startRows, jobRows, listFeatureRows())

var startRows = []row{
	{"fresh sandbox, 50 ms after the last", 15, func(fx *fixture) []variant {
		dir := fx.makeProject()
		return []variant{
			{"", 5, withIdleDelay(fx.newFreshRunner(dir, writable, "true"))},
			{"bare bwrap", 5, withIdleDelay(newRunner(dir, exec.Command, bareBwrap...))},
			{"os/exec", 2, withIdleDelay(newRunner(dir, exec.Command, "true"))},
		}
	}},
	{"fresh sandboxes, back to back", 5, func(fx *fixture) []variant {
		dir := fx.makeProject()
		return []variant{
			{"", 1, withRepetition(fx.newFreshRunner(dir, writable, "true"))},
			{"bare bwrap", 1, withRepetition(newRunner(dir, exec.Command, bareBwrap...))},
			{"srt CLI", 2, withIdleDelay(fx.newCLIRunner(fx.makeProject(), writable, "true"))},
		}
	}},
	{"command in an instance", 15, func(fx *fixture) []variant {
		dir := fx.makeProject()
		return []variant{
			{"", 100, newRunner(dir, fx.openInstance(dir, writable), "true")},
			{"srt CLI", 1, fx.newCLIRunner(fx.makeProject(), writable, "true")},
			{"os/exec", 10, newRunner(dir, exec.Command, "true")},
		}
	}},
	{"first command of a process", 15, func(fx *fixture) []variant {
		dir := fx.makeProject()
		return []variant{
			{"", 1, newRunner(dir, exec.Command, "env", host.SettingsVar+"="+fx.writeSettings(writable), fx.self, "-first")},
			{"srt CLI", 1, fx.newCLIRunner(dir, writable, "true")},
		}
	}},
	{"srtrun -- true, run again", 15, func(fx *fixture) []variant {
		dir, srtrun := fx.makeProject(), fx.getSrtrunPath()
		return []variant{
			{"", 1, newRunner(dir, exec.Command, srtrun, "-s", fx.writeSettings(writable), "--", "true")},
			{"srt CLI", 1, fx.newCLIRunner(dir, writable, "true")},
		}
	}},
	{"200 commands, 8 at a time", 1, func(fx *fixture) []variant {
		var ours, theirs []func()
		for range 8 { // the CLI fails when its runs share a directory
			ours, theirs = append(ours, fx.newFreshRunner(fx.makeProject(), writable, "true")), append(theirs, fx.newCLIRunner(fx.makeProject(), writable, "true"))
		}
		return []variant{{"", 3, func() { runConcurrently(200, ours) }}, {"srt CLI", 1, func() { runConcurrently(200, theirs) }}}
	}},
	{"100,000 files, **/.env denied", 3, func(fx *fixture) []variant {
		dir := fx.makeTree(100000, 20)
		return []variant{
			{"", 3, fx.newFreshRunner(dir, noDotEnv, "true")},
			{"srt CLI", 1, fx.newCLIRunner(dir, noDotEnv, "true")},
			{"srtkit, 10,000 files", 3, fx.newFreshRunner(fx.makeTree(10000, 2), noDotEnv, "true")},
		}
	}},
	{"grep 10,000 files, **/.env denied", 5, func(fx *fixture) []variant {
		dir := fx.makeProject()
		writeSourceFiles(dir+"/src", 10000)
		line := []string{"sh", "-c", "! grep -rq absent src"}
		return []variant{{"", 1, fx.newFreshRunner(dir, noDotEnv, line...)}, {"native", 1, newRunner(dir, exec.Command, line...)}}
	}},
	{"1,000 denyRead rules", 1, func(fx *fixture) []variant {
		dir := fx.makeTree(1000, 0)
		denying := func(n int) srtexec.Settings {
			return srtexec.Settings{Filesystem: srtexec.Filesystem{DenyRead: must(filepath.Glob(dir + "/*/*/*"))[:n]}}
		}
		return []variant{
			{"", 1, withRepetition(fx.newFreshRunner(dir, denying(1000), "true"))},
			{"srtkit, 100 rules", 1, withRepetition(fx.newFreshRunner(dir, denying(100), "true"))},
			{"srt CLI", 1, fx.newCLIRunner(dir, denying(1000), "true")},
		}
	}},
	{"1,000 denyWrite rules", 3, func(fx *fixture) []variant {
		dir := fx.makeTree(1000, 0)
		denying := writable
		denying.Filesystem.DenyWrite = must(filepath.Glob(dir + "/*/*/*"))
		return []variant{{"", 1, withRepetition(fx.newFreshRunner(dir, denying, "touch", "file"))}, {"srtkit, no rules", 1, withRepetition(fx.newFreshRunner(dir, writable, "touch", "file"))}}
	}},
	{"50 tests, each with its own server", 1, func(fx *fixture) []variant {
		get := []string{"curl", "-sSf", "--noproxy", ""}
		return []variant{
			{"", 3, repeatInBoxes(func(box *assertion.Box, _ int) {
				server := must(box.NewServer(nil, true, false))
				panicOnError(box.CheckAllowed(ctx, time.Minute, server, append(get, server.URL)))
			})},
			{"srt CLI", 1, func() {
				for range 50 {
					server, s := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), writable
					s.Network.AllowedDomains = []string{server.Listener.Addr().String()}
					fx.newCLIRunner(fx.makeDir(), s, append(get, server.URL)...)()
					server.Close()
				}
			}},
		}
	}},
	{"50 denials with their controls", 3, func(fx *fixture) []variant {
		cli := fx.newCLIRunner(fx.makeDir(), writable, "true")
		return []variant{
			{"", 1, repeatInBoxes(func(box *assertion.Box, i int) {
				panicOnError(assertion.PolicyCases[i%len(assertion.PolicyCases)].Check(ctx, time.Minute, box))
			})},
			{"6 srt CLI runs", 1, func() { runConcurrently(6, []func(){cli}) }},
		}
	}},
	{"piped output of seq, 1.9 GB", 3, newPipeVariants("seq", "200000000")},
	{"a pipeline's input and output, 1 GB", 3, listPipelineVariants},
	{"512 MiB from a loopback port", 3, newLoopbackVariants(1, 512<<20)},
	{"1,000 loopback connections", 15, newLoopbackVariants(1000, 1)},
}

// repeatInBoxes runs a test fifty times, each in a new box, as srttest does.
func repeatInBoxes(test func(box *assertion.Box, i int)) func() {
	return func() {
		for i := range 50 {
			box := must(assertion.NewBox(assertion.Options{Settings: &writable, Linger: true}))
			test(box, i)
			panicOnError(box.Close())
		}
	}
}

// newPipeVariants times a command's output from Start's return to its end.
func newPipeVariants(line ...string) func(*fixture) []variant {
	return func(fx *fixture) []variant {
		through := func(construct constructor) func() {
			return func() {
				cmd := construct(line[0], line[1:]...)
				cmd.Dir = fx.makeDir()
				out := must(cmd.StdoutPipe())
				panicOnError(cmd.Start())
				startTime = time.Now()
				must(io.Copy(io.Discard, out))
				panicOnError(cmd.Wait())
			}
		}
		return []variant{{"", 1, through(fx.newSandbox(srtexec.Config{}).Command)}, {"os/exec", 1, through(exec.Command)}}
	}
}

// listPipelineVariants puts cat between two other processes, so that neither of its pipes is its own.
func listPipelineVariants(fx *fixture) []variant {
	through := func(prefix string) func() {
		return newRunner(fx.makeDir(), exec.Command, "sh", "-c", "head -c 1G /dev/zero | "+prefix+" cat | cat >/dev/null")
	}
	return []variant{{"", 1, through(fx.getSrtrunPath())}, {"native", 1, through("")}}
}

func newLoopbackVariants(connections, size int) func(*fixture) []variant {
	return func(fx *fixture) []variant {
		addr := fx.startSourceServer(size)
		line := []string{fx.self, "-fetch", addr, strconv.Itoa(connections), fmt.Sprint(size)}
		allowed := srtexec.Settings{Network: srtexec.Network{AllowedDomains: []string{addr}}}
		return []variant{{"", 1, newRunner(fx.root, fx.openInstance(fx.root, allowed), line...)}, {"direct", 1, newRunner(fx.root, exec.Command, line...)}}
	}
}
