package preset

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy"
)

func grantRust(p project, g *Grant) error {
	dir, hostCargo := p.grantCache(g), p.getHomePath("CARGO_HOME", ".cargo")
	g.Env = append(p.getRustupEnv(), "CARGO_HOME="+dir+"/cargo")
	g.Sockets = true
	text := cmp.Or(readText(hostCargo+"/config"), readText(hostCargo+"/config.toml"))
	config, err := filterTOML(text, strings.Fields(buildVariables+" "+toolchainVariables[g.Preset]))
	if err != nil {
		return fmt.Errorf("read cargo's configuration in %s: %w", hostCargo, err)
	}
	if !strings.Contains(config, "[install]") && os.Getenv("CARGO_INSTALL_ROOT") == "" { // by default, programs are installed in CARGO_HOME
		g.Env = append(g.Env, "CARGO_INSTALL_ROOT="+cmp.Or(os.Getenv("CARGO_HOME"), p.getCommandHome()+"/.cargo"))
	}
	// cargo also reads .cargo in each directory above the project, and would concatenate the lists of both copies.
	if hostCargo == p.home+"/.cargo" && paths.IsWithin(p.Dir, p.home) && !policy.MayHoldCredential(text) {
		config = ""
	}
	g.Files = map[string]string{"cargo/config.toml": config}
	if !p.isOffline() {
		return nil
	}
	// cargo unpacks what the host has downloaded into its own directory.
	g.Env = append(g.Env, "CARGO_NET_OFFLINE=true")
	g.Links = map[string]string{}
	for _, name := range []string{"registry/index", "registry/cache", "git/db"} {
		if target := filepath.Join(hostCargo, name); p.allowRead(g, target) {
			g.Links["cargo/"+name] = target
		}
	}
	return nil
}

// getRustupEnv returns the variable that lets rustup find its toolchains, whatever HOME is.
func (p project) getRustupEnv() []string {
	dir := cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(host.Home(), ".rustup"))
	if !paths.Exists(dir) {
		return nil
	}
	return []string{"RUSTUP_HOME=" + dir}
}
