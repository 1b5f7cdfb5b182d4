package preset

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func grantHome(p project, g *Grant) error {
	if p.HomeName != "" && !homeName().MatchString(p.HomeName) {
		return fmt.Errorf("the name of a home must be 1 to 64 letters, digits, dots, dashes or underscores, and not start with a dot or dash; got %q", p.HomeName)
	}
	g.Cache = p.getPrivateHome()
	g.AllowWrite = []string{g.Cache}
	g.Env = append(p.getRustupEnv(), "HOME="+g.Cache, "XDG_CONFIG_HOME="+g.Cache+"/.config")
	return nil
}

var homeName = lazy.Regexp(`^\w[\w.-]{0,63}$`)

func (p project) getPrivateHome() string {
	if p.HomeName == "" {
		return filepath.Join(p.cache, string(settings.PresetPrivateHome))
	}
	return filepath.Join(host.GetNamedHomesDir(p.Home), p.HomeName)
}

// getCommandHome returns the HOME that commands get.
func (p project) getCommandHome() string {
	if p.hasPreset(settings.PresetPrivateHome) {
		return p.getPrivateHome()
	}
	return p.home
}

func grantTmp(_ project, g *Grant) error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("only Linux can give a sandbox a /tmp of its own: %w", errors.ErrUnsupported)
	}
	g.PrivateTmp = true
	return nil
}

func grantWorkDir(p project, g *Grant) error {
	if p.Checkout != "" {
		return nil
	}
	dir := p.Dir
	if p.hasPreset(settings.PresetProject) {
		dir = findProjectRoot(dir)
		if paths.IsWithin(p.home, dir) {
			return fmt.Errorf("%s holds the home directory, and so is not a project; change to the project's directory", dir)
		}
	}
	g.AllowWrite = []string{dir}
	if hostgit.FindTop(dir) == dir && !p.hasPreset(settings.PresetGit) {
		g.DenyWrite = []string{filepath.Join(dir, ".git")}
	}
	return nil
}
