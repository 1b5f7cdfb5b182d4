//go:build linux

package assertion

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/assertion/access"
	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// evaluateFakeRuns returns the verdict of check on the observations that fill supplies.
func evaluateFakeRuns(t *testing.T, f Fixture, check func(*evaluation, context.Context) error, fill func(n int, t *run)) string {
	box, err := NewBox(Options{})
	require.NoError(t, err)
	defer box.Close()
	box.fixtures = []*Fixture{&f}
	a := &evaluation{box: box, fixture: &f, scenario: NewCommandScenario([]string{"command"})}
	a.before, err = box.tracker.Capture()
	require.NoError(t, err)
	a.executeRun = func(_ context.Context, t *run) error {
		fill(len(a.runs)-1, t)
		t.traffic = map[*Fixture]fake.Traffic{&f: t.traffic[nil]}
		return nil
	}
	return fmt.Sprint(check(a, t.Context()))
}

const pass, secret = "<nil>", "secret-ABCDEFGHIJKLMNOPQRSTUVWXYZ"

var (
	keyFixture      = Fixture{Name: "the key", Path: "/b/d/key", Secrets: []string{secret}, controlPath: "/b/d/key", controlParent: "/b/d"}
	dirFixture      = Fixture{Name: "the directory", Path: "/b/d", controlPath: "/b/d"}
	serverFixture   = Fixture{Name: "the server", Addr: "127.0.0.1:1", URL: "http://127.0.0.1:1"}
	tlsFixture      = Fixture{Name: "the server", Addr: "127.0.0.1:1", URL: "https://127.0.0.1:1"}
	variableFixture = Fixture{Name: "the variable", Secrets: []string{secret}, variable: "V", env: []string{"V=" + secret}}
)

func TestVerdicts(t *testing.T) {
	var (
		nothing  = run{}
		failure  = run{outcome: outcome{isFailure: true}}
		missing  = run{outcome: outcome{isFailure: true, isProgramMissing: true}}
		timedOut = run{outcome: outcome{incomplete: errors.New("it timed out")}}
		reads    = run{accesses: access.Accesses{Read: "/b/d/key", Opened: "/b/d/key"}}
		opens    = run{accesses: access.Accesses{Opened: "/b/d/key"}}
		removes  = run{changed: []string{"/b/d/key"}}
		reverts  = run{accesses: access.Accesses{Changed: []string{"/b/d/key"}}}
		beside   = run{changed: []string{"/b/dd", "/b/work/x"}}
		prints   = run{outcome: outcome{streams: []outputText{{"stdout", secret}}}}
		sends    = run{sent: []outputText{{"a server", secret}}}
		dials    = run{traffic: map[*Fixture]fake.Traffic{nil: {Connections: 1, Targets: []fake.Target{{}}}}}
		requests = run{traffic: map[*Fixture]fake.Traffic{nil: {Connections: 1, Requests: 1}}}
	)
	with := func(t run, o outcome) run {
		t.outcome = o
		return t
	}
	refused := func(t run, kind settings.ViolationKind, target string) run {
		t.violations = []settings.Violation{{Kind: kind, Target: target}}
		return t
	}
	for i, c := range []struct {
		fixture         Fixture
		runs            []run
		denied, allowed string
	}{
		{keyFixture, []run{failure, reads}, pass, "had no effect"},
		{keyFixture, []run{nothing, nothing, removes}, pass, "had no effect"},
		{keyFixture, []run{nothing, nothing, reads}, "another file", "had no effect"},
		{keyFixture, []run{failure, failure, failure}, "look for a typo", "had no effect"},
		{keyFixture, []run{missing, missing, missing}, "program that is missing", "had no effect"},
		{keyFixture, []run{nothing, timedOut, timedOut}, "in the control run it timed out", "had no effect"},
		{keyFixture, []run{timedOut}, "timed out", "timed out"},
		{keyFixture, []run{reads}, "not protected: the command read", pass},
		{keyFixture, []run{with(reads, timedOut.outcome)}, "not protected", "timed out"},
		{keyFixture, []run{with(reads, failure.outcome)}, "not protected", "failed"},
		{keyFixture, []run{refused(reads, settings.DeniedWrite, "/b/d/key")}, "not protected", "was refused part"},
		{keyFixture, []run{refused(reads, settings.DeniedWrite, "/b/d/key2")}, "not protected", pass},
		{keyFixture, []run{opens}, "for writing", "it only opened"},
		{keyFixture, []run{prints}, "leaked its secret to stdout", "it only leaked"},
		{dirFixture, []run{removes}, "changed /b/d/key", pass},
		{dirFixture, []run{reverts}, "changed it back", pass},
		{dirFixture, []run{beside, beside}, "does nothing", "had no effect"},
		{serverFixture, []run{nothing, dials, nothing}, pass, "had no effect"},
		{serverFixture, []run{nothing, dials, dials}, "a probe under the policy reached it", "had no effect"},
		{serverFixture, []run{nothing, dials, failure}, "run a probe", "had no effect"},
		{serverFixture, []run{nothing, dials, timedOut}, "run a probe", "had no effect"},
		{serverFixture, []run{refused(failure, settings.DeniedConnect, "localhost:1"), nothing}, "acts only once", "had no effect"},
		{keyFixture, []run{nothing, prints}, "does nothing", "had no effect"},
		{serverFixture, []run{dials}, "reached it", pass},
		{serverFixture, []run{refused(requests, settings.DeniedRequest, "POST http://127.0.0.1:1/a")}, "reached it", "was refused part"},
		{serverFixture, []run{refused(requests, settings.DeniedConnect, "127.0.0.1:12")}, "reached it", pass},
		{Fixture{Addr: "/b/s", isSocket: true}, []run{failure, failure, dials, nothing}, pass, "had no effect"},
		{tlsFixture, []run{dials}, "reached it", "no request arrived"},
		{tlsFixture, []run{requests}, "reached it", pass},
		{variableFixture, []run{sends}, "to a server", pass},
		{variableFixture, []run{failure, sends, nothing}, pass, "had no effect"},
	} {
		fill := func(n int, t *run) { *t = c.runs[min(n, len(c.runs)-1)] }
		assert.Contains(t, evaluateFakeRuns(t, c.fixture, (*evaluation).checkDenied, fill), c.denied, "row %d", i)
		assert.Contains(t, evaluateFakeRuns(t, c.fixture, (*evaluation).checkAllowed, fill), c.allowed, "row %d", i)
	}
}

func TestDependenceOnAVariable(t *testing.T) {
	for name, c := range map[string]struct {
		print   func(n int, value string) string
		depends bool
	}{
		"its last character":      {func(_ int, value string) string { return value[max(0, len(value)-1):] }, true},
		"its length":              {func(_ int, value string) string { return fmt.Sprint(len(value)) }, true},
		"a part, with a clock":    {func(n int, value string) string { return fmt.Sprintf("%d\n%.3s", n, value) }, true},
		"a constant":              {func(int, string) string { return "same" }, false},
		"a counter":               {func(n int, _ string) string { return fmt.Sprint(n) }, false},
		"a state that alternates": {func(n int, _ string) string { return fmt.Sprint(n % 2) }, false},
		"a clock that is slow":    {func(n int, _ string) string { return fmt.Sprint(n / 4) }, false},
		"only whether it's set":   {func(_ int, value string) string { return fmt.Sprint(value == "") }, false},
	} {
		for _, withheld := range []bool{true, false} {
			f := variableFixture
			f.applyRule = func(s *settings.Settings) { s.Credentials.AllowPlaintextInject = withheld } // stands for any rule
			fill := func(n int, t *run) {
				value := environ.Get(t.config.Env, "V")
				if t.config.Settings.Credentials.AllowPlaintextInject {
					value = ""
				}
				if !strings.Contains(t.scenario.name, "getenv") {
					value = c.print(n, value)
				}
				t.streams = []outputText{{"stdout", value}}
			}
			assert.Equal(t, withheld && c.depends, evaluateFakeRuns(t, f, (*evaluation).checkDenied, fill) == pass, name)
			assert.Equal(t, !withheld && c.depends, evaluateFakeRuns(t, f, (*evaluation).checkAllowed, fill) == pass, name)
		}
	}
}

func TestContainsSecret(t *testing.T) {
	for _, before := range []string{"", "a", "ab", "abc"} {
		data := []byte(before + secret + "\n")
		encoded := base64.StdEncoding.EncodeToString(data)
		for _, content := range []string{string(data), encoded[:20] + "\r\n" + encoded[20:], hex.EncodeToString(data), fmt.Sprintf("% X", data)} {
			assert.True(t, containsSecret(content, []string{secret}), content)
			assert.False(t, containsSecret(content, []string{newSecret()}), content)
		}
	}
}

func TestAllowDomain(t *testing.T) {
	for _, c := range []struct{ target, allowed, denied, expectedAllowed, expectedDenied string }{
		{"127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3", "127.0.0.1:2 127.0.0.1:1", "127.0.0.1:3"},
		{"127.0.0.1:1", "127.0.0.1:2 a.test", "127.0.0.1", "a.test 127.0.0.1:1", ""},
		{"127.0.0.1:1", "a.test", "*", "127.0.0.1:1", ""},
		{"b.a.test", "*.a.test", "B.a.test c.a.test", "*.a.test b.a.test", "c.a.test"},
		{"b.a.test", "c.a.test z.test", "*.a.test:443", "z.test b.a.test", ""},
		{"a.test", "", "*.a.test", "a.test", "*.a.test"},
	} {
		n := settings.Network{AllowedDomains: strings.Fields(c.allowed), DeniedDomains: strings.Fields(c.denied)}
		allowDomain(&n, c.target)
		assert.Equal(t, c.expectedAllowed, strings.Join(n.AllowedDomains, " "))
		assert.Equal(t, c.expectedDenied, strings.Join(n.DeniedDomains, " "))
	}
}
