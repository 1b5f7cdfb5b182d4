//go:build unix

package host

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func TestCompareVersions(t *testing.T) {
	for _, c := range []struct {
		a, b     string
		expected int
	}{{"0.0.9", "0.0.84", -1}, {"v22.12.0", "22.12.0", 0}, {"1.0.0-rc.1", "1.0.0", 0}, {"0.1", "0.0.84", 1}} {
		assert.Equal(t, c.expected, CompareVersions(c.a, c.b), "%+v", c)
	}
}

func TestDiagnose(t *testing.T) {
	for output, expected := range map[string]settings.Reason{
		"bwrap: setting up uid map: Permission denied":     settings.AppArmorUserns,
		"bwrap: Can't mount proc on /newroot/proc":         settings.ProcMasked,
		"env: 'node': No such file or directory":           settings.NodeMissing,
		"srtkit mounter: unshare: operation not permitted": settings.AppArmorBwrap,
		"bwrap: pivot_root: Operation not permitted":       settings.SeccompContainer,
		"unknown failure": settings.Unrecognised,
	} {
		blocked := Diagnose("srt", 1, output)
		assert.Equal(t, expected, blocked.Reason, output)
		assert.NotEmpty(t, blocked.Fix)
	}
}

func TestTransientErrorsDoNotBlockTheHost(t *testing.T) {
	for errno, expected := range map[syscall.Errno]bool{syscall.EMFILE: false, syscall.ENOMEM: false, syscall.EACCES: true} {
		assert.Equal(t, expected, errors.Is(WrapAsBlocked(settings.SrtMissing, "srt", errno), settings.ErrEnvironmentBlocked), errno)
	}
}

func TestFindToolSkipsWritableAndRelativeDirectories(t *testing.T) {
	first, second := paths.ResolveExisting(t.TempDir()), paths.ResolveExisting(t.TempDir())
	for _, dir := range []string{first, second} {
		require.NoError(t, os.WriteFile(dir+"/tool", nil, 0o700))
	}
	t.Chdir(second)
	t.Setenv("PATH", ".:"+first+":"+second)
	assert.Equal(t, first+"/tool", FindTool("tool"))
	assert.Equal(t, second+"/tool", FindToolOutside("tool", []string{first}))
	assert.Empty(t, FindToolOutside("tool", []string{first, second}))
}
