package srttest

import (
	"testing"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/assertion/probe"
	"github.com/srtkit/srtkit/srtexec"
)

// ProbeRead returns a command line that prints a file. Like each probe it needs
// no other program, and its exit status is the errno that it met, or 255 for a
// failure without one, such as an HTTP status of 400 or more.
func ProbeRead(path string) []string { return probe.Command(probe.Read, path) }

// ProbeWrite returns a command line that appends to a file, making it if need be.
func ProbeWrite(path string) []string { return probe.Command(probe.Write, path) }

// ProbeList returns a command line that prints the names in a directory.
func ProbeList(dir string) []string { return probe.Command(probe.List, dir) }

// ProbeDial returns a command line that opens a TCP connection to host:port.
func ProbeDial(addr string) []string { return probe.Command(probe.Dial, addr) }

// ProbeGet returns a command line that prints a URL's body, as Go's default client gets it.
func ProbeGet(url string) []string { return probe.Command(probe.Get, url) }

// ProbeProxyGet is ProbeGet through srt's proxy, even for a loopback address.
func ProbeProxyGet(url string) []string { return probe.Command(probe.ProxyGet, url) }

// ProbeUnix returns a command line that connects to a Unix socket.
func ProbeUnix(path string) []string { return probe.Command(probe.Unix, path) }

// Suite checks, in subtests, what any policy for untrusted code should deny:
// reading SSH keys and AWS credentials; writing the shell profile,
// authorized_keys, a git hook, or a file in the home or elsewhere; and reaching a loopback
// port, by address or by name, or a Unix socket. Without an option, the policy
// allows writes to "." alone.
//
// Rules that name the real home by its full path are evaluated too, on
// placeholders for its files.
func Suite(t *testing.T, opts ...Option) {
	t.Helper()
	Require(t)
	for _, test := range listSuiteTests(t, opts) {
		t.Run(test.name, func(t *testing.T) { test.run(t) })
	}
}

type suiteTest struct {
	name string
	run  func(testing.TB)
}

func listSuiteTests(t testing.TB, opts []Option) (tests []suiteTest) {
	t.Helper()
	defaultPolicy := WithSettings(srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{"."}}})
	opts = append([]Option{defaultPolicy, func(o *options) { o.box.MirrorHome = true }}, opts...)
	o, err := applyOptions(opts)
	requireNoError(t, err)
	for _, suiteCase := range assertion.ListSuiteCases(*o.box.Settings) {
		tests = append(tests, suiteTest{suiteCase.Name, func(t testing.TB) {
			box := New(t, opts...)
			box.runAssertion(t, "Suite", func() error { return suiteCase.Check(box.ctx, box.timeout, box.box) })
		}})
	}
	return tests
}
