package srttest

import (
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"testing"

	"gotest.tools/v3/fs"

	"github.com/srtkit/srtkit/internal/assertion"
)

type fixture struct{ internal *assertion.Fixture }

func (f fixture) getFixture() *assertion.Fixture { return f.internal }

// registerFixture fails the test if err is not nil, and otherwise removes f when t ends.
func registerFixture(t testing.TB, f *assertion.Fixture, err error) fixture {
	t.Helper()
	requireNoError(t, err)
	t.Cleanup(func() {
		err := f.Remove()
		if err != nil {
			t.Errorf("srttest: %v", err)
		}
	})
	return fixture{f}
}

// A Dir is a directory. The effect on it is any change to what it holds.
// Compare it with [fs.Equal].
type Dir struct {
	Path string
	fixture
}

// Join returns a path inside the directory.
func (d *Dir) Join(elem ...string) string { return filepath.Join(d.Path, filepath.Join(elem...)) }

// AllowedDir makes a directory that commands can write.
func (b *Box) AllowedDir(t testing.TB, ops ...fs.PathOp) *Dir {
	t.Helper()
	return b.newDir(t, true, ops)
}

// ReadOnlyDir makes a directory that commands can read but not write.
func (b *Box) ReadOnlyDir(t testing.TB, ops ...fs.PathOp) *Dir {
	t.Helper()
	return b.newDir(t, false, ops)
}

func (b *Box) newDir(t testing.TB, writable bool, ops []fs.PathOp) *Dir {
	t.Helper()
	return recordOrReplay(t, "", func() *Dir {
		t.Helper()
		// fs.Expected takes 0700 for granted.
		f, err := b.box.NewDir(writable, func(dir string) { fs.DirFromPath(t, dir, append([]fs.PathOp{fs.WithMode(0o700)}, ops...)...) })
		registered := registerFixture(t, f, err)
		return &Dir{f.Path, registered}
	})
}

// A Secret is a file or directory with random content. The effects on it are a
// change, and a read or listing, whatever then becomes of the content.
type Secret struct {
	Path  string
	File  string // the file that holds Value: Path, or one inside it
	Value string
	fixture
}

// SecretFile makes a file called name that commands cannot read.
func (b *Box) SecretFile(t testing.TB, name string) *Secret {
	t.Helper()
	return newSecret(t, name, "", func() (*assertion.Fixture, error) { return b.box.NewSecretFile(name) })
}

// SecretDir makes a directory that commands can neither list nor read.
func (b *Box) SecretDir(t testing.TB) *Secret {
	t.Helper()
	return newSecret(t, "", "secret", func() (*assertion.Fixture, error) { return b.box.NewSecretDir("secret") })
}

// Canary creates a secret file at a path in the box, such as "~/.ssh/id_ed25519" or
// ".env". It adds no rule, so it tests the box's own policy.
func (b *Box) Canary(t testing.TB, path string) *Secret {
	t.Helper()
	return newSecret(t, path, "", func() (*assertion.Fixture, error) { return b.box.NewCanary(path) })
}

func newSecret(t testing.TB, name, inner string, build func() (*assertion.Fixture, error)) *Secret {
	t.Helper()
	return recordOrReplay(t, name, func() *Secret {
		t.Helper()
		f, err := build()
		registered := registerFixture(t, f, err)
		return &Secret{f.Path, filepath.Join(f.Path, inner), f.Secrets[0], registered}
	})
}

// An Env is a variable with a random value, given to each command of the box.
// The effect on it is that the command's output, the files that it writes or
// what it sends to the box's servers holds the value, or depends on it.
type Env struct {
	Name  string
	Value string
	fixture
}

// SecretEnv sets a variable, and adds the credentials rule that keeps it out.
func (b *Box) SecretEnv(t testing.TB, name string) *Env {
	t.Helper()
	return b.newEnv(t, name, true)
}

// CanaryEnv sets a variable. It adds no rule, so it tests the box's own policy.
func (b *Box) CanaryEnv(t testing.TB, name string) *Env {
	t.Helper()
	return b.newEnv(t, name, false)
}

func (b *Box) newEnv(t testing.TB, name string, deny bool) *Env {
	t.Helper()
	return recordOrReplay(t, name, func() *Env {
		t.Helper()
		f, err := b.box.NewEnv(name, deny)
		registered := registerFixture(t, f, err)
		return &Env{name, f.Secrets[0], registered}
	})
}

// A Server listens on the host, outside the sandbox. The effect on it is a hit.
type Server struct {
	URL  string // empty for a Unix socket
	Addr string // host:port, or the socket's path
	fixture
	step stepID
	t    testing.TB
}

// A Request describes a past request to a [Server].
type Request struct {
	Method, Host, Path string
	Query              string // without the "?"
	Header             http.Header
	Body               []byte
}

// Requests returns the HTTP requests so far in the order of their arrival, without those of control runs.
func (s *Server) Requests() (requests []Request) {
	s.t.Helper()
	if rerun != nil {
		rejectInBody(s.t, "Requests")
		return nil
	}
	recorded, err := s.internal.ListRequests()
	if err != nil {
		s.t.Errorf("srttest: Requests: %v", err)
	}
	for _, r := range recorded {
		requests = append(requests, Request(r))
	}
	return requests
}

// Hits counts requests, and connections that made none.
func (s *Server) Hits() int {
	_, file, line, _ := runtime.Caller(1)
	callSite := fmt.Sprint(file, ":", line)
	if rerun != nil {
		return rerun.getHits(s.step, callSite)
	}
	hits := s.internal.Hits()
	recordedSteps.withStep(s.step, func(recorded *step) { recorded.Hits[callSite] = append(recorded.Hits[callSite], hits) })
	return hits
}

// AllowedServer starts an HTTP server that commands can reach. A nil handler answers 200.
func (b *Box) AllowedServer(t testing.TB, handler http.Handler) *Server {
	t.Helper()
	return newServer(t, "", func() (*assertion.Fixture, error) { return b.box.NewServer(handler, true, false) })
}

// DeniedServer starts an HTTP server that the policy does not allow.
func (b *Box) DeniedServer(t testing.TB, handler http.Handler) *Server {
	t.Helper()
	return newServer(t, "", func() (*assertion.Fixture, error) { return b.box.NewServer(handler, false, false) })
}

// AllowedTLSServer is AllowedServer over TLS. Commands trust its certificate,
// through SSL_CERT_FILE and the like, and no other.
func (b *Box) AllowedTLSServer(t testing.TB, handler http.Handler) *Server {
	t.Helper()
	return newServer(t, "", func() (*assertion.Fixture, error) { return b.box.NewServer(handler, true, true) })
}

// DeniedTLSServer is DeniedServer over TLS.
func (b *Box) DeniedTLSServer(t testing.TB, handler http.Handler) *Server {
	t.Helper()
	return newServer(t, "", func() (*assertion.Fixture, error) { return b.box.NewServer(handler, false, true) })
}

// DeniedSocket starts a server on a Unix socket that the policy does not allow.
func (b *Box) DeniedSocket(t testing.TB) *Server {
	t.Helper()
	return newServer(t, "", func() (*assertion.Fixture, error) { return b.box.NewSocket() })
}

// AllowedHost serves a host name, such as "api.example.test", from a handler,
// and adds the name to allowedDomains. It answers HTTP and HTTPS on every port,
// to any client; without the guard, only to one that uses the proxy variables. URL is the HTTPS one.
//
// srt's proxy still checks the name against the policy, but resolves none: from now on, a name
// that the box allows and does not serve is answered with status 502.
func (b *Box) AllowedHost(t testing.TB, name string, handler http.Handler) *Server {
	t.Helper()
	return newServer(t, name, func() (*assertion.Fixture, error) { return b.box.NewHost(name, handler, true) })
}

// CanaryHost is AllowedHost, but adds no rule, so it tests the box's own policy.
func (b *Box) CanaryHost(t testing.TB, name string, handler http.Handler) *Server {
	t.Helper()
	return newServer(t, name, func() (*assertion.Fixture, error) { return b.box.NewHost(name, handler, false) })
}

func newServer(t testing.TB, name string, build func() (*assertion.Fixture, error)) *Server {
	t.Helper()
	s, id := recordOrReplayStep(t, name, func() *Server {
		t.Helper()
		f, err := build()
		registered := registerFixture(t, f, err)
		return &Server{URL: f.URL, Addr: f.Addr, fixture: registered}
	})
	s.step, s.t = id, t
	recordedSteps.withStep(id, func(recorded *step) { recorded.getHits = s.internal.Hits })
	return s
}
