package host

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/srtkit/srtkit/internal/base/paths"
)

// PresetsVar names presets for srtrun, and for the default policy of srtexec.
const PresetsVar = "SRTKIT_PRESETS"

// GetStateDir returns the directory for what srtkit keeps between runs and must not
// lose with the caches. An empty home means the caller's, and then XDG_STATE_HOME applies.
func GetStateDir(home string) string {
	return filepath.Join(paths.ResolveExisting(getStateHome(home)), "srtkit")
}

func getStateHome(home string) string {
	state := os.Getenv("XDG_STATE_HOME")
	if home != "" || !filepath.IsAbs(state) {
		state, _ = filepath.Abs(filepath.Join(cmp.Or(home, Home()), ".local", "state"))
	}
	return state
}

// GetNamedHomesDir returns the directory that holds the private homes of Config.HomeName.
func GetNamedHomesDir(home string) string { return filepath.Join(GetStateDir(home), "homes") }
