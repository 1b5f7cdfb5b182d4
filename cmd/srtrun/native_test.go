//go:build linux

package main

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
)

// newGoUser returns a user whose project is a Go command called tool.
func newGoUser(t *testing.T) *user {
	u := newUser(t)
	u.writeFile("go.mod", "module example.test/tool\ngo 1.26\n")
	u.writeFile("main.go", "package main\n\nfunc main() {}\n")
	testenv.WriteFile(t, u.home+"/.config/go/telemetry/mode", "off")
	return u
}

func TestGoPresetKeepsTheUsersSettings(t *testing.T) {
	t.Parallel()
	u := newGoUser(t)
	testenv.WriteFile(t, u.home+"/.config/go/env", "GOFLAGS=-tags=written\nCGO_ENABLED=0\nGOPROXY=http://user:TOKEN@localhost\n")
	args := strings.Fields("env GOFLAGS CGO_ENABLED GOOS GOARCH GOWORK GOEXPERIMENT CC GOTOOLCHAIN")
	for _, u := range []*user{u, u.withEnv("GOFLAGS=-tags=integration", "GOOS=windows", "GOARCH=arm64", "GOWORK=off", "CC=clang")} {
		native := u.runCommand(u.newCommand("go", args...)).stdout
		require.Contains(t, native, "-tags=")
		for _, presets := range []string{"go", "go,private-home"} {
			assert.Equal(t, native, u.requireSuccess(append([]string{"-preset", presets, "go"}, args...)...))
		}
	}
}

func TestInstalledProgramsLandNativelyOrAreDenied(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	u := newGoUser(t)
	install := []string{"go", "install", "-buildvcs=false", "."}
	assert.Equal(t, "-preset go -allow-write "+u.home+"/go/bin", u.followAdvice(install...))
	require.NoError(t, os.Remove(u.home+"/go/bin/tool"))
	assert.Contains(t, u.requireStatus(1, append([]string{"-preset", "go"}, install...)...), "denied write "+u.home+"/go/bin")
	u.requireSuccess("-preset", "go", "-allow-write", "~/go/bin", "-c", strings.Join(install, " ")+" && $(go env GOPATH)/bin/tool")
	assert.FileExists(t, u.home+"/go/bin/tool")

	u.writeFile("Cargo.toml", "[package]\nname = 'crate'\nversion = '1.0.0'\n")
	u.writeFile("src/main.rs", "fn main() {}")
	u = u.withEnv("PATH=/usr/bin:" + os.Getenv("PATH"))
	cargo := strings.Fields("-preset rust,workdir cargo install -q --debug --path .")
	assert.Contains(t, u.requireStatus(101, cargo...), "denied write "+u.home+"/.cargo")
	u.requireStatus(0, append([]string{"-allow-write", "~/.cargo/"}, cargo...)...)
	assert.FileExists(t, u.home+"/.cargo/bin/crate")
}

func TestGoTestExecKeepsFailingInputsAndArtifacts(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	u := newGoUser(t)
	u.writeFile("a_test.go", `package main
		import ("os"; "testing")
		func TestA(t *testing.T) { if err := os.WriteFile(t.ArtifactDir()+"/log", nil, 0o600); err != nil { t.Fatal(err) } }
		func FuzzA(f *testing.F) { f.Fuzz(func(t *testing.T, n int) { if n != 0 { t.Fatal(n) } }) }`)
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	require.NoError(t, err)
	runGoTest := func(u *user, args ...string) result {
		return u.runCommand(u.newCommand("go", append([]string{"test", "-vet=off", "-exec", "srtrun -preset go --"}, args...)...))
	}
	u = u.withEnv("GOCACHE=" + strings.TrimSpace(string(cache)))
	passed := runGoTest(u, "-artifacts")
	require.Zero(t, passed.code, passed)
	assert.Equal(t, "log\n", u.runCommand(u.newCommand("find", "_artifacts", "-type", "f", "-printf", `%f\n`)).stdout)
	assert.NoDirExists(t, u.Join("testdata"))

	failed := runGoTest(u, "-fuzz", "A", "-fuzztime", "1m", "-parallel", "1")
	inputs, _ := filepath.Glob(u.Join("testdata/fuzz/FuzzA/*"))
	assert.Len(t, inputs, 1, failed)
}

func TestCACertificatesAreReadableWithoutTheirKeys(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const certificate = "-----BEGIN CERTIFICATE-----\n"
	dir := u.home + "/.certs"
	for _, name := range []string{"file.pem", "git.pem", "npm.pem", "unnamed.pem", "dir/a.pem"} {
		testenv.WriteFile(t, dir+"/"+name, certificate)
	}
	testenv.WriteFile(t, dir+"/dir/a.key", certificate+"-----BEGIN PRIVATE KEY-----\n")
	testenv.WriteFile(t, u.home+"/.gitconfig", "[http]\nsslCAInfo = ~/.certs/git.pem\n")
	testenv.WriteFile(t, u.home+"/.npmrc", "cafile="+dir+"/npm.pem\n")
	u = u.withEnv("SSL_CERT_FILE="+dir+"/file.pem", "SSL_CERT_DIR=/etc/ssl/certs:"+dir+"/dir", "CURL_CA_BUNDLE="+dir+"/dir/a.key")
	assert.Equal(t, certificate+"dir/a.pem\nfile.pem\ngit.pem\nnpm.pem\n", u.requireSuccess("-preset", "node", "-c", `cat $SSL_CERT_FILE; find ~/.certs -type f -printf '%P\n' | sort`))
}

func TestUserConfigurationIsPassedOnWithoutTokens(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	testenv.WriteFile(t, u.home+"/.npmrc", "legacy-peer-deps=true\nomit=dev\n//localhost/:_authToken=TOKEN\n")
	testenv.WriteFile(t, u.home+"/.yarnrc.yml", "nodeLinker: pnp\nnpmAuthToken: TOKEN\n")
	testenv.WriteFile(t, u.home+"/.config/uv/uv.toml", "resolution = 'lowest'\npassword = 'TOKEN'\n")
	testenv.WriteFile(t, u.home+"/.config/ruff/ruff.toml", "line-length = 5\n")
	testenv.WriteFile(t, u.home+"/.config/pypoetry/config.toml", "[pypi]\npassword = 'TOKEN'\n")
	assert.Equal(t, "line-length = 5\n[pypi]\n-DX\n", u.withEnv("CFLAGS=-DX").requireSuccess("-preset", "python", "-c", "cat ~/.config/{ruff,pypoetry}/*; echo $CFLAGS"))
	shown := u.requireSuccess("-preset", "node,python", "-c", "npm config get omit; cat ~/.npmrc ~/.yarnrc.yml ${XDG_CONFIG_DIRS%%:*}/uv/uv.toml")
	assert.Equal(t, "dev\nlegacy-peer-deps=true\nomit=dev\nnodeLinker: pnp\nresolution = 'lowest'\n", shown)
}

func TestDenialBehindStatusZeroIsReported(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	u := newUser(t)
	assert.Regexp(t, `^srtrun: the command exited 0, but was denied write \S+/a and 1 more; .*-preset workdir.*\n$`, u.requireStatus(0, "-c", "touch a b 2>/dev/null; true"))
	assert.Contains(t, u.requireStatus(0, "-c", `curl -s --noproxy "" -o $TMPDIR/data http://127.0.0.1:9`), "denied connect 127.0.0.1:9")
	u.requireSuccess("-c", "cat "+testenv.WriteFile(t, u.home+"/.toolrc", "")+" 2>/dev/null; true")
}

func TestIneffectiveGrantIsAnError(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	file := u.writeFile("out/a.txt", "")
	for _, grant := range [][2]string{
		{"-allow-write", "out/*.txt"}, {"-allow-write", "/dev/shm/dir"}, {"-allow-write", "/no-such-root/dir"},
		{"-allow-socket", file}, {"-allow-device", file}, {"-allow-device", "/dev/no-such-device"}, {"-home", "../name"},
	} {
		assert.Contains(t, u.requireStatus(125, grant[0], grant[1], "true"), grant[1])
	}
	u.requireSuccess("-allow-write", "out", "-allow-write", "out/*.txt", "-allow-write", "/dev/null", "-c", "echo >out/a.txt >/dev/null")
}

func TestAllowDeviceAndSocketGrantOnlyThose(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	u := newUser(t)
	// No sandbox has this name for a harmless device by default.
	shared, err := os.MkdirTemp("/dev/shm", "srtrun")
	require.NoError(t, err)
	defer os.RemoveAll(shared)
	require.NoError(t, errors.Join(os.Symlink("/dev/zero", shared+"/granted"), os.Symlink("/dev/zero", shared+"/other")))
	u.requireStatus(1, "test", "-c", shared+"/granted")
	u.requireSuccess("-allow-device", shared+"/granted", "-c", `head -c1 $0/granted >$0/granted && test ! -e $0/other`, shared)

	dir := testenv.MakeTempDir(t)
	for _, name := range []string{"/granted", "/other"} {
		listener, err := net.Listen("unix", dir+name)
		require.NoError(t, err)
		defer listener.Close()
	}
	connect := []string{"-allow-socket", dir + "/granted", "/usr/bin/python3", "-c", "import socket,sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"}
	u.requireSuccess(append(connect, dir+"/granted")...)
	assert.Contains(t, u.requireStatus(1, append(connect, dir+"/other")...), "-allow-socket")
}

func TestProjectPresetWorksFromASubdirectory(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	u := newGoUser(t)
	web := u.withDir(filepath.Dir(u.writeFile("web/package.json", "{}")))
	web.requireSuccess("-preset", "project", "-c", `go -C .. fmt && test -w "$(dirname $npm_config_cache)" && touch ../added && git add -A && git commit -qm all`)
	assert.Equal(t, "added", u.Git(t, "ls-tree", "--name-only", "HEAD", "added"))
	web.requireStatus(1, "-preset", "project", "touch", "../.git/hooks/pre-commit")
	assert.Contains(t, u.withDir(u.home).requireStatus(125, "-preset", "project", "true"), "holds the home directory")
}

func TestNamedHomeOutlastsPolicyProjectAndClean(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.requireSuccess("-home", "tool", "-c", "echo login >~/state")
	u.requireSuccess("-private-home", "-c", "echo work >~/state")
	u.requireStatus(0, "-clean")
	elsewhere := u.withDir(testenv.MakeTempDir(t))
	assert.Equal(t, "login\n", elsewhere.requireSuccess("-home", "tool", "-allow-domain", "127.0.0.1:9", "-c", "cat ~/state"))
	assert.Equal(t, "work\n", u.requireSuccess("-private-home", "-c", "cat ~/state"))
	assert.Contains(t, u.requireStatus(0, "-private-home", "-allow-domain", "127.0.0.1:9", "true"), "new private home")

	state := u.home + "/.local/state/srtkit/homes/tool/state"
	require.FileExists(t, state)
	u.requireStatus(1, "-home", "other", "-allow-read", "~", "cat", state)
	assert.Contains(t, u.requireStatus(125, "-branch", "a", "-clean"), "alone")
}

func TestTryLineIsPrintedOnlyIfItCures(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	u := newUser(t)
	config := testenv.WriteFile(t, u.home+"/.config/tool/config", "old")
	assert.Equal(t, "-allow-write "+config, u.followAdvice("-c", "echo new >~/.config/tool/config"))
	assert.Equal(t, "new\n", testenv.ReadFile(t, config))
	tree := testenv.MakeTempDir(t) + "/tree"
	assert.Equal(t, "-preset git -allow-write "+tree, u.followAdvice("git", "worktree", "add", "-q", "-b", "topic", tree))

	testenv.WriteScript(t, u.Join("tool"), "cat ~/.config/tool/config; false")
	for _, script := range []string{"touch a; touch .envrc", "./tool"} {
		assert.NotContains(t, u.requireStatus(1, "-c", script), "try:")
	}
	testenv.WriteFile(t, u.home+"/.gitconfig", "")
	assert.Contains(t, u.requireStatus(128, "-deny-read", "~/.gitconfig", "-preset", "git", "git", "log", "no-such-ref"), ".gitconfig")
}
