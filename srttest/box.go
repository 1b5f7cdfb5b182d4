// Package srttest tests, in go test, what a program does and what a sandbox policy lets it do.
//
// # Test a program
//
// [WithoutDefaultRules] gives it an ordinary work directory and home. [Box.StubCommand] replaces
// the programs that it runs, and [Box.FailWrites] makes its writes fail. [Box.AssertChanges],
// [Box.AssertNoAccess] and [Box.AssertNoViolations] check what it did.
//
// # Prove a denial
//
// A failing command proves nothing: it also fails when the sandbox did not
// start, the program is missing or the path has a typo. [Box.AssertDenied]
// looks for the command's effect from the host, and then checks that the same
// command does have the effect once its target is granted.
//
//	box := srttest.New(t)
//	key := box.SecretFile(t, "id_rsa")
//	box.AssertDenied(t, key, "cat", key.Path)
//
// # Test your own policy
//
// Give [New] [WithSettingsFile], and target a [Box.Canary]. [Suite] does so for
// the usual targets.
//
// # Test a scenario
//
// [Box.AssertDeniedFunc] and [Box.AssertAllowedFunc] evaluate any scenario in a
// live sandbox, such as a server and its client.
//
// # Sandbox a package's tests
//
// [Main] runs all of a package's tests without the network or the real home.
//
// # Grant no more than is needed
//
// [Box.AssertMinimal] proves that a command needs each grant of its policy, and
// [Box.AssertFootprint] that it does no more than it did before.
//
// # Run things in the sandbox
//
// [Box.Command] and [Box.Run] run programs, [Box.Inside] runs the test's own
// code, and [ScriptCommand] serves testscript.
package srttest

import (
	"cmp"
	"context"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/assertion/cover"
	"github.com/srtkit/srtkit/internal/assertion/hermetic"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec"
)

// A Box is a sandbox policy with a private work directory and home. By default
// those two are writable, and there is no network. Fixtures add their own rules.
//
// A Box is safe for concurrent use, but its assertions run one at a time, since each
// watches the whole box. Give parallel tests a box each.
type Box struct {
	Dir  string // where commands start, and what . means in the policy
	Home string // the commands' HOME, and what ~ means

	box        *assertion.Box // nil in the process that Inside starts
	ctx        context.Context
	timeout    time.Duration
	runOptions assertion.RunOptions
}

// An Option changes a new Box.
type Option func(*options)

type options struct {
	box     assertion.Options
	file    string
	hosts   []hermetic.Host
	timeout time.Duration
}

// WithSettingsFile replaces the default policy with an srt settings file, and
// enforces it as the plain srt CLI would, without srtkit's tightening.
func WithSettingsFile(path string) Option {
	return func(o *options) { o.file, o.box.AsCLI = path, true }
}

// WithSettings replaces the default policy, and enforces it as srtexec does.
func WithSettings(s srtexec.Settings) Option {
	return func(o *options) { o.box.Settings, o.file, o.box.AsCLI = &s, "", false }
}

// WithAllowEnv forwards the test's variables, as [srtexec.Config.AllowEnv] does.
func WithAllowEnv(names ...string) Option {
	return func(o *options) { o.box.AllowEnv = append(o.box.AllowEnv, names...) }
}

// WithoutDefaultRules makes the box's work directory and home ordinary, writable directories: dotfiles,
// git hooks and git's configuration can be read and written there. The host stays protected.
// It is for testing a program, not a policy. A deny rule about those directories is then an error.
func WithoutDefaultRules() Option { return func(o *options) { o.box.IsUnrestricted = true } }

// WithTimeout bounds each run of an assertion's command or scenario. The default is a minute.
func WithTimeout(d time.Duration) Option { return func(o *options) { o.timeout = d } }

func applyOptions(opts []Option) (options, error) {
	o := options{box: assertion.Options{Linger: true}, timeout: time.Minute}
	for _, opt := range opts {
		opt(&o)
	}
	if o.file == "" {
		return o, nil
	}
	s, err := settingsfile.Read(o.file)
	o.box.Settings = &s
	return o, err
}

// New calls [Require], and returns a Box that is removed when the test ends. A
// command that is still running then fails the test.
func New(t testing.TB, opts ...Option) *Box {
	t.Helper()
	return recordOrReplay(t, "", func() *Box {
		t.Helper()
		Require(t)
		if hermetic.IsInside() {
			t.Fatalf("srttest: a box cannot be made under Main, since sandboxes do not nest; move this test to a package without it")
		}
		o, err := applyOptions(opts)
		requireNoError(t, err)
		requireNoError(t, addCacheInputs(o.box))
		o.box.CollectsCoverage = cover.GetOutputDir() != ""
		box, err := assertion.NewBox(o.box)
		requireNoError(t, err)
		ctx, cancel := newDeadlineContext(t)
		t.Cleanup(func() {
			if running := box.ListRunning(); running != nil {
				t.Errorf("srttest: the test left a command running: %q", strings.Join(running, "; "))
			}
			err := box.Close()
			if err != nil {
				t.Errorf("srttest: %v", err)
			}
			cancel()
		})
		if o.box.Settings != nil {
			requireNoError(t, box.Check(ctx))
		}
		for _, host := range o.hosts {
			f, err := box.NewHost(host.Name, host.Handler, true)
			registerFixture(t, f, err)
		}
		return &Box{Dir: box.Dir, Home: box.Home, box: box, ctx: ctx, timeout: o.timeout}
	})
}

// newDeadlineContext ends early enough for the test to report and clean up.
func newDeadlineContext(t testing.TB) (context.Context, context.CancelFunc) {
	if timed, ok := t.(interface{ Deadline() (time.Time, bool) }); ok {
		if deadline, ok := timed.Deadline(); ok {
			grace := min(5*time.Second, time.Until(deadline)/4)
			return context.WithDeadline(context.Background(), deadline.Add(-grace))
		}
	}
	return context.WithCancel(context.Background())
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("srttest: %v", err)
	}
}

// Command returns a command under the box's policy, with the fixtures made so
// far. It starts in Dir, is killed at the test's deadline, and can be given to
// [srtexec.Inspect].
func (b *Box) Command(name string, arg ...string) (cmd *exec.Cmd) {
	if b.box == nil {
		cmd = exec.Command(name, arg...) // This process is already in the sandbox.
	} else {
		cmd = b.box.Command(b.ctx, name, arg)
	}
	cmd.Dir = cmp.Or(b.runOptions.Dir, b.Dir)
	if b.runOptions.Stdin != nil {
		cmd.Stdin = strings.NewReader(*b.runOptions.Stdin)
	}
	return cmd
}

// Open starts a live sandbox under the box's policy, with the fixtures made so
// far, for a test that asserts by itself. Its commands start in Dir. It ends,
// with all that still runs in it, when the test does.
func (b *Box) Open(t testing.TB) *srtexec.Instance {
	t.Helper()
	if b.box == nil {
		t.Fatalf("srttest: Open cannot work in the sandbox that Inside starts; call it after Inside")
	}
	in, err := b.box.Open(b.ctx)
	requireNoError(t, err)
	stop := context.AfterFunc(b.ctx, func() { _ = in.Close() })
	t.Cleanup(func() {
		if !stop() {
			t.Errorf("srttest: the instance was still open at the test's deadline")
		}
		err := in.Close()
		if err != nil {
			t.Errorf("srttest: %v", err)
		}
	})
	return (*srtexec.Instance)(in)
}

// Shutdown ends all that this package keeps running: the workers that wait for
// the next test, and the commands and servers of any box that is still open.
// Call it before goleak looks. Later tests can make new boxes.
func Shutdown() { assertion.Shutdown() }
