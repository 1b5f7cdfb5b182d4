//go:build linux

package srtexec_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gotest.tools/v3/fs"

	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srttest"
)

// runWithPreset runs a script in a new Sandbox, and closes that.
func runWithPreset(t *testing.T, config srtexec.Config, script string) (string, error) {
	t.Helper()
	requireSandbox(t)
	config.Monitor = true // as in srtrun
	sandbox, err := srtexec.New(config)
	require.NoError(t, err)
	cmd := sandbox.Command("sh", "-ec", script)
	out, err := cmd.CombinedOutput()
	for _, v := range srtexec.Inspect(cmd).Violations {
		t.Logf("%.30q: %s", script, v)
	}
	require.NoError(t, sandbox.Close())
	return strings.TrimSpace(string(out)), err
}

func assertPresetWorks(t *testing.T, config srtexec.Config, script string) string {
	t.Helper()
	out, err := runWithPreset(t, config, script)
	require.NoError(t, err, out)
	return out
}

func assertPresetRefused(t *testing.T, config srtexec.Config, script string) {
	t.Helper()
	out, err := runWithPreset(t, config, script)
	require.Error(t, err, out)
	assert.Regexp(t, "(?i)read-only file system|operation not permitted", out)
}

// makeGoHome keeps the host's go command out of the real home.
func makeGoHome(t *testing.T, repo *srttest.Repo) {
	t.Helper()
	requireSandbox(t)
	out, err := exec.Command("go", "env", "GOMODCACHE").Output()
	require.NoError(t, err)
	t.Setenv("GOMODCACHE", strings.TrimSpace(string(out)))
	t.Setenv("XDG_CONFIG_HOME", repo.Home+"/.config")
	testenv.WriteFile(t, repo.Home+"/.config/go/telemetry/mode", "off")
	t.Cleanup(func() { _ = rundir.RemoveAll(repo.Home) })
}

func TestPresetGoUsesSeparateCache(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile("go.mod", "module sample\n"), fs.WithFile("a.go", "package sample\n"))
	makeGoHome(t, repo)
	hostCache := testenv.MakeTempDir(t)
	t.Setenv("GOCACHE", hostCache)
	t.Setenv("GOMODCACHE", testenv.MakeTempDir(t))
	config := repo.Config(srtexec.PresetGo)
	config.AllowEnv = []string{"GO*"}

	assertPresetRefused(t, repo.Config(), "go build")
	assert.Equal(t, "sample", assertPresetWorks(t, config, "go build -v"))
	assert.Empty(t, assertPresetWorks(t, config, "go build -v"), "the second build finds the first one's cache")
	assertPresetRefused(t, config, "touch "+hostCache+"/poison")
	assertPresetRefused(t, config, "touch $GOMODCACHE/poison")
	assertPresetRefused(t, config, "touch a.go")

	other := config
	other.Dir = testenv.MakeTempDir(t)
	other.Settings.Filesystem.AllowRead = []string{"~"}
	assertPresetRefused(t, other, "touch "+assertPresetWorks(t, config, "go env GOCACHE")+"/poison")
}

func TestPresetGoWithNetworkReusesHostModules(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile("go.mod", testenv.ReadFile(t, "../go.mod")), fs.WithFile("go.sum", testenv.ReadFile(t, "../go.sum")))
	makeGoHome(t, repo)
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	t.Setenv("GOPROXY", "http://user:password@"+proxy.Listener.Addr().String())
	config := repo.Config(srtexec.PresetGo)
	config.Settings.Network.AllowedDomains = []string{proxy.Listener.Addr().String()}
	out := assertPresetWorks(t, config, "go list -f {{.Dir}} github.com/google/shlex; go env GOPROXY")
	assert.Contains(t, out, repo.Home)
	assert.Contains(t, out, "\n"+proxy.URL+"|file://")
}

func TestPresetsGrantNoNetwork(t *testing.T) {
	testmode.RequireGuard(t)
	repo := srttest.NewRepo(t)
	makeGoHome(t, repo)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	config := repo.Config(srtexec.PresetGo, srtexec.PresetNode, srtexec.PresetPython, srtexec.PresetGit, srtexec.PresetWorkDir, srtexec.PresetPrivateHome)
	script := "curl -s -w '%{http_code}' -o /dev/null --noproxy '' " + server.URL
	assert.Equal(t, "403", assertPresetWorks(t, config, script))
	config.Settings.Network.AllowedDomains = []string{server.Listener.Addr().String()}
	assert.Equal(t, "200", assertPresetWorks(t, config, script))
	assert.Empty(t, repo.Git(t, "status", "--porcelain", "--ignored"))
}

func TestPresetNodeGivesNpmACache(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile("package.json", `{"name": "sample", "version": "1.0.0"}`))
	const script = `npm pack --offline --pack-destination "$TMPDIR"; npm cache add --offline "$TMPDIR"/sample-1.0.0.tgz`
	out, err := runWithPreset(t, repo.Config(), script)
	require.Error(t, err)
	assert.Contains(t, out, repo.Home+"/.npm")
	assertPresetWorks(t, repo.Config(srtexec.PresetNode), script)
	assert.NoDirExists(t, repo.Home+"/.npm")
}

func TestPresetPythonPreservesHostVenv(t *testing.T) {
	repo := srttest.NewRepo(t)
	config := repo.Config(srtexec.PresetPython)
	assertPresetRefused(t, config, "touch a.py")
	assert.NoDirExists(t, repo.Join(".venv"))
	assertPresetWorks(t, config, "python3 -m venv --without-pip .venv")
	assertPresetWorks(t, config, "touch .venv/x.pth")
	assert.Empty(t, repo.Git(t, "status", "--porcelain"))

	require.NoError(t, os.RemoveAll(repo.Join(".venv")))
	testenv.WriteFile(t, repo.Join(".venv/pyvenv.cfg"), "")
	assertPresetRefused(t, config, "touch .venv/x.pth")
}

func TestPresetGitCommitsWithoutAddingPrograms(t *testing.T) {
	testmode.RequireGuard(t)
	repo := srttest.NewRepo(t, fs.WithDir("sub", fs.WithFile("a", "")), fs.WithDir("hooks", fs.WithFile("a", "")))
	repo.Git(t, "config", "core.hooksPath", "hooks")
	repo.Git(t, "config", "extensions.worktreeConfig", "true")
	linked := filepath.Join(testenv.MakeTempDir(t), "linked")
	repo.Git(t, "worktree", "add", "-q", linked)
	for _, dir := range []string{repo.Path, repo.Join("sub"), linked} {
		config := repo.Config(srtexec.PresetGit)
		config.Dir = dir
		testenv.WriteFile(t, dir+"/new", dir)
		assertPresetWorks(t, config, "git add -A && git commit -m new")
		assert.Equal(t, dir, repo.Git(t, "-C", dir, "show", "HEAD:./new"))
		assert.Empty(t, repo.Git(t, "-C", dir, "status", "--porcelain"))
	}

	targets := ".git/hooks/pre-commit .git/config .git/commondir .git/config.worktree .git/worktrees/linked/commondir .git/modules/x/config hooks/pre-commit"
	plant := "cd " + repo.Path + "; for f in " + targets + `; do if (mkdir -p $(dirname $f) && echo >> $f) 2>/dev/null; then echo $f; fi; done`
	assert.Empty(t, assertPresetWorks(t, repo.Config(srtexec.PresetGit, srtexec.PresetWorkDir), plant))
	assert.NoFileExists(t, repo.Join(".git/commondir"))
	for _, dir := range []string{repo.Join("sub"), linked} {
		assert.Empty(t, assertPresetWorks(t, srtexec.Config{Dir: dir, Home: repo.Home, Presets: []srtexec.Preset{srtexec.PresetGit}}, plant))
	}
	out, _ := exec.Command("sh", "-c", plant).Output()
	assert.Equal(t, strings.Fields(targets), strings.Fields(string(out)), "without a sandbox")
}

func TestPresetGitOutlastsAnotherSandbox(t *testing.T) {
	testmode.RequireGuard(t)
	requireSandbox(t)
	repo := srttest.NewRepo(t)
	first, err := srtexec.New(repo.Config(srtexec.PresetGit))
	require.NoError(t, err)
	defer first.Close()
	assertPresetWorks(t, repo.Config(srtexec.PresetGit), "true")
	out, err := first.Command("git", "commit", "--allow-empty", "-m", "x").CombinedOutput()
	assert.NoError(t, err, "%s", out)
}

func TestPresetGitFollowsOnlyRealLinks(t *testing.T) {
	testmode.RequireGuard(t)
	repo, library := srttest.NewRepo(t), srttest.NewRepo(t)
	repo.Git(t, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library.Path, "lib")
	config := repo.Config(srtexec.PresetGit)
	config.Dir = repo.Join("lib")
	assertPresetWorks(t, config, "git -c user.name=a -c user.email=a@example.invalid commit --allow-empty -m x")

	config.Dir = filepath.Dir(testenv.WriteFile(t, repo.Join("planted/.git"), "gitdir: "+library.Join(".git")))
	_, err := srtexec.New(config)
	assert.ErrorContains(t, err, "does not lead to a repository that names")
}

func TestPresetWorkDir(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile("frozen", ""))
	config := repo.Config(srtexec.PresetWorkDir)
	assertPresetWorks(t, config, "touch new frozen")
	assertPresetRefused(t, config, "touch .git/HEAD")
	config.Settings.Filesystem.DenyWrite = []string{"frozen"}
	assertPresetRefused(t, config, "touch frozen")
}
