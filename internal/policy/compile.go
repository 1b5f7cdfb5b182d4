// Package policy compiles a Config into the Spec that one sandbox enforces. It adds
// what srt omits, and rejects what cannot be enforced. It never grants what the rules do not name.
package policy

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/scan"
	"github.com/srtkit/srtkit/internal/policy/visibility"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Compile returns the Spec of config for target. It reads the disk, so the
// result is valid for a command that starts now. It creates nothing.
func Compile(config Config, target Target) (*Spec, error) {
	dir, err := paths.ResolveDir(target.Dir)
	if err != nil {
		return nil, err
	}
	c := newCompiler(config, target, dir)
	if c.Mode == ModeCLI {
		c.compileAsCLI()
	} else if err := c.compileStrictly(); err != nil {
		return nil, err
	}
	c.hideJournals()
	return c.finishSpec()
}

func (c *compiler) compileStrictly() error {
	if err := cmp.Or(c.checkDenials(), c.applyGrants(), c.checkRootGlobs()); err != nil {
		return err
	}
	c.applyClaims()
	c.hideMatches()
	c.hideHomes(c.Home)
	c.redactGitConfigs(c.listHomes(c.Home), c.getGitDirs())
	c.addPresetRedactions()
	c.trackHiddenPaths()
	c.listRequiredMasks()
	if err := cmp.Or(c.allowSockets(), c.allowDevices(), c.replaceTmp()); err != nil {
		return err
	}
	if c.Mode == ModeGuard {
		c.hideByName()
		c.protectByName()
	} else {
		c.protectHostFiles()
		c.protectByMounts()
	}
	return nil
}

// A compiler fills in one Spec.
type compiler struct {
	*Spec
	config Config
	target Target
	disk   *scan.Disk
	out    *settings.Paths  // of Spec.Filesystem
	masks  *visibility.View // of Spec.HomeMasks alone

	given                                 settings.Filesystem
	grants, readable, hidden, writeDenied entries
}

func newCompiler(config Config, target Target, dir string) *compiler {
	c := &compiler{Spec: NewBaseSpec(config), config: config, target: target, disk: new(scan.Disk), given: config.Settings.Filesystem}
	c.Dir, c.OS = dir, cmp.Or(target.OS, c.OS)
	c.target.Program = cmp.Or(config.Program, target.Program)
	if config.FilesAsCLI {
		c.Mode = ModeCLI
	} else if target.HasGuard {
		c.Mode = ModeGuard
	}
	if c.given.Disabled {
		c.given = settings.Filesystem{AllowWrite: []string{"/"}, AllowGitConfig: true}
	}
	// srt inherits this only for rules that were given when it started.
	if c.OS == "darwin" && config.Settings.Default == "allow" {
		c.given.Default = cmp.Or(c.given.Default, "allow")
	}
	c.Filesystem.Default = c.given.Default
	c.Filesystem.AllowGitConfig = c.given.AllowGitConfig
	c.out = &c.Filesystem.Literal

	c.grants = c.resolveEntries(c.given.AllowWrite, c.given.Literal.AllowWrite, allows)
	c.readable = c.resolveEntries(c.given.AllowRead, c.given.Literal.AllowRead, allows)
	c.hidden = c.resolveEntries(c.given.DenyRead, c.given.Literal.DenyRead, denies)
	c.writeDenied = c.resolveEntries(c.given.DenyWrite, c.given.Literal.DenyWrite, denies)
	c.out.AllowRead = c.readable.paths
	c.out.DenyRead = c.hidden.paths
	c.out.DenyWrite = c.writeDenied.paths
	if c.given.Default == "allow" {
		c.Writable = []string{"/"}
	}
	return c
}

func (c *compiler) finishSpec() (*Spec, error) {
	if c.OS == "darwin" {
		c.convertMasksToRules()
	}
	for _, path := range slices.Concat([]string{c.Dir, c.Home}, c.out.DenyRead, c.out.AllowRead, c.out.AllowWrite, c.out.DenyWrite) {
		if !utf8.ValidString(path) { // JSON would change it into another name
			return nil, fmt.Errorf("the policy covers %q, and srt cannot handle a name that is not UTF-8; rename it", path)
		}
	}
	c.Unrestricted = c.config.Unrestricted
	c.SocketPaths = append(c.SocketPaths, c.config.SocketPaths...)
	c.TmpSockets = c.TmpSockets || c.config.SocketPaths != nil
	if c.out.DenyRead != nil {
		if err := c.NewView().CheckVisible(c.Dir); err != nil {
			return nil, err
		}
	}
	return c.Spec, nil
}
