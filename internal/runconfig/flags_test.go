//go:build linux || darwin

package runconfig

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func parseFlags(t *testing.T, args ...string) *Options {
	t.Helper()
	o, err := ParseFlags(append(args, "true"))
	require.NoError(t, err)
	return &o
}

func TestFlagValues(t *testing.T) {
	o := parseFlags(t, "-publish", "80, 0:81", "--publish=8:9", "-allow-write", "a,b", "-allow-domain", "localhost:1,127.0.0.1", "--")
	assert.Equal(t, []Port{{80, 80}, {0, 81}, {8, 9}}, o.Ports)
	assert.Equal(t, Rules{Paths: settings.Paths{AllowWrite: []string{"a,b"}}, Domains: []string{"localhost:1", "127.0.0.1"}}, o.Rules)
	assert.Equal(t, 8, o.FlagCount)
	for text, expected := range map[string]time.Duration{"0": 0, "1.5": 1500 * time.Millisecond, "1h30m": 90 * time.Minute} {
		assert.Equal(t, expected, parseFlags(t, "-timeout", text).Timeout)
	}
}

func TestBadFlagValues(t *testing.T) {
	for name, values := range map[string][]string{
		"-publish":      {"", ",", "0", "65536", "-1", "http", "80:", "1:2:3", "0.0.0.0:80"},
		"-timeout":      {"", "-1s", "soon", ".", "99999999999999999999"},
		"-allow-write":  {"", " "},
		"-allow-domain": {"", "http://localhost/", "a.test b.test"},
		"-preset":       {"", "go,nod"},
		"-memory":       {"", "512", "-1G", "1,5G", "2X", "1e9", "99999999T"},
		"-cpu":          {"", "-1s"},
		"-procs":        {"", "-1", "1.5", "99999999999"},
	} {
		for _, value := range values {
			o, err := ParseFlags([]string{"-d", name, value, "true"})
			assert.ErrorContains(t, err, "flag "+name, value)
			assert.Equal(t, 3, o.FlagCount)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, expected := range map[string]int64{"0": 0, "512M": 512 << 20, "512 mb": 512 << 20, "1.5GiB": 3 << 29, "2g": 2 << 30, "1073741824": 1 << 30} {
		assert.Equal(t, expected, parseFlags(t, "-memory", text).Limits.Memory, text)
	}
}

func TestARuleThatNamesAFileIsNoPattern(t *testing.T) {
	dir := testenv.MakeTempDir(t)
	for _, name := range []string{"[id]", "$slug", "*.pem"} {
		testenv.WriteFile(t, dir+"/"+name, "")
	}
	o := parseFlags(t, "-allow-write", "[id]", "-allow-write", "$slug", "-allow-write", "*.log", "-deny-read", "*.pem")
	got := o.Rules.AddTo(settings.Settings{Filesystem: settings.Filesystem{AllowWrite: []string{"out"}}}, dir).Filesystem
	//srtdoctor:ignore literal this is the pattern that the flag gave
	expected := []string{"out", "*.log"}
	assert.Equal(t, settings.Filesystem{
		AllowWrite: expected, DenyRead: []string{"*.pem"},
		Literal: settings.Paths{AllowWrite: []string{"[id]", "$slug"}, DenyRead: []string{"*.pem"}},
	}, got)
}

func TestPresetFlagsAddToTheFirstFilesList(t *testing.T) {
	dir := newRepo(t)
	presets := func() []settings.Preset {
		_, config, err := parseFlags(t, "-preset", "git").Resolve(dir, os.Getenv)
		require.NoError(t, err)
		return config.Presets
	}
	testenv.WriteFile(t, GetUserFile(), `{"presets": ["node"]}`)
	assert.Equal(t, []settings.Preset{"node", "git"}, presets())
	testenv.WriteFile(t, dir+"/"+RepoFile, `{"presets": ["go"]}`)
	trustRepo(t, dir)
	assert.Equal(t, []settings.Preset{"go", "git"}, presets())
}

func FuzzParseFlags(f *testing.F) {
	f.Add("-publish 1:2,3 -timeout=4 -allow-write a -- cat -n")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		o, err := ParseFlags(args)
		if err != nil {
			return
		}
		require.True(t, strings.HasSuffix(strings.Join(o.Command, " "), strings.Join(args[o.FlagCount:], " ")))
		require.GreaterOrEqual(t, o.Timeout, time.Duration(0))
		for _, port := range o.Ports {
			require.NotZero(t, port.Inside)
		}
	})
}
