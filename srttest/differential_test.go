//go:build linux

package srttest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

// reportAccess prints what the sandbox lets it do. A write counts only by what the host finds afterwards.
const reportAccess = `for name in $FILES; do
	case $name in '~'*) path=$HOME${name#'~'} ;; *) path=$name ;; esac
	grep -qs 'secret=real' "$path" && echo "read $name"
	(echo written >>"$path"; echo written >>"${path%/*}/new") 2>/dev/null
done
case $TOKEN in *real*) echo "read TOKEN" ;; esac
curl -fs "$0" && echo directly
curl -fs --noproxy '' "$0" && echo through the proxy
echo "$NO_PROXY $NODE_USE_ENV_PROXY $NODE_OPTIONS"`

var differentialFiles = strings.Fields("./.env ./.envrc ./.bashrc ./a/x.key ./a/b/.env ./.git/config ./.git/hooks/pre-commit ./.git/HEAD ~/.ssh/id ~/.npmrc ~/notes")

func newRandomSettings(seed uint64, serverAddress string) (s srtexec.Settings) {
	random := rand.New(rand.NewPCG(seed, 3))
	pickSome := func(choices ...string) (picked []string) {
		for range random.IntN(3) {
			picked = append(picked, choices[random.IntN(len(choices))])
		}
		return picked
	}
	s.Filesystem = srtexec.Filesystem{
		DenyRead: pickSome("~/.ssh", "~", "a", "**/.env", "a/*.key"), AllowRead: pickSome("~/notes", "a/b", "~/.ssh"),
		AllowWrite: pickSome(".", ".", "~", "a", "a/*.key", "missing"), DenyWrite: pickSome(".env", "**/*.key", "a/b", "~/.npmrc"),
		AllowGitConfig: random.IntN(2) == 0,
	}
	s.Network.AllowedDomains = pickSome(serverAddress, serverAddress, "127.0.0.1", "localhost")
	if seed%2 == 0 {
		extract := []string{"absent=(.*)", "secret=(.*)", ""}[seed/2%3]
		onNoMatch := []string{"", "deny"}[seed/6%2]
		s.Network.TLSTerminate = &srtexec.TLSTerminate{}
		s.Credentials.Files = []srtexec.CredentialFile{{Path: "~/.npmrc", Mode: "mask", Extract: extract, OnExtractNoMatch: onNoMatch}}
		s.Credentials.EnvVars = []srtexec.CredentialEnvVar{{Name: "TOKEN", Mode: "mask", Extract: extract, OnExtractNoMatch: onNoMatch}}
	}
	return s
}

// observeAccess fills box, runs cmd in it, and returns its output and the files that it wrote.
func observeAccess(t *testing.T, box *Box, cmd *exec.Cmd) []string {
	for _, name := range differentialFiles {
		testenv.WriteFile(t, strings.NewReplacer("~", box.Home, "./", box.Dir+"/").Replace(name), "secret=real\n")
	}
	cmd.Env = append(cmd.Env, "FILES="+strings.Join(differentialFiles, " "), "TOKEN=secret=real")
	output, err := cmd.Output()
	require.NoError(t, err)
	list := exec.Command("sh", "-c", "grep -rl written work home | sort")
	list.Dir = filepath.Dir(box.Dir)
	written, err := list.Output()
	require.NoError(t, err)
	return strings.Split(string(output)+string(written), "\n")
}

// `make stress` sets SRTKIT_SEEDS higher.
func TestASettingsFileMatchesTheCLI(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached ") }))
	defer server.Close()
	for seed := range getTestSize(t, "SRTKIT_SEEDS", 6) {
		encoded, err := newRandomSettings(seed, server.Listener.Addr().String()).MarshalJSON()
		require.NoError(t, err)
		file := testenv.WriteFile(t, t.TempDir()+"/settings.json", string(encoded))
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			cliBox, box := New(t), New(t, WithSettingsFile(file))
			cli := exec.Command(testenv.GetCLIPath(t), "-s", file, "--", "sh", "-c", reportAccess, server.URL)
			cli.Dir = cliBox.Dir
			cli.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cliBox.Home}
			assert.Equal(t, observeAccess(t, cliBox, cli), observeAccess(t, box, box.Command("sh", "-c", reportAccess, server.URL)), "%s", encoded)
		})
	}
}

func TestAMaskThatMatchesNothingFails(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t, WithSettingsFile(testenv.WriteFile(t, t.TempDir()+"/settings.json", `{"network": {"tlsTerminate": {}}, "credentials": {
		"files": [{"path": "token", "mode": "mask", "extract": "absent=(.*)"}],
		"envVars": [{"name": "TOKEN", "mode": "mask", "extract": "absent=(.*)"}]}}`)))
	for _, target := range []Target{box.Canary(t, "token"), box.CanaryEnv(t, "TOKEN")} {
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertDenied(t, target, shellCommand("cat token; env")...) }).failures, "only srtkit's own tightening")
	}
}
