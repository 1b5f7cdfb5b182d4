//go:build linux

package srtexec_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gotest.tools/v3/fs"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srttest"
)

// A registry serves fixed files on loopback, and notes what it is asked for.
type registry struct {
	*httptest.Server
	mu    sync.Mutex
	files map[string]string
	asked string
}

func newRegistry(t *testing.T) *registry {
	r := &registry{files: map[string]string{}}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.asked += request.URL.Path + "\n"
		assert.Empty(t, request.Header.Get("Authorization"))
		content, found := r.files[request.URL.Path]
		if !found {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, content)
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *registry) serve(path, content string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[path] = content
}

func (r *registry) listRequests() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.asked
}

// withLogin returns the registry's URL as a user's own configuration might have it.
func (r *registry) withLogin() string { return strings.Replace(r.URL, "//", "//user:TOKEN@", 1) }

func (r *registry) addToSettings(config srtexec.Config) srtexec.Config {
	config.Settings.Network.AllowedDomains = []string{r.Listener.Addr().String()}
	return config
}

func makeTarball(files map[string]string) string {
	var data bytes.Buffer
	compressed := gzip.NewWriter(&data)
	archive := tar.NewWriter(compressed)
	for name, content := range files {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))})
		fmt.Fprint(archive, content)
	}
	_, _ = archive.Close(), compressed.Close()
	return data.String()
}

func makeZipFile(files map[string]string) string {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for name, content := range files {
		w, _ := archive.Create(name)
		fmt.Fprint(w, content)
	}
	_ = archive.Close()
	return data.String()
}

// newProject returns a repository with files, by their paths.
func newProject(t *testing.T, files map[string]string) *srttest.Repo {
	requireSandbox(t)
	repo := srttest.NewRepo(t, fs.WithFile(".gitignore", "node_modules\n"))
	for name, content := range files {
		testenv.WriteFile(t, repo.Join(name), content)
	}
	repo.Git(t, "add", "--all")
	repo.Git(t, "commit", "--quiet", "--allow-empty", "--message=Add the files")
	return repo
}

// removeToolVariables keeps the registries that this machine uses out of a test.
func removeToolVariables(t *testing.T) {
	requireSandbox(t)
	t.Setenv(host.CLIVar, testenv.GetCLIPath(t))
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		for _, prefix := range []string{"NPM_CONFIG_", "PIP_", "UV_", "CARGO_", "XDG_CONFIG_HOME"} {
			if strings.HasPrefix(strings.ToUpper(name), prefix) {
				t.Setenv(name, "")
			}
		}
	}
}

// assertNoToken looks wherever a preset could have put one.
func assertNoToken(t *testing.T, config srtexec.Config) {
	t.Helper()
	assert.NotContains(t, assertPresetWorks(t, config, `env; grep -rs TOKEN "$HOME" || :`), "TOKEN")
}

func TestGoJobs(t *testing.T) {
	repo := newProject(t, map[string]string{
		"go.mod":    "module sample\n\ngo 1.22\n",
		"a.go":      "package sample\n\n//go:generate cp a.txt b.txt\n\n// int two() { return 2; }\nimport \"C\"\n\nfunc Two() int { return int(C.two()) }\n",
		"a.txt":     "generated",
		"a_test.go": "package sample\n\nimport \"testing\"\n\nfunc TestTwo(t *testing.T) {\n\tif t.TempDir(); Two() != 2 {\n\t\tt.Fail()\n\t}\n}\n",
	})
	makeGoHome(t, repo)
	assert.Contains(t, assertPresetWorks(t, repo.Config(srtexec.PresetGo), "go test -vet=off . && go vet ."), "ok  \tsample")
	assert.Equal(t, "generated", assertPresetWorks(t, repo.Config(srtexec.PresetGo, srtexec.PresetWorkDir), "go generate; cat b.txt"))
}

func TestGoTestExecWritesItsProfiles(t *testing.T) {
	t.Parallel()
	repo := newProject(t, map[string]string{
		"go.mod":    "module sample\n\ngo 1.22\n",
		"a.go":      "package sample\n\nfunc F() { println() }\n",
		"a_test.go": "package sample\n\nimport (\n\t\"os\"\n\t\"testing\"\n)\n\nfunc TestF(t *testing.T) {\n\tF()\n\tif os.WriteFile(\"a.go\", nil, 0) == nil {\n\t\tt.Fail()\n\t}\n}\n",
	})
	srtrun := testenv.BuildProgram(t, "../cmd/srtrun")
	home, env := testenv.MakeHomeEnv(t)
	testenv.WriteFile(t, home+"/.config/go/telemetry/mode", "off")
	env = append(env, "GOCACHE="+strings.TrimSpace(requireSuccess(t, exec.Command("go", "env", "GOCACHE"))))
	run := func(line ...string) *exec.Cmd {
		cmd := newHostCommand(line)
		cmd.Dir, cmd.Env = repo.Path, append(os.Environ(), env...)
		return cmd
	}
	out := requireSuccess(t, run("go", "test", "-exec", srtrun+" -preset go --", "-coverprofile=cover.out", "-cpuprofile=cpu", "."))
	assert.Contains(t, out, "coverage: 100.0%")
	assert.Contains(t, testenv.ReadFile(t, repo.Join("cover.out")), "sample/a.go")
	assert.NotEmpty(t, testenv.ReadFile(t, repo.Join("cpu")))

	// The same arguments grant nothing unless they come from the go command.
	fake := testenv.WriteScript(t, testenv.MakeTempDir(t)+"/go-build1/b001/a.test", "#!/bin/sh\necho x >a.go\n")
	assert.Error(t, run(srtrun, "-preset", "go", "--", fake, "-test.cpuprofile="+repo.Join("a.go")).Run())
	assert.Contains(t, testenv.ReadFile(t, repo.Join("a.go")), "package sample")
}

func (r *registry) serveModule(path string, versions ...string) {
	r.serve("/"+path+"/@v/list", strings.Join(versions, "\n"))
	for _, version := range versions {
		at, goMod := "/"+path+"/@v/"+version, "module "+path+"\n"
		r.serve(at+".info", `{"Version": "`+version+`"}`)
		r.serve(at+".mod", goMod)
		r.serve(at+".zip", makeZipFile(map[string]string{path + "@" + version + "/go.mod": goMod, path + "@" + version + "/a.go": "package a\n"}))
	}
}

func TestGoInstalls(t *testing.T) {

	const public, private = "127.0.0.1/public", "127.0.0.1/private"
	repo := newProject(t, map[string]string{"go.mod": "module sample\n"})
	makeGoHome(t, repo)
	proxy := newRegistry(t)
	proxy.serveModule(public, "v1.0.0")
	proxy.serveModule(private, "v1.0.0")
	for name, value := range map[string]string{"GOMODCACHE": repo.Home + "/go/pkg/mod", "GOPROXY": proxy.URL, "GOSUMDB": "off", "GOFLAGS": "", "GONOPROXY": ""} {
		t.Setenv(name, value)
	}
	download := exec.Command("go", "get", public+"@v1.0.0", private+"@v1.0.0")
	download.Dir = repo.Path
	requireSuccess(t, download)

	proxy = newRegistry(t)
	proxy.serveModule(public, "v1.0.0", "v1.1.0")
	t.Setenv("GOPROXY", proxy.withLogin())
	t.Setenv("GOPRIVATE", private)
	config := proxy.addToSettings(repo.Config(srtexec.PresetGo, srtexec.PresetWorkDir))
	assert.Equal(t, "off", assertPresetWorks(t, config, "go env GOTELEMETRY"))
	assertPresetWorks(t, config, "go list "+public+" "+private)
	assert.Empty(t, proxy.listRequests(), "the host has all that is pinned")
	assert.Contains(t, assertPresetWorks(t, config, "go get "+public+"@latest"), "v1.1.0")
	assert.Equal(t, private, assertPresetWorks(t, config, "go env GONOPROXY"))
	assert.NotContains(t, proxy.listRequests(), "private")
	assert.NoDirExists(t, repo.Home+"/go/pkg/mod/"+public+"@v1.1.0")
	assertNoToken(t, config)
}

// findNodeTool returns where .ci/test-tools has put a package's program.
func findNodeTool(t *testing.T, name string) string {
	path, err := filepath.EvalSymlinks("../bin/jobs/node_modules/.bin/" + name)
	require.NoError(t, err, "run .ci/test-tools")
	path, _ = filepath.Abs(path)
	return path
}

func withNodeTools(t *testing.T, config srtexec.Config) srtexec.Config {
	modules, _, _ := strings.Cut(findNodeTool(t, "jest"), "/node_modules/")
	config.Settings.Filesystem.AllowRead = []string{modules}
	return config
}

func TestNodeInstalls(t *testing.T) {
	removeToolVariables(t)
	npm := newRegistry(t)
	for _, name := range []string{"greet", "@own/greet"} {
		manifest := `"name": "` + name + `", "version": "1.0.0", "bin": {"greet": "greet.js"}`
		prefix := map[bool]string{true: "/scoped"}[name[0] == '@']
		npm.serve(prefix+"/"+name, `{"name": "`+name+`", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {`+manifest+`, "dist": {"tarball": "`+npm.URL+"/"+name+`.tgz"}}}}`)
		npm.serve("/"+name+".tgz", makeTarball(map[string]string{"package/package.json": "{" + manifest + "}", "package/greet.js": "#!/usr/bin/env node\nconsole.log('hello')\n"}))
	}
	for tool, c := range map[string]struct {
		script  string
		presets []srtexec.Preset
	}{
		"npx":  {"npx -y greet", nil},
		"npm":  {"npm install greet @own/greet; node_modules/.bin/greet", []srtexec.Preset{srtexec.PresetWorkDir}},
		"pnpm": {findNodeTool(t, "pnpm") + " add greet @own/greet; node_modules/.bin/greet; " + findNodeTool(t, "pnpm") + " -s dlx greet", []srtexec.Preset{srtexec.PresetWorkDir}},
	} {
		t.Run(tool, func(t *testing.T) {
			repo := newProject(t, map[string]string{"package.json": "{}"})
			testenv.WriteFile(t, repo.Home+"/.npmrc", "\ufeffregistry = "+npm.withLogin()+"/\r\n@own:registry="+npm.URL+"/scoped/\r\n"+
				"//"+npm.Listener.Addr().String()+"/:_authToken=TOKEN\r\naudit=false\r\n")
			config := withNodeTools(t, npm.addToSettings(repo.Config(append(c.presets, srtexec.PresetNode)...)))
			assert.Regexp(t, "hello$", assertPresetWorks(t, config, c.script))
			assertNoToken(t, config)
			if tool == "pnpm" {
				assert.Contains(t, assertPresetWorks(t, config, findNodeTool(t, "pnpm")+" store path"), repo.Home+"/.cache/srtkit/")
			}
			testenv.WriteFile(t, repo.Join(".npmrc"), "registry="+npm.URL+"/projects-own/")
			assert.Equal(t, npm.URL+"/projects-own/", assertPresetWorks(t, config, "npm config get registry"))
		})
	}
}

func TestNodeJobs(t *testing.T) {
	testmode.RequireGuard(t)
	t.Parallel()
	repo := newProject(t, map[string]string{
		"package.json":      `{"scripts": {"test": "jest jest.test.js"}}`,
		"jest.test.js":      "test('sum', () => expect(1 + 1).toBe(2))",
		"vitest.config.mjs": "export default { test: { globals: true, include: ['*.spec.ts'] } }",
		"a.spec.ts":         "test('sum', () => expect((1 as number) + 1).toBe(2))",
		"a.ts":              "const word: string = 'typed'; console.log(word)",
	})
	require.NoError(t, os.MkdirAll(repo.Join("node_modules/.bin"), 0o755))
	for _, tool := range []string{"jest", "vitest", "tsx"} {
		require.NoError(t, os.Symlink(findNodeTool(t, tool), repo.Join("node_modules/.bin", tool)))
	}
	config := withNodeTools(t, repo.Config(srtexec.PresetNode))
	assert.Contains(t, assertPresetWorks(t, config, "npm test"), "1 passed")
	assert.Contains(t, assertPresetWorks(t, config, "npx --offline vitest run"), "1 passed")
	assert.Equal(t, "typed", assertPresetWorks(t, config, "node_modules/.bin/tsx a.ts"))
	assert.Empty(t, repo.Git(t, "status", "--porcelain"))
}

func TestPythonJobs(t *testing.T) {
	testmode.RequireGuard(t)
	removeToolVariables(t)
	index := newRegistry(t)
	const wheel = "greet-1.0-py3-none-any.whl"
	index.serve("/simple/greet/", `<!DOCTYPE html><a href="/`+wheel+`">`+wheel+`</a>`)
	index.serve("/"+wheel, makeZipFile(map[string]string{
		"greet.py":                     "word = 'hello'\n",
		"greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
		"greet-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"greet-1.0.dist-info/RECORD":   "",
	}))
	repo := newProject(t, map[string]string{"job.py": `import greet, multiprocessing
if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        context = multiprocessing.get_context(method)
        with context.Pool(2) as pool, context.Manager() as manager:
            print(*manager.list(pool.map(str.upper, [greet.word])))
`})
	testenv.WriteFile(t, repo.Home+"/.config/pip/pip.conf", "[global]\nindex-url = "+index.withLogin()+"/simple\n")
	config := index.addToSettings(repo.Config(srtexec.PresetPython))
	assert.Equal(t, "HELLO\nHELLO\nHELLO", assertPresetWorks(t, config, "/usr/bin/python3 -m venv .venv; .venv/bin/pip -q install greet; .venv/bin/python job.py"))
	assertNoToken(t, config)
	assert.Empty(t, repo.Git(t, "status", "--porcelain"))
}

func TestRustJobs(t *testing.T) {
	removeToolVariables(t)
	crates := newRegistry(t)
	crate := makeTarball(map[string]string{
		"greet-1.0.0/Cargo.toml": "[package]\nname = 'greet'\nversion = '1.0.0'\n", "greet-1.0.0/src/lib.rs": `pub const WORD: &str = "hello";`,
	})
	crates.serve("/greet/1.0.0/download", crate)
	// An index in git, unlike a sparse one, works with every version of cargo.
	index := newProject(t, map[string]string{
		"config.json": `{"dl": "` + crates.URL + `"}`,
		"gr/ee/greet": fmt.Sprintf(`{"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))),
	})
	repo := newProject(t, map[string]string{
		"Cargo.toml":  "[package]\nname = 'sample'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\ngreet = '1'\n",
		"src/main.rs": "fn main() { println!(\"{}\", greet::WORD) }\n#[test]\nfn runs() { main() }\n",
	})
	testenv.WriteFile(t, repo.Home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'mock'\n[source.mock]\nregistry = 'file://"+index.Path+"'\n[registry]\ntoken = 'TOKEN'\n")
	online := crates.addToSettings(repo.Config(srtexec.PresetRust, srtexec.PresetWorkDir, srtexec.PresetPrivateHome))
	assert.Equal(t, "hello", assertPresetWorks(t, online, "cargo -q run"))
	assertNoToken(t, online)
	assert.NoDirExists(t, repo.Home+"/.cargo/registry")

	fetch := exec.Command("cargo", "fetch")
	fetch.Dir, fetch.Env = repo.Path, append(os.Environ(), "CARGO_HOME="+repo.Home+"/.cargo", "no_proxy=127.0.0.1")
	requireSuccess(t, fetch)
	require.NoError(t, os.RemoveAll(repo.Join("target")))
	assertPresetRefused(t, repo.Config(srtexec.PresetRust), "cargo test")
	assert.NoDirExists(t, repo.Join("target"))
	assert.Contains(t, assertPresetWorks(t, repo.Config(srtexec.PresetRust, srtexec.PresetWorkDir), "cargo test"), "1 passed")
	assertPresetRefused(t, repo.Config(srtexec.PresetRust), "touch $CARGO_HOME/registry/cache/poison")
}

func TestJavaJobs(t *testing.T) {
	t.Parallel()
	maven := newRegistry(t)
	const parent = "<groupId>sample</groupId><artifactId>parent</artifactId><version>1</version>"
	maven.serve("/sample/parent/1/parent-1.pom", "<project><modelVersion>4.0.0</modelVersion>"+parent+"<packaging>pom</packaging></project>")
	repo := newProject(t, map[string]string{
		"A.java":  `class A { public static void main(String[] a) throws Exception { System.out.println(java.io.File.createTempFile("abc", null).exists()); } }`,
		"pom.xml": "<project><modelVersion>4.0.0</modelVersion><parent>" + parent + "</parent><artifactId>child</artifactId></project>",
	})
	repo.Home = filepath.Dir(testenv.WriteFile(t, repo.Home+`/it's a home/.m2/settings.xml`, `<?xml version="1.0" encoding="ISO-8859-1"?>
		<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
		<servers><server><id>mock</id><username>user</username><password>TOKEN</password></server></servers>
		<mirrors><mirror><id>mock</id><mirrorOf>*</mirrorOf><url>`+maven.withLogin()+`</url></mirror></mirrors></settings>`)) + "/.."
	assertPresetRefused(t, repo.Config(), "java A.java")
	config := maven.addToSettings(repo.Config(srtexec.PresetJava))
	assert.Regexp(t, "true$", assertPresetWorks(t, config, "java A.java"))
	assert.Contains(t, assertPresetWorks(t, config, "mvn -B validate"), "BUILD SUCCESS")
	assert.Contains(t, maven.listRequests(), "parent-1.pom")
	assertNoToken(t, config)
}

func TestMakeJobs(t *testing.T) {
	t.Parallel()
	repo := newProject(t, map[string]string{
		"Makefile": "app: a.o b.o\n\t$(CC) -o $@ $^\n",
		"a.c":      "int puts(const char *); extern char word[]; int main() { puts(word); return 0; }",
		"b.c":      `char word[] = "hello";`,
	})
	assert.Equal(t, "hello", assertPresetWorks(t, repo.Config(srtexec.PresetWorkDir), "make -s -j2; make -q; ./app"))
}

func TestToolWithHardcodedTmp(t *testing.T) {
	t.Parallel()
	requireSandbox(t)
	dir, err := os.MkdirTemp("/tmp", "job")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	project := filepath.Dir(testenv.WriteFile(t, dir+"/project/file", "shown"))
	testenv.WriteFile(t, project+"/.env", "TOKEN")
	testenv.WriteFile(t, dir+"/other", "TOKEN")
	config := srtexec.Config{Dir: project, Home: testenv.MakeTempDir(t)}
	config.Settings.Filesystem.DenyRead = []string{".env"}
	write := "test ! -e " + dir + ".lock; echo x >" + dir + ".lock"
	assertPresetRefused(t, config, write)
	assert.Equal(t, "TOKEN", assertPresetWorks(t, config, "cat ../other"))

	config.Presets = []srtexec.Preset{srtexec.PresetPrivateTmp}
	assertPresetWorks(t, config, write)
	assertPresetWorks(t, config, write) // each sandbox starts with an empty one
	assert.NoFileExists(t, dir+".lock")
	assert.Equal(t, "shown", assertPresetWorks(t, config, "cat file .env ../other 2>/dev/null || :"))
	assertPresetRefused(t, config, "touch file")

	config.Presets = append(config.Presets, srtexec.PresetWorkDir)
	assertPresetWorks(t, config, "echo moved >/tmp/draft; mv /tmp/draft file")
	assert.Equal(t, "moved\n", testenv.ReadFile(t, project+"/file"))
	assertPresetRefused(t, config, "touch .bashrc")

	config.Settings.Filesystem.AllowWrite = []string{"/tmp"}
	_, err = runWithPreset(t, config, "true")
	assert.ErrorContains(t, err, "would be lost")
}
