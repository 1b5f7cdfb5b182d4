// Package testenv holds what srtkit's own tests share.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/host"
)

// cli is found before any test changes HOME or PATH.
var cli, cliErr = host.FindCLI("")

// GetCLIPath returns the srt that the tests use. Call srttest.Require first.
func GetCLIPath(t testing.TB) string {
	t.Helper()
	require.NoError(t, cliErr)
	return cli[0]
}

// MakeTempDir returns a temporary directory whose path has no links.
func MakeTempDir(t testing.TB) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return dir
}

// WriteFile makes a file, and the directories above it, and returns its path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// WriteScript is Write for an executable.
func WriteScript(t testing.TB, path, content string) string {
	t.Helper()
	// A child forked while this process had the file open would make it busy.
	cmd := exec.Command("sh", "-c", `mkdir -p "$(dirname "$1")" && printf %s "$2" >"$1" && chmod 755 "$1"`, "sh", path, content)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return path
}

// ReadFile returns a file's content.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// BuildProgram compiles a main package, and returns the executable.
func BuildProgram(t testing.TB, pkg string) string {
	t.Helper()
	exe := filepath.Join(MakeTempDir(t), filepath.Base(pkg))
	out, err := exec.Command("go", "build", "-o", exe, pkg).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return exe
}

// MakeHomeEnv returns variables that give a child process an empty home of its
// own, and still let it find srt.
func MakeHomeEnv(t testing.TB) (home string, env []string) {
	t.Helper()
	home = MakeTempDir(t)
	return home, []string{
		"HOME=" + home, "XDG_CONFIG_HOME=" + home + "/.config", "XDG_CACHE_HOME=" + home + "/.cache",
		host.CLIVar + "=" + GetCLIPath(t), host.SettingsVar + "=",
	}
}

// SkipIfShort skips a test that needs a sandbox, or is slow, under go test -short.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("the test needs a sandbox, or is slow")
	}
}
