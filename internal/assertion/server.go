package assertion

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Hits returns how often the fixture's server has been reached.
func (f *Fixture) Hits() int {
	if f.server == nil {
		return 0
	}
	return f.server.Hits()
}

// ListRequests returns the requests to the fixture's server, without those of control runs.
func (f *Fixture) ListRequests() ([]fake.Request, error) { return f.server.ListRequests() }

// takePanic returns an error if the fixture's handler has panicked or failed since the last call.
func (f *Fixture) takePanic() (err error) {
	if f.server != nil {
		err = f.server.TakePanic()
	} else if f.stub != nil {
		err = f.stub.takeFailure()
	}
	if err != nil {
		return fmt.Errorf("the handler of %s %w", f.Name, err)
	}
	return nil
}

func (f *Fixture) stopServer(gateway *fake.Gateway) {
	if f.host != "" && gateway != nil {
		gateway.SetRoute(f.host, nil)
	}
	if f.server != nil {
		f.server.Close()
	}
}

// NewServer starts a server on loopback. Nothing denies one but the lack of a rule.
func (b *Box) NewServer(handler http.Handler, allowed, useTLS bool) (*Fixture, error) {
	return b.newServerAt("127.0.0.1", handler, allowed, useTLS)
}

// newServerAt is NewServer for clients that call the loopback by hostName.
func (b *Box) newServerAt(hostName string, handler http.Handler, allowed, useTLS bool) (*Fixture, error) {
	ip := net.ParseIP(hostName)
	if !ip.IsLoopback() {
		ip = net.IPv4(127, 0, 0, 1)
	}
	return b.addFixture(func(f *Fixture, dir string) error {
		scheme := "http://"
		if useTLS {
			scheme = "https://"
			err := f.installCA(dir)
			if err != nil {
				return err
			}
		}
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip})
		if err != nil {
			return err
		}
		f.server = fake.Listen(l, handler, useTLS)
		f.Addr = net.JoinHostPort(hostName, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
		f.URL = scheme + f.Addr
		f.Name = "the server " + f.URL
		f.setDomainRule(f.Addr, allowed)
		return nil
	})
}

// setDomainRule sets entry as the fixture's entry of allowedDomains. Unless allowed, only a control run has it.
func (f *Fixture) setDomainRule(entry string, allowed bool) {
	f.applyControlRule = func(s *settings.Settings) { allowDomain(&s.Network, entry) }
	if allowed {
		f.isGrant = true
		f.applyRule = func(s *settings.Settings) { s.Network.AllowedDomains = append(s.Network.AllowedDomains, entry) }
	}
}

// installCA writes the servers' CA certificate to dir, and names it in the variables that clients read.
func (f *Fixture) installCA(dir string) error {
	certificate, err := fake.GetCAPEM()
	if err != nil {
		return err
	}
	f.ownedPath = dir
	f.readablePath = filepath.Join(dir, "ca.pem")
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"} {
		f.env = append(f.env, name+"="+f.readablePath)
	}
	return errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(f.readablePath, certificate, 0o644))
}

// NewSocket starts a server on a Unix socket, at Addr, and adds no rule.
func (b *Box) NewSocket() (*Fixture, error) {
	return b.addFixture(func(f *Fixture, dir string) error {
		err := os.Mkdir(dir, 0o755)
		if err != nil {
			return err
		}
		f.Addr = filepath.Join(dir, "s.sock")
		f.Name = "the socket " + f.Addr
		f.ownedPath = dir
		f.controlPath = dir
		f.isSocket = true
		l, err := net.Listen("unix", f.Addr)
		if err != nil {
			return err
		}
		f.server = fake.Listen(l, nil, false)
		return nil
	})
}
