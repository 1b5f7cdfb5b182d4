package host

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// The npm package, and the versions of it that srtkit is tested with.
const (
	Package       = "@anthropic-ai/sandbox-runtime"
	OldestVersion = "0.0.81"
	PinnedVersion = "0.0.84"
)

// Variables that users set.
const (
	CLIVar      = "SRTKIT_CLI"
	SettingsVar = "SRTKIT_SETTINGS"
)

// CompareVersions compares dotted numbers such as "0.0.84" and "v22.12.0".
func CompareVersions(a, b string) int {
	numbers := func(version string) (parts []int) {
		version, _, _ = strings.Cut(strings.TrimPrefix(version, "v"), "-")
		for part := range strings.SplitSeq(version, ".") {
			n, _ := strconv.Atoi(part)
			parts = append(parts, n)
		}
		return parts
	}
	return slices.Compare(numbers(a), numbers(b))
}

// Home returns the caller's home directory, or "" if it has none.
func Home() string {
	if home, err := os.UserHomeDir(); err == nil {
		return home
	}
	if u, err := user.Current(); err == nil {
		return u.HomeDir
	}
	return ""
}

// DefaultSettingsFile returns the file that srt reads when it is given none.
func DefaultSettingsFile() string { return filepath.Join(Home(), ".srt-settings.json") }

// SettingsFile returns the user's own settings file, or "" if there is none.
func SettingsFile() string {
	if file := os.Getenv(SettingsVar); file != "" {
		return file
	}
	// Any other Lstat error is reported when the file is read.
	if _, err := os.Lstat(DefaultSettingsFile()); os.IsNotExist(err) || placeholder.Is(DefaultSettingsFile()) {
		return ""
	}
	return DefaultSettingsFile()
}

// CacheDir returns srtkit's directory in the user's cache.
func CacheDir() string {
	dir, _ := os.UserCacheDir()
	return filepath.Join(cmp.Or(dir, filepath.Join(Home(), ".cache")), "srtkit")
}

// ConfigDir returns srtkit's directory in the user's configuration.
func ConfigDir() string {
	dir, _ := os.UserConfigDir()
	return filepath.Join(cmp.Or(dir, filepath.Join(Home(), ".config")), "srtkit")
}

// InstallDir returns the directory that Install puts srt under.
func InstallDir() string { return filepath.Join(CacheDir(), "srt") }

// InstalledCLI returns the srt that Install makes.
func InstalledCLI() string {
	return filepath.Join(InstallDir(), PinnedVersion, "node_modules", ".bin", "srt")
}

// FindCLI returns the programs that may be srt, best first. A choice made by
// cliPath or SRTKIT_CLI is the only one.
func FindCLI(cliPath string) ([]string, error) {
	if chosen := cmp.Or(cliPath, os.Getenv(CLIVar)); chosen != "" {
		path, err := exec.LookPath(chosen)
		if err == nil {
			path, err = filepath.Abs(path)
		}
		if err != nil {
			return nil, NewBlockedError(settings.SrtMissing, chosen, -1, err.Error())
		}
		return []string{path}, nil
	}
	var found []string
	for _, name := range []string{"srt", InstalledCLI(), filepath.Join(getLinkDir(), "srt")} {
		if path, err := exec.LookPath(name); err == nil {
			found = append(found, path)
		}
	}
	if found == nil {
		return nil, NewBlockedError(settings.SrtMissing, "srt", -1, "srt is not on PATH, nor at "+InstalledCLI())
	}
	return found, nil
}

// IsSrt reports whether cli is the script in srt's package, rather than a shim or another program.
func IsSrt(cli string) bool {
	script, _ := filepath.EvalSymlinks(cli)
	data, _ := os.ReadFile(filepath.Join(script, "../../package.json"))
	var manifest struct{ Name string }
	return script != "" && json.Unmarshal(data, &manifest) == nil && manifest.Name == Package
}

// SearchPath returns the caller's PATH without relative entries, which would
// find host tools in whatever directory a sandbox can write.
func SearchPath() []string {
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// FindTool returns where a host program is, or "".
func FindTool(name string) string { return FindToolOutside(name, nil) }

// FindToolOutside is FindTool, but skips programs under the directories in writable.
func FindToolOutside(name string, writable []string) string {
	dirs := GetToolPath()
	if filepath.IsAbs(name) {
		dirs = []string{""}
	}
	for _, dir := range dirs {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil {
			continue
		}
		// /usr/bin is accepted even if the policy makes it writable, since nothing else could be.
		if len(writable) == 0 || dir == "/usr/bin" || !paths.IsWithinAny(paths.ResolveExisting(dir), writable) && !paths.IsWithinAny(paths.ResolveExisting(path), writable) {
			return path
		}
	}
	return ""
}
