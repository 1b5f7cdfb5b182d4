package srttest

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"syscall"
	"testing"
	"unsafe"

	"github.com/srtkit/srtkit/internal/assertion/hermetic"
	"github.com/srtkit/srtkit/srtexec"
)

// Main runs all of a package's tests in one sandbox, and exits. Call it from TestMain:
//
//	func TestMain(m *testing.M) { srttest.Main(m) }
//
// The tests can read their module, and have a private home, temporary directory
// and loopback. They have no network, and few of the caller's variables. A denied
// write, connection or read of a credential fails the run and names its test, even
// if the test ignored the error. So does reading a variable that was kept out.
//
// [WithSettings] and [WithSettingsFile] grant more, with "." as the package's
// directory, [WithAllowEnv] lets variables in, and [WithHost] serves a host name.
// On a blocked host every test skips, as with [Require].
//
// Main starts the test binary again, so the code before it runs twice, the first
// time outside the sandbox. The tests cannot make boxes of their own.
func Main(m *testing.M, opts ...Option) {
	status := (&wrappedMain{m, opts}).runTests()
	if IsSandboxed() {
		os.Exit(status)
	}
	// os.Exit would wait for the race detector, and write the coverage of a process that ran no tests.
	syscall.Exit(status)
}

// WrapMain is [Main] as a value for testscript.Main or goleak.VerifyTestMain, or for a TestMain
// with teardown: its Run returns the exit code. All of TestMain runs twice, on the host and
// in the sandbox, and [IsSandboxed] tells them apart. Only the second runs the tests.
func WrapMain(m *testing.M, opts ...Option) interface{ Run() int } { return &wrappedMain{m, opts} }

// IsSandboxed reports whether this process runs in the sandbox of [Main], [WrapMain] or [Box.Inside].
func IsSandboxed() bool { return rerun != nil || hermetic.IsInside() }

// WithHost serves a host name from handler, as [Box.AllowedHost] does. Under [Main]
// and [WrapMain], handler runs in the process on the host, not in that of the tests.
func WithHost(name string, handler http.Handler) Option {
	return func(o *options) { o.hosts = append(o.hosts, hermetic.Host{Name: name, Handler: handler}) }
}

type wrappedMain struct {
	m    *testing.M
	opts []Option
}

func (w *wrappedMain) Run() int {
	status := w.runTests()
	if IsSandboxed() {
		return status
	}
	Shutdown()
	// If TestMain returns, the binary exits with this field, which only m.Run would set.
	if exitCode := getField[int](w.m, "exitCode"); exitCode != nil {
		*exitCode = status
	} else if status != 0 {
		os.Exit(status)
	}
	return status
}

func (w *wrappedMain) runTests() (status int) {
	restoreUpdateFlag()
	if IsSandboxed() {
		return w.m.Run()
	}
	if !flag.Parsed() {
		flag.Parse()
	}
	o, err := applyOptions(w.opts)
	if err == nil {
		status, err = hermetic.Run(o.box, o.hosts)
	}
	if errors.Is(err, srtexec.ErrEnvironmentBlocked) && replaceTestsWithSkips(w.m, err) {
		return w.m.Run()
	}
	if err != nil {
		fmt.Println("srttest:", err)
		return 1
	}
	return status
}

// getField returns a pointer to an unexported field of m, or nil if this Go release has no such field of type T.
func getField[T any](m *testing.M, name string) *T {
	field := reflect.ValueOf(m).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(unsafe.Pointer(field.UnsafeAddr()))
}

// replaceTestsWithSkips turns everything that m would run into a test that skips as Require does. It reports whether it could.
func replaceTestsWithSkips(m *testing.M, blocked error) bool {
	tests, benchmarks := getField[[]testing.InternalTest](m, "tests"), getField[[]testing.InternalBenchmark](m, "benchmarks")
	fuzzTargets, examples := getField[[]testing.InternalFuzzTarget](m, "fuzzTargets"), getField[[]testing.InternalExample](m, "examples")
	if tests == nil || benchmarks == nil || fuzzTargets == nil || examples == nil {
		return false
	}
	var skips []testing.InternalTest
	addSkip := func(name string) {
		skips = append(skips, testing.InternalTest{Name: name, F: func(t *testing.T) { skipIfBlocked(t, blocked) }})
	}
	for _, test := range *tests {
		addSkip(test.Name)
	}
	for _, target := range *fuzzTargets {
		addSkip(target.Name)
	}
	for _, example := range *examples {
		addSkip(example.Name)
	}
	if pattern := flag.Lookup("test.bench").Value.String(); pattern != "" {
		_ = flag.Set("test.run", pattern) // A string flag accepts any value.
		for _, benchmark := range *benchmarks {
			addSkip(benchmark.Name)
		}
	}
	*tests, *benchmarks, *fuzzTargets, *examples = skips, nil, nil, nil
	// Without a log, go test does not cache the skips.
	_, _ = flag.Set("test.fuzz", ""), flag.Set("test.testlogfile", "")
	return true
}
