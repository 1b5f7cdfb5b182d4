package literal

import (
	"runtime"

	"github.com/srtkit/srtkit/srtexec"
)

const ssh = "$HOME/.ssh"

func bad(dir string) {
	s := srtexec.Settings{
		Filesystem: srtexec.Filesystem{
			DenyRead: []string{
				dir,
				ssh, // want `write "~/.ssh"`
			},
			AllowWrite: []string{
				"~",         // want "home directory"
				"out/*.csv", // want "grants nothing"
			},
		},
		Network: srtexec.Network{
			AllowedDomains: []string{"example.com"},
			DeniedDomains:  []string{"*"}, // want "wins over every entry"
		},
		EnableWeakerNestedSandbox: true, // want "enableWeakerNestedSandbox"
	}
	s.Network.AllowedDomains = append(s.Network.AllowedDomains, "https://example.com") // want "is a URL"
	s.AllowPty = true                                                                  // want "does nothing on Linux"
	_ = &srtexec.Network{AllowedDomains: []string{"localhost"}}                        // want "NO_PROXY"
}

func good(dir string, weaker bool) {
	s := srtexec.Settings{
		Filesystem:                srtexec.Filesystem{DenyRead: []string{"~/.ssh"}, AllowWrite: []string{".", dir, "/tmp/absent"}, DenyWrite: []string{"*.pem"}},
		Network:                   srtexec.Network{AllowedDomains: []string{"127.0.0.1:5432", "10.0.0.1"}},
		EnableWeakerNestedSandbox: weaker,
	}
	if runtime.GOOS == "darwin" {
		s.AllowPty = true
	}
}

func privateHome(dir string) srtexec.Config {
	return srtexec.Config{Home: dir, Settings: srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{"~"}}}}
}
