//go:build linux

package main

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
)

var tryLine = regexp.MustCompile(`(?m)^srtrun: try: srtrun (.*)\n\z`)

// followAdvice runs a command that must fail, and then the line that srtrun offers. It returns the flags that were added.
func (u *user) followAdvice(args ...string) string {
	u.t.Helper()
	failed := u.runSrtrun(args...)
	require.NotZero(u.t, failed.code, "it needs no advice")
	line := tryLine.FindStringSubmatch(failed.stderr)
	require.NotNil(u.t, line, failed.stderr)
	words, err := shlex.Split(line[1])
	require.NoError(u.t, err)
	require.Equal(u.t, args, words[len(words)-len(args):])
	second := u.runSrtrun(words...)
	require.Zero(u.t, second.code, "%s\nthen: %s%s", failed.stderr, second.stdout, second.stderr)

	// -save leaves out, and names, each rule that srtdoctor would report.
	flags := words[:len(words)-len(args)]
	saved := u.runSrtrun(slices.Concat(flags, []string{"-save", testenv.MakeTempDir(u.t) + "/policy.json", "true"})...)
	assert.NotContains(u.t, saved.stderr, "srtdoctor")
	return strings.Join(flags, " ")
}

// startNpmRegistry serves the package greet.
func startNpmRegistry(t *testing.T) *httptest.Server {
	const manifest = `"name": "greet", "version": "1.0.0", "bin": {"greet": "greet.js"}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/greet.tgz" {
			fmt.Fprintf(w, `{"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {%s, "dist": {"tarball": "http://%s/greet.tgz"}}}}`, manifest, r.Host)
			return
		}
		packed := gzip.NewWriter(w)
		defer packed.Close()
		files := tar.NewWriter(packed)
		defer files.Close()
		for name, content := range map[string]string{"package/package.json": "{" + manifest + "}", "package/greet.js": "#!/usr/bin/env node\n"} {
			assert.NoError(t, files.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
			fmt.Fprint(files, content)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func TestSuggestedCommandSucceeds(t *testing.T) {
	testmode.RequireGuard(t)
	tools, err := filepath.EvalSymlinks("../../bin/jobs/node_modules")
	require.NoError(t, err, "run .ci/test-tools")
	tools, _ = filepath.Abs(tools)
	registry := startNpmRegistry(t)
	installing := "-preset node -preset workdir -allow-domain " + registry.Listener.Addr().String()
	module := map[string]string{
		"go.mod": "module sample\n", "a.go": "package sample\n\n//go:generate touch made\n", "a_test.go": "package sample\n\nfunc ExampleA() {}\nfunc A() {}\n",
	}
	// The project names the registry too, so that the first try asks no other.
	node := map[string]string{"package.json": "{}", ".npmrc": "registry=" + registry.URL + "\nfetch-retries=0\naudit=false\nupdate-notifier=false\n"}
	for _, c := range []struct {
		files        map[string]string
		line, advice string
	}{
		{module, "go vet .", "-preset go"},
		{module, "go generate", "-preset go -preset workdir"},
		{node, "npm install greet", installing},
		{node, "pnpm add greet", installing},
		{node, "npx -y greet", strings.Replace(installing, " -preset workdir", "", 1)},
		{map[string]string{"a.ts": "const a: number = 1"}, "tsx a.ts", "-preset node"},
		{nil, "/usr/bin/python3 -m venv --without-pip .venv", "-preset python"},
		{nil, `/usr/bin/python3 -c 'import multiprocessing; multiprocessing.Manager()'`, "-preset python"},
		{map[string]string{"Cargo.toml": "[package]\nname = 'a'\nversion = '1.0.0'\n", "src/main.rs": "fn main() {}"}, "/usr/bin/cargo -q check", "-preset rust -preset workdir"},
		{map[string]string{"A.java": `class A { public static void main(String[] a) throws Exception { java.io.File.createTempFile("abc", null); } }`}, "java A.java", "-preset java"},
		{map[string]string{"Makefile": "a: a.c\n", "a.c": "int main() {}"}, "make", "-preset workdir"},
		{nil, `-c 'echo x >/tmp/srtrun-advice-$RANDOM'`, "-preset private-tmp"},
		{nil, "git commit -q --allow-empty -m x", "-preset git"},
	} {
		t.Run(c.line, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u = u.withEnv("PATH=" + binDir + ":" + tools + "/.bin:/usr/bin:" + os.Getenv("PATH"))
			testenv.WriteFile(t, u.home+"/.npmrc", "registry="+registry.URL)
			testenv.WriteFile(t, u.home+"/.config/go/telemetry/mode", "off")
			for name, content := range c.files {
				u.writeFile(name, content)
			}
			args, _ := shlex.Split(c.line)
			assert.Equal(t, c.advice, u.followAdvice(args...))
		})
	}
}

func TestAdviceAboutPaths(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	u := newUser(t)
	outside := testenv.MakeTempDir(t)
	assert.Equal(t, "-allow-write "+outside, u.followAdvice("mktemp", "-p", outside), "never the temporary name")
	assert.Equal(t, "-allow-write "+outside+"/v1.2/", u.followAdvice("mkdir", "-p", outside+"/v1.2/a"))
	config := testenv.WriteFile(t, u.home+"/.config/tool/config", "")
	assert.Equal(t, "-allow-read "+config, u.followAdvice("cat", config))

	refused := u.requireStatus(1, "cat", testenv.WriteFile(t, u.home+"/.ssh/id", ""))
	assert.Contains(t, refused, "credential store")
	assert.NotRegexp(t, "try:|denyRead", refused)

	u.Git(t, "worktree", "add", "-q", outside+"/tree")
	assert.Equal(t, "-preset git", u.withDir(outside+"/tree").followAdvice("-preset", "workdir", "git", "commit", "--allow-empty", "-m", "x"))
}
