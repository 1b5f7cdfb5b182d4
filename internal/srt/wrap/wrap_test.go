package wrap_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/srt/wrap"
)

const macOS = `env -u T A=b /usr/bin/sandbox-exec -p '(version 1)' /bin/bash -c srtkit-agent`

// recorded returns the Linux command line of each supported srt, by file name.
func readRecordedLines(t testing.TB) map[string]string {
	files, _ := filepath.Glob("../../../testdata/srt/*-linux.txt")
	require.NotEmpty(t, files)
	lines := map[string]string{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		lines[filepath.Base(file)] = string(data)
	}
	return lines
}

func TestEachSupportedVersionIsUnderstood(t *testing.T) {
	for name, line := range readRecordedLines(t) {
		w, err := wrap.Parse(line, "")
		require.NoError(t, err, name)
		assert.Contains(t, w.Set, "SANDBOX_RUNTIME=1", name)
		assert.Contains(t, w.Unset, "TOKEN", name)
		assert.Equal(t, "/opt/srt/vendor/seccomp/x64/apply-seccomp", w.Helper, name)
		assert.Equal(t, []string{"/opt/srt/vendor/java-proxy-agent/srt-proxy-agent.jar"}, w.Files, name)
		assert.Subset(t, w.Mounts, []wrap.Mount{
			{Op: wrap.Bind, Source: "/project", Dest: "/project"},
			{Op: wrap.Tmpfs, Dest: "/hidden"},
			{Op: wrap.ReadOnly, Source: "/hidden/a", Dest: "/hidden/a"},
			{Op: wrap.ReadOnly, Source: "/dev/null", Dest: "/project/.env", Substitute: wrap.Unreadable},
			{Op: wrap.ReadOnly, Source: "/run/engine/claude-empty-0", Dest: "/project/x", Substitute: wrap.EmptyDir},
		}, name)
	}
}

func TestWhatIsNotUnderstoodIsRefused(t *testing.T) {
	linux := readRecordedLines(t)["0.0.84-linux.txt"]
	for name, line := range map[string]string{
		"a bare command":      "srtkit-agent", // srt returns it when it sees nothing to restrict
		"a shared network":    strings.Replace(linux, "--unshare-net", "", 1),
		"a new mount":         strings.Replace(linux, "--tmpfs", "--overlay", 1),
		"a new helper flag":   strings.Replace(linux, "apply-seccomp", "apply-seccomp --new-flag", 1),
		"a new line":          strings.Replace(linux, "_srt_http=", "ulimit -c 0\n_srt_http=", 1),
		"a step before socat": strings.Replace(linux, "{ socat", "{ harden; socat", 1),
		"no Seatbelt":         strings.Replace(macOS, "/usr/bin/sandbox-exec", "/usr/bin/nice", 1),
	} {
		_, err := wrap.Parse(line, "")
		assert.Error(t, err, name)
	}
}

func FuzzParse(f *testing.F) {
	linux := readRecordedLines(f)["0.0.84-linux.txt"]
	f.Add(linux, "")
	f.Add(macOS, "")
	f.Add("/bin/sh -c x srt-args f "+strings.Replace(linux, "--tmpfs /hidden", "--args 9", 1), "--tmpfs\x00/hidden\x00")
	f.Fuzz(func(t *testing.T, line, mounts string) {
		w, err := wrap.Parse(line, mounts)
		if err == nil && w.Program != "/usr/bin/sandbox-exec" {
			require.Contains(t, w.Flags, "--unshare-net")
		}
	})
}
