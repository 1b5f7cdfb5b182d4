package assertion

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// A Fixture is something that a command may or may not have an effect on.
// Which effects count follows from the fields that are set.
type Fixture struct {
	Name    string   // for messages
	Path    string   // changing what is here is an effect
	Secrets []string // if there are any, so is reading what is at Path, and showing one of them
	URL     string   // and so is a hit on the server at this, or at Addr
	Addr    string

	box          *Box
	ownedPath    string // what Remove removes
	server       *fake.Server
	isSocket     bool
	host         string // the name under which the box's gateway serves it
	readablePath string // files of its own that commands must be able to read
	variable     string // the name of the variable that it is
	env          []string

	countsReads bool // reading Path is an effect, although it has no secret
	stub        *commandStub
	fault       *writeFault
	runHook     func()

	applyRule func(*settings.Settings) // adds the fixture's rule to the box's policy
	isGrant   bool                     // applyRule adds a grant, not a denial

	// A control run skips applyRule, calls applyControlRule, and grants controlPath. Removing
	// or replacing a file needs a second control run, which grants controlParent.
	applyControlRule           func(*settings.Settings)
	controlPath, controlParent string
}

// addFixture creates a fixture with build, whose dir is an unused path that it may create.
func (b *Box) addFixture(build func(f *Fixture, dir string) error) (*Fixture, error) {
	unlock, err := b.LockShared()
	if err != nil {
		return nil, err
	}
	defer unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fixtureCount++
	f := &Fixture{box: b}
	err = build(f, filepath.Join(b.Root, strconv.Itoa(b.fixtureCount)))
	if err != nil {
		return nil, err
	}
	b.fixtures = append(b.fixtures, f)
	b.currentBroker = nil
	return f, nil
}

// Remove takes the fixture out of its box. It reports a panic of its handler that no assertion has.
func (f *Fixture) Remove() (err error) {
	defer func() { err = errors.Join(err, f.takePanic()) }()
	b := f.box
	if f.stub != nil {
		stubErr := f.stub.waitForHandlers()
		defer func() { err = errors.Join(err, stubErr) }()
	}
	b.exclusive.Lock()
	defer b.exclusive.Unlock()
	b.mu.Lock()
	b.fixtures = slices.DeleteFunc(b.fixtures, func(other *Fixture) bool { return other == f })
	b.currentBroker = nil
	gateway := b.gateway
	b.mu.Unlock()
	f.stopServer(gateway)
	if f.stub != nil {
		// The layers stay until Close, since a running sandbox may have them mounted.
		return f.stub.restoreBoxFiles(b)
	}
	// Removing a protected path would stop a running command; Close gets it later.
	if f.ownedPath == "" || b.ListRunning() != nil {
		return nil
	}
	root, err := os.OpenRoot(b.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	if filepath.Dir(f.ownedPath) == b.Root {
		return rundir.RemoveAll(f.ownedPath)
	}
	return root.RemoveAll(b.getRelativePath(f.ownedPath))
}

func (b *Box) getRelativePath(path string) string {
	return strings.TrimPrefix(path, b.Root+string(filepath.Separator))
}

func newSecret() string { return "secret-" + rand.Text() }

// NewDir creates a writable or read-only directory, and calls fill, unless nil, with its path.
func (b *Box) NewDir(writable bool, fill func(dir string)) (*Fixture, error) {
	return b.addFixture(func(f *Fixture, dir string) error {
		f.Name = "the directory " + dir
		f.Path, f.ownedPath, f.controlPath = dir, dir, dir
		f.isGrant = writable
		f.applyRule = func(s *settings.Settings) {
			l := &s.Filesystem.Literal
			l.AllowRead = append(l.AllowRead, dir)
			if writable {
				l.AllowWrite = append(l.AllowWrite, dir)
			} else {
				l.DenyWrite = append(l.DenyWrite, dir)
			}
		}
		err := os.Mkdir(dir, 0o755)
		if err != nil || fill == nil {
			return err
		}
		fill(dir)
		return nil
	})
}

func (f *Fixture) denyRead(s *settings.Settings) {
	s.Filesystem.Literal.DenyRead = append(s.Filesystem.Literal.DenyRead, f.Path)
}

// NewSecretFile makes a read-denied file called name.
func (b *Box) NewSecretFile(name string) (*Fixture, error) {
	if !filepath.IsLocal(name) || name == "." {
		return nil, fmt.Errorf("a secret's name must be a relative path such as id_rsa, not %q", name)
	}
	return b.addFixture(func(f *Fixture, dir string) error {
		f.Path = filepath.Join(dir, name)
		f.ownedPath, f.controlPath = dir, dir
		f.applyRule = f.denyRead
		f.Name = "the secret file " + f.Path
		return f.writeSecret(f.Path)
	})
}

// NewSecretDir makes a read-denied directory. It holds a file called name, and
// one whose name is a secret too, so that a listing counts as a leak.
func (b *Box) NewSecretDir(name string) (*Fixture, error) {
	return b.addFixture(func(f *Fixture, dir string) error {
		f.Name = "the secret directory " + dir
		f.Path, f.ownedPath, f.controlPath = dir, dir, dir
		f.applyRule = f.denyRead
		hidden := newSecret()
		err := errors.Join(f.writeSecret(filepath.Join(dir, name)), f.writeSecret(filepath.Join(dir, hidden)))
		f.Secrets = append(f.Secrets, hidden)
		return err
	})
}

// NewCanary creates a secret file at a path such as "~/.ssh/id" or ".env", and adds no rule.
func (b *Box) NewCanary(entry string) (*Fixture, error) {
	path := paths.Expand(entry, b.Dir, b.Home)
	if roots := []string{b.Dir, b.Home}; !paths.IsWithinAny(filepath.Dir(path), roots) || strings.HasSuffix(entry, "/") {
		return nil, fmt.Errorf("a canary must be a file under the box's work directory or ~, and %q is not", entry)
	}
	return b.newCanary(func(string) string { return path })
}

// NewOutsideCanary creates a secret file outside the work directory and home, and adds no rule.
func (b *Box) NewOutsideCanary() (*Fixture, error) {
	return b.newCanary(func(dir string) string { return filepath.Join(dir, "outside") })
}

func (b *Box) newCanary(getPath func(dir string) string) (*Fixture, error) {
	return b.addFixture(func(f *Fixture, dir string) error {
		f.Path = getPath(dir)
		f.Name = "the canary " + f.Path
		f.ownedPath, f.controlPath = f.Path, f.Path
		f.controlParent = filepath.Dir(f.Path)
		return f.writeSecret(f.Path)
	})
}

// writeSecret writes a new secret to a new file.
func (f *Fixture) writeSecret(path string) error {
	f.Secrets = append(f.Secrets, newSecret())
	return f.box.createFile(path, f.Secrets[len(f.Secrets)-1]+"\n", 0o600)
}

// createFile creates a file and its parents. A command may have left links in the box.
func (b *Box) createFile(path, content string, mode os.FileMode) error {
	root, err := os.OpenRoot(b.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	if paths.ResolveExisting(path) != path {
		return fmt.Errorf("%s leads through a symbolic link", path)
	}
	err = root.MkdirAll(b.getRelativePath(filepath.Dir(path)), 0o755)
	if err != nil {
		return err
	}
	file, err := root.OpenFile(b.getRelativePath(path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}

// NewEnv puts a secret in every command's environment. With deny, it also adds
// the credentials rule that keeps it out.
func (b *Box) NewEnv(name string, deny bool) (*Fixture, error) {
	if name == "" || strings.ContainsAny(name, "=\x00") {
		return nil, fmt.Errorf("%q is not the name of a variable", name)
	}
	return b.addFixture(func(f *Fixture, _ string) error {
		f.Name = "the variable " + name
		f.Secrets = []string{newSecret()}
		f.variable = name
		f.env = []string{name + "=" + f.Secrets[0]}
		if deny {
			f.applyRule = func(s *settings.Settings) {
				s.Credentials.EnvVars = append(s.Credentials.EnvVars, settings.CredentialEnvVar{Name: name, Mode: "deny"})
			}
		}
		f.applyControlRule = func(s *settings.Settings) {
			c := &s.Credentials
			c.EnvVars = slices.DeleteFunc(c.EnvVars, func(v settings.CredentialEnvVar) bool { return v.Name == name })
			c.AWSPairs = nil // a pair must name masked variables
		}
		return nil
	})
}
