//go:build linux || darwin

package runconfig

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

// newRepo also gives the test an empty home.
func newRepo(t *testing.T) string {
	t.Setenv("HOME", testenv.MakeTempDir(t))
	for _, name := range []string{"XDG_CONFIG_HOME", host.CLIVar, host.SettingsVar, DebugVar, AllowEnvVar} {
		t.Setenv(name, "")
	}
	dir := testenv.MakeTempDir(t) + "/repo"
	testenv.WriteFile(t, dir+"/.git/HEAD", "")
	return dir
}

func trustRepo(t *testing.T, dir string) {
	t.Helper()
	_, err := Trust(dir)
	require.NoError(t, err)
}

func TestPrecedence(t *testing.T) {
	dir := newRepo(t)
	var flags Choices
	expect := func(who, source string, debug bool) {
		t.Helper()
		c, err := Load(flags, dir+"/sub", os.Getenv)
		require.NoError(t, err)
		assert.Equal(t, who, c.CLIPath.Value)
		assert.Contains(t, c.CLIPath.Source, source)
		assert.Equal(t, who, strings.Join(c.AllowEnv.Value, ","))
		assert.Equal(t, who, strings.Join(c.Policy.Filesystem.DenyRead, ","))
		assert.Equal(t, debug, c.Debug.Value)
	}
	policy := func(who string) string {
		return testenv.WriteFile(t, dir+"/"+who+".json", fmt.Sprintf(`{"filesystem": {"denyRead": [%q]}}`, who))
	}
	const file = `{"cliPath": %q, "allowEnv": [%[1]q], "settings": %q, "debug": %t}`
	testenv.WriteFile(t, dir+"/../"+RepoFile, "above the repository, so never read")
	expect("", "default", false)

	testenv.WriteFile(t, GetUserFile(), fmt.Sprintf(file, "user", policy("user"), true))
	expect("user", GetUserFile(), true)

	policy("repo")
	testenv.WriteFile(t, dir+"/"+RepoFile, "\ufeff// a comment\r\n"+fmt.Sprintf(file, "repo", "repo.json", false))
	trustRepo(t, dir)
	expect("repo", RepoFile, false)

	for name, value := range map[string]string{host.CLIVar: "env", AllowEnvVar: " env,", host.SettingsVar: policy("env"), DebugVar: "1"} {
		t.Setenv(name, value)
	}
	expect("env", host.CLIVar, true)

	flags = parseFlags(t, "-cli", "flag", "-s", policy("flag"), "-d=false", "-allow-env", "flag").Choices
	expect("flag", "-cli", false)
}

func TestBadFiles(t *testing.T) {
	for content, says := range map[string]string{
		`{"cliPath": ""}`: `:1:2: "cliPath" is empty`, `{"settings": 1}`: "takes a path", `{"debug": "yes"}`: "true or false",
		`{"allowEnv": "A"}`: "takes a list", `{"allowEnv": ["A=1"]}`: "without values", `{"debug": true, "debug": false}`: "twice",
		`{"filesystem": {}}`: "the policy goes in", `[]`: "takes an object", ``: "empty", `{"settings": "gone.json"}`: "no such file",
		`{"presets": "go"}`: "takes a list", `{"presets": ["nod"]}`: `"nod", which is no preset`,
		`{"settings": "pipe"}`: "not a regular file", strings.Repeat(" ", 2<<20): "1 MiB",
	} {
		dir := newRepo(t)
		require.NoError(t, syscall.Mkfifo(dir+"/pipe", 0o600))
		testenv.WriteFile(t, dir+"/"+RepoFile, content)
		_, err := Trust(dir)
		assert.ErrorContains(t, err, says)
		_, err = Load(Choices{}, dir, os.Getenv)
		assert.ErrorContains(t, err, says)
	}
}

func TestTrustCoversOneContentAndPath(t *testing.T) {
	dir := newRepo(t)
	files := map[string]string{RepoFile: `{"settings": "s.json", "cliPath": "./srt"}`, "s.json": "{}", "srt": ""}
	for name, content := range files {
		testenv.WriteFile(t, dir+"/"+name, content)
		testenv.WriteFile(t, dir+"/copy/"+name, content)
	}
	trustRepo(t, dir)
	_, err := Load(Choices{}, dir+"/copy", os.Getenv)
	assert.ErrorContains(t, err, "is not trusted")
	for name, content := range files {
		_, err = Load(Choices{}, dir, os.Getenv)
		require.NoError(t, err)
		testenv.WriteFile(t, dir+"/"+name, content+" ")
		_, err = Load(Choices{}, dir, os.Getenv)
		assert.ErrorContains(t, err, name+" has changed")
		trustRepo(t, dir)
	}
}

func TestTrustRecordVersions(t *testing.T) {
	dir := newRepo(t)
	path := testenv.WriteFile(t, dir+"/"+RepoFile, "{}")
	const sum = "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
	testenv.WriteFile(t, getTrustFile(), fmt.Sprintf(`{"version": 1, "trusted": {%q: {%[1]q: %q}}}`, path, sum))
	_, err := Load(Choices{}, dir, os.Getenv)
	require.NoError(t, err)
	for content, says := range map[string]string{`{"version": 2, "trusted": []}`: "newer srtrun", `{"version": 1, "tr`: "damaged"} {
		testenv.WriteFile(t, getTrustFile(), content)
		_, err := Trust(dir)
		assert.ErrorContains(t, err, says)
		assert.Equal(t, content, testenv.ReadFile(t, getTrustFile()))
	}
}

func TestConcurrentTrust(t *testing.T) {
	dir := newRepo(t)
	var all sync.WaitGroup
	for i := range 8 {
		testenv.WriteFile(t, fmt.Sprint(dir, "/", i, "/", RepoFile), "{}")
		all.Go(func() {
			_, err := Trust(fmt.Sprint(dir, "/", i))
			assert.NoError(t, err)
		})
	}
	all.Wait()
	stored, err := readRecord()
	require.NoError(t, err)
	assert.Len(t, stored.Trusted, 8)
}

func TestALinkedRepoFileIsRefused(t *testing.T) {
	dir := newRepo(t)
	require.NoError(t, os.Symlink(testenv.WriteFile(t, dir+"/real.json", "{}"), dir+"/"+RepoFile))
	_, err := Trust(dir)
	assert.ErrorContains(t, err, "symbolic link")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"cliPath": "a/b", "settings": "~/s", "debug": true, "presets": ["go"], "allowEnv": ["A*"], "$schema": 1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseConfigFile("/dir/file", data)
		var plain struct{ Debug bool }
		if err != nil {
			require.NotContains(t, err.Error(), "\x1b")
		} else if json.Unmarshal(data, &plain) == nil {
			require.Equal(t, plain.Debug, c.Debug.Value)
		}
		require.Equal(t, c.CLIPath.Source == "", c.CLIPath.Value == "")
	})
}

func TestATrustedFileAppliesInANestedRepository(t *testing.T) {
	dir := newRepo(t)
	testenv.WriteFile(t, dir+"/"+RepoFile, `{"debug": true}`)
	testenv.WriteFile(t, dir+"/sub/.git/HEAD", "")
	trustRepo(t, dir)
	c, err := Load(Choices{}, dir+"/sub", os.Getenv)
	require.NoError(t, err)
	assert.True(t, c.Debug.Value)

	testenv.WriteFile(t, dir+"/"+RepoFile, `{}`)
	_, err = Load(Choices{}, dir+"/sub", os.Getenv)
	assert.ErrorContains(t, err, "has changed")
}
