package preset

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Each toolchain's own manual is the list. A variable is passed on, unless it is named here with the reason.
func TestEveryDocumentedVariableIsPassedOn(t *testing.T) {
	testenv.SkipIfShort(t)
	for _, c := range []struct {
		preset                  settings.Preset
		manual, pattern, prefix string
		replaced, secret, other string // other: only printed, the host's proxy, or a temporary directory
	}{
		{
			settings.PresetGo, "go help environment", `(?m)(?:^\t|, )([A-Z][A-Z0-9_]+)(?:,|$)`, "",
			"GOCACHE GOCACHEPROG GOMODCACHE GOPATH GOPROXY GONOPROXY GOENV", "GOAUTH",
			"GOTMPDIR GOEXE GOGCCFLAGS GOHOSTARCH GOHOSTOS GOMOD GOTELEMETRY GOTELEMETRYDIR GOTOOLDIR GOVERSION",
		},
		{settings.PresetNode, "node --help | sed -n '/^Environment variables/,$p'", `(?m)^([A-Z][A-Z0-9_]+)\b`, "", "NODE_COMPILE_CACHE", "", "NODE_USE_ENV_PROXY"},
		{
			settings.PresetNode, "cd / && npm config ls -l --json", `(?m)^  "([a-z0-9-]+)":`, "npm_config_",
			"cache userconfig logs-dir", "auth-type key otp token-description", "proxy https-proxy noproxy",
		},
		{settings.PresetPython, "/usr/bin/python3 --help-env", `(?m)^(PYTHON\w+)`, "", "", "", ""},
		{settings.PresetRust, "/usr/bin/cargo help build | cat; /usr/bin/rustc -v --help", `\b((?:CARGO|RUST)[A-Z_]*[A-Z])\b`, "", "CARGO", "", ""},
	} {
		manual, err := exec.Command("sh", "-c", c.manual).Output()
		require.NoError(t, err, c.manual)
		matches := regexp.MustCompile(c.pattern).FindAllStringSubmatch(string(manual), -1)
		require.NotEmpty(t, matches, c.manual)
		for _, m := range matches {
			name := c.prefix + strings.ReplaceAll(m[1], "-", "_")
			isPassed := project{}.filterVariables(c.preset, []string{name + "=x"}) != nil || environ.IsForwarded(nil, name)
			assert.True(t, isPassed || slices.Contains(strings.Fields(c.replaced+" "+c.secret+" "+c.other), m[1]), "%s: %s", c.manual, name)
		}
	}
}

func TestNoCredentialIsPassedOn(t *testing.T) {
	env := strings.Split(`NODE_AUTH_TOKEN=SECRET;npm_config__auth=SECRET;npm_config_//localhost/:_authToken=SECRET;YARN_NPM_AUTH_IDENT=SECRET;`+
		`npm_config_https_proxy=SECRET;UV_INDEX_A_PASSWORD=SECRET;UV_PUBLISH_TOKEN=SECRET;POETRY_PYPI_TOKEN_PYPI=SECRET;PIP_CLIENT_CERT=SECRET;`+
		`CARGO_REGISTRY_TOKEN=SECRET;ORG_GRADLE_PROJECT_signingKey=SECRET;MAVEN_GPG_PASSPHRASE=SECRET;OTHER=SECRET;`+
		`MAVEN_OPTS=-Xmx1g -Djavax.net.ssl.keyStorePassword=SECRET -Da=b;PIP_INDEX_URL=http://user:SECRET@localhost/;GOFLAGS=-ldflags=-X=main.a=1 -tags=a`, ";")
	var kept []string
	for _, name := range ListNames() {
		kept = append(kept, project{}.filterVariables(name, env)...)
	}
	assert.ElementsMatch(t, []string{
		"MAVEN_OPTS=-Xmx1g -Djavax.net.ssl.keyStorePassword=REDACTED -Da=b", "PIP_INDEX_URL=http://localhost/", "GOFLAGS=-ldflags=-X=main.a=1 -tags=a",
	}, kept)
}

func TestExpandProject(t *testing.T) {
	for _, c := range []struct {
		files, dir, expected string
		hasGuard             bool
	}{
		{".git/HEAD go.mod web/package.json", "web", "git go node project workdir", true},
		{".git/HEAD node_modules/a/Cargo.toml a/b/c/d/pom.xml", ".", "project workdir", false},
		{".git/HEAD a/b/c/d/pom.xml a/b/c/d/e/file", "a/b/c/d/e", "git java project workdir", true},
		{"requirements.txt", ".", "project python workdir", true},
	} {
		root := testenv.MakeTempDir(t)
		for file := range strings.FieldsSeq(c.files) {
			testenv.WriteFile(t, filepath.Join(root, file), "")
		}
		expanded := Expand([]settings.Preset{settings.PresetProject}, filepath.Join(root, c.dir), c.hasGuard)
		assert.Equal(t, "["+c.expected+"]", fmt.Sprint(expanded), "%+v", c)
	}
}

func TestListSumFilesCoversTheWorkspace(t *testing.T) {
	t.Setenv("GOWORK", "")
	root := testenv.MakeTempDir(t)
	testenv.WriteFile(t, root+"/go.work", "go 1.26\nuse (\n./a\n./b\n)\n")
	assert.Equal(t, []string{root + "/a/go.sum", root + "/b/go.sum", root + "/go.work.sum"}, listSumFiles(root))
	t.Setenv("GOWORK", "off")
	testenv.WriteFile(t, root+"/a/go.mod", "")
	assert.Equal(t, []string{root + "/a/go.sum"}, listSumFiles(root+"/a/pkg"))
}
