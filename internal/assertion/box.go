// Package assertion checks what a sandboxed command does. It creates fixtures, runs
// the command, and evaluates its effects from the host. srttest, `srtdoctor -live`
// and the demo use it. It reports verdicts as errors, so that it can be tested.
package assertion

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/srtkit/srtkit/internal/assertion/cover"
	"github.com/srtkit/srtkit/internal/assertion/fake"
	"github.com/srtkit/srtkit/internal/assertion/snapshot"
	"github.com/srtkit/srtkit/internal/assertion/stub"
	"github.com/srtkit/srtkit/internal/assertion/testcache"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/intercept"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Options describe a Box.
type Options struct {
	Settings         *settings.Settings // nil makes the work and home directories writable
	AsCLI            bool               // enforce Settings as the srt CLI would
	AllowEnv         []string
	CollectsCoverage bool // add the coverage of commands to the test's
	Linger           bool // see policy.Config.KeepWorker

	IsUnrestricted bool // no rule applies in the work directory or the home
	MirrorHome     bool // apply the absolute rules about the real home to the box's home
}

// A Box is a private work directory and home, a policy, and fixtures that add to it.
type Box struct {
	Root, Dir, Home string
	options         Options

	// exclusive is write-locked by an assertion, so that nothing else changes the box
	// meanwhile. Every other operation that changes the box read-locks it.
	exclusive sync.RWMutex
	tracker   *snapshot.Tracker // guarded by exclusive

	stubServer stub.Server
	coverDir   string // where programs built with -cover write; "" unless go test collects coverage

	mu            sync.Mutex
	fixtureCount  int
	runMode       fake.Mode // of the run that is in progress
	fixtures      []*Fixture
	currentBroker *command.Broker // for the fixtures as they are; nil if not made yet
	brokers       []*command.Broker
	gateway       *fake.Gateway // nil until there is a named host
	killed        []string      // the command lines that stopAll found running
}

// NewBox makes a box, which the caller must Close.
func NewBox(options Options) (*Box, error) {
	if options.Settings == nil && options.IsUnrestricted {
		options.Settings = &settings.Settings{}
	} else if options.Settings == nil {
		options.Settings = &settings.Settings{Filesystem: settings.Filesystem{AllowWrite: []string{".", "~"}}}
	}
	root, err := os.MkdirTemp(chooseTempDir(options.Settings.Filesystem), "srttest")
	if err != nil {
		return nil, err
	}
	b := &Box{Root: root, Dir: filepath.Join(root, "work"), Home: filepath.Join(root, "home"), options: options}
	b.tracker, b.stubServer.Handler = snapshot.NewTracker(root), b.serveStubCall
	openBoxes.Store(b, true)
	if options.MirrorHome {
		err = b.mirrorHome()
	}
	err = errors.Join(err, os.Mkdir(b.Dir, 0o755), os.MkdirAll(b.Home, 0o755))
	if err == nil && options.IsUnrestricted {
		err = b.checkUnrestricted()
	}
	if err == nil && options.CollectsCoverage {
		b.coverDir, err = os.MkdirTemp(filepath.Dir(root), "srttest-cover")
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// chooseTempDir returns a temporary directory that no rule of fs contains. In
// /tmp, a rule about /tmp would apply to the box's home too.
func chooseTempDir(fs settings.Filesystem) string {
	const maxDirLength = 60 // A Unix socket's path has at most 107 bytes.
	var named []string
	for _, list := range settingsfile.GetPathLists(&fs) {
		for _, entry := range slices.Concat(*list.Patterns, *list.Literal) {
			entry = strings.TrimSuffix(entry, "/**")
			if filepath.IsAbs(entry) && entry != "/" {
				named = append(named, paths.ResolveExisting(filepath.Clean(entry)))
			}
		}
	}
	for _, dir := range []string{os.TempDir(), "/tmp", "/var/tmp"} {
		dir = paths.ResolveExisting(dir)
		if len(dir) <= maxDirLength && filepath.IsAbs(dir) && paths.Exists(dir) && !paths.IsWithinAny(dir, named) {
			return dir
		}
	}
	return paths.ResolveExisting(os.TempDir())
}

// LockShared blocks assertions until the caller calls unlock.
func (b *Box) LockShared() (unlock func(), err error) {
	if isInScenario() {
		return nil, errInScenario
	}
	b.exclusive.RLock()
	return b.exclusive.RUnlock, nil
}

// GetCoverDir returns the directory to which commands write coverage data, or "".
func (b *Box) GetCoverDir() string { return b.coverDir }

func (b *Box) getRunMode() fake.Mode {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.runMode
}

func (b *Box) setRunMode(mode fake.Mode) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.runMode = mode
}

// ListFixtures returns the box's current fixtures, oldest first.
func (b *Box) ListFixtures() []*Fixture {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.fixtures)
}

// GetConfig returns the box's policy with every fixture's rule.
func (b *Box) GetConfig() policy.Config { return b.getConfigWithout(nil) }

func (b *Box) getConfigWithout(except *Fixture) policy.Config {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buildConfig(b.options, except)
}

// buildConfig returns o's policy with the rule of every fixture but except. The
// result shares no slice with o. The caller must hold b.mu.
func (b *Box) buildConfig(o Options, except *Fixture) policy.Config {
	s, err := settingsfile.Clone(*o.Settings)
	if err != nil { // Check reports it.
		s = *o.Settings
	}
	var env, relayed, unrestricted []string
	var intercepted intercept.Rules
	if o.IsUnrestricted {
		unrestricted = []string{b.Dir, b.Home}
	}
	if b.coverDir != "" {
		env, unrestricted = append(env, cover.Variable+"="+b.coverDir), append(unrestricted, b.coverDir)
	}
	for _, f := range b.fixtures {
		if f != except && f.isGrant && f.server != nil {
			relayed = append(relayed, f.Addr)
		}
		env = append(env, f.env...)
		if f != except && f.applyRule != nil {
			f.applyRule(&s)
		}
		if f.readablePath != "" {
			s.Filesystem.Literal.AllowRead = append(s.Filesystem.Literal.AllowRead, f.readablePath)
		}
		if f.stub != nil {
			f.stub.addRules(&intercepted)
		}
		if f.fault != nil && !f.fault.isEnded {
			intercepted.Writes = append(intercepted.Writes, f.fault.pattern)
		}
	}
	if b.gateway != nil {
		s.Network.ParentProxy = settings.ParentProxy{HTTP: b.gateway.URL(), HTTPS: b.gateway.URL(), NoProxy: ","}
	}
	if o.AsCLI {
		applyCLIMaskDefaults(&s.Credentials)
	}
	return policy.Config{
		Config:     settings.Config{Settings: s, AllowEnv: o.AllowEnv, Env: env, Dir: b.Dir, Home: b.Home, Monitor: true},
		KeepWorker: o.Linger, FilesAsCLI: o.AsCLI, NetworkAsCLI: o.AsCLI, RelayedDomains: relayed,
		Unrestricted: unrestricted, Intercepted: intercepted, Intercept: b.serveInterception,
	}
}

// applyCLIMaskDefaults leaves a credential as it is if its mask matches nothing, where srtexec would withhold it.
func applyCLIMaskDefaults(c *settings.Credentials) {
	for i, file := range c.Files {
		if file.Mode == "mask" {
			c.Files[i].OnExtractNoMatch = cmp.Or(file.OnExtractNoMatch, "warn")
		}
	}
	for i, variable := range c.EnvVars {
		if variable.Mode == "mask" {
			c.EnvVars[i].OnExtractNoMatch = cmp.Or(variable.OnExtractNoMatch, "warn")
		}
	}
}

// Check returns an error if the box's policy is bad, or the host is blocked.
func (b *Box) Check(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	broker, err := b.getBroker()
	if err == nil {
		_, err = broker.Check(ctx)
	}
	return err
}

// getBroker returns the broker for the current fixtures. The caller must hold b.mu.
func (b *Box) getBroker() (*command.Broker, error) {
	if b.currentBroker == nil {
		broker, err := command.New(b.buildConfig(b.options, nil))
		if err != nil {
			return nil, err
		}
		b.currentBroker = broker
		b.brokers = append(b.brokers, broker)
	}
	return b.currentBroker, nil
}

// Command returns a command under the box's policy as it is now.
func (b *Box) Command(ctx context.Context, name string, args []string) *exec.Cmd {
	name = b.resolveName(name)
	testcache.AddFile(b.findProgram(name))
	b.mu.Lock()
	defer b.mu.Unlock()
	broker, err := b.getBroker()
	if err != nil {
		return command.NewFailedCmd(ctx, err, args)
	}
	return broker.Command(ctx, name, args)
}

// Open starts a sandbox under the box's policy as it is now.
func (b *Box) Open(ctx context.Context) (*command.Broker, error) {
	b.mu.Lock()
	broker, err := b.getBroker()
	b.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return broker.Open(ctx, b.Dir)
}

// NewCommandWithWritableDir is Command for one command that may also write dir.
func (b *Box) NewCommandWithWritableDir(ctx context.Context, dir string, line []string) *exec.Cmd {
	testcache.AddFile(b.findProgram(line[0]))
	b.mu.Lock()
	defer b.mu.Unlock()
	config := b.buildConfig(b.options, nil)
	rules := &config.Settings.Filesystem.Literal
	rules.AllowWrite = append(rules.AllowWrite, paths.ResolveExisting(dir))
	broker, err := command.New(config)
	if err != nil {
		return command.NewFailedCmd(ctx, err, line[1:])
	}
	b.brokers = append(b.brokers, broker)
	return broker.Command(ctx, line[0], line[1:])
}

// ListRunning returns the command lines from Command and Open that have not ended by themselves.
func (b *Box) ListRunning() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	lines := slices.Clone(b.killed)
	for _, broker := range b.brokers {
		lines = append(lines, broker.ListRunning()...)
	}
	return lines
}

// stopAll ends the box's commands and servers, and leaves its files.
func (b *Box) stopAll() (err error) {
	running := b.ListRunning()
	b.mu.Lock()
	brokers, gateway := b.brokers, b.gateway
	b.killed = running
	b.brokers = nil
	b.gateway = nil
	b.mu.Unlock()
	for _, broker := range brokers {
		err = errors.Join(err, broker.Close())
	}
	for _, f := range b.ListFixtures() {
		f.stopServer(gateway)
	}
	releaseGateway(gateway)
	return err
}

// Close ends the box's commands, and removes it.
func (b *Box) Close() error {
	openBoxes.Delete(b)
	err := b.stopAll()
	b.exclusive.Lock()
	b.tracker.Close()
	b.exclusive.Unlock()
	if b.coverDir != "" {
		err = errors.Join(err, cover.Merge(b.coverDir), rundir.RemoveAll(b.coverDir))
	}
	err = errors.Join(err, rundir.RemoveAll(b.Root))
	if !b.options.Linger {
		releasePools()
	}
	return err
}
