package preset

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/base/redact"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func TestReadTextDecodesEncodings(t *testing.T) {
	file := filepath.Join(t.TempDir(), "rc")
	for _, saved := range []string{"a\n", "a\r", "\ufeffa\r\n", "\xff\xfea\x00\r\x00\n\x00"} {
		require.NoError(t, os.WriteFile(file, []byte(saved), 0o600))
		assert.Equal(t, "a\n", readText(file))
	}
	assert.Empty(t, readText(filepath.Dir(file)))
}

func TestFilterNpmrcKeepsOnlySafeKeys(t *testing.T) {
	assert.Equal(t, "registry=http://127.0.0.1:1/\n@a:registry=http://localhost/a\nignore-scripts=true\n", filterNpmrc(`
		 registry = http://user:TO@KEN@127.0.0.1:1/ ; TOKEN
		"@a:registry"=http://localhost/a
		//localhost/:_authToken=TOKEN
		_auth=TOKEN
		;registry=TOKEN
		ignore-scripts
		[section]
		registry=TOKEN`))
}

func TestMergePipConfigs(t *testing.T) {
	dir := t.TempDir()
	first := testenv.WriteFile(t, dir+"/first", `
[install]
index_url: http://localhost/b
no-binary = :all:
[global]
index-url = http://localhost/a
proxy = TOKEN
  TOKEN
client-cert = /TOKEN
extra-index-url =
  http://user:TOKEN@localhost/c
  # TOKEN
  http://localhost/token-service`)
	second := testenv.WriteFile(t, dir+"/second", "[install]\nIndex-URL = http://localhost/e\n")
	assert.Equal(t, `[global]
extra-index-url =
  http://localhost/c
  http://localhost/token-service
index-url = http://localhost/a
[install]
index-url = http://localhost/e
no-binary = :all:
`, mergePipConfigs([]string{first, dir + "/missing", second}))
}

func TestFilterIndented(t *testing.T) {
	for given, expected := range map[string]string{
		"nodeLinker: pnp # TOKEN\nnpmAuthToken: TOKEN\n":                                    "nodeLinker: pnp\n",
		"npmScopes:\n  a:\n    npmAuthIdent: TOKEN\n    npmRegistryServer: http://b\n":      "npmScopes:\n  a:\n    npmRegistryServer: http://b\n",
		"npmScopes: {a: {npmAuthToken: TOKEN}}\nenableScripts: false":                       "enableScripts: false\n",
		"npmAuthToken: >\n  TOKEN\n\n  TOKEN\nhttpProxy: http://a\ncacheFolder: /a\na: b\n": "a: b\n",
		"\"//localhost/:_authToken\" TOKEN\nregistry \"http://u:TOKEN@localhost\"\n":        "registry \"http://localhost\"\n",
		"'//localhost/:_authToken': TOKEN\nunknown: a1B2c3D4e5F6g7\n":                       "",
	} {
		assert.Equal(t, expected, filterIndented(given))
	}
}

func TestCargoAndMavenKeepRegistriesWithoutTokens(t *testing.T) {
	cargo, err := filterTOML("[registries.own]\nindex = 'sparse+http://u:TOKEN@localhost/'\ntoken = 'TOKEN'\n[env]\nA = 'TOKEN'\nCC = 'KEPT'\n[[index]]\npassword = 'TOKEN'\n", []string{"CC"})
	require.NoError(t, err)
	maven, err := filterMavenSettings(`<settings><profiles><profile><id>p</id><properties><a>TOKEN</a><maven.test.skip>KEPT</maven.test.skip></properties>
		<repositories><repository><id>r</id><url>http://u:TOKEN@localhost/</url></repository></repositories></profile></profiles></settings>`)
	require.NoError(t, err)
	for _, kept := range []string{cargo, maven} {
		assert.Contains(t, kept, "http://localhost/")
		assert.Contains(t, kept, "KEPT")
		assert.NotContains(t, kept, "TOKEN")
	}
	_, err = filterTOML("[source", nil)
	assert.Error(t, err)
	_, err = filterMavenSettings("<settings>")
	assert.Error(t, err)
}

func TestAddFallbackProxy(t *testing.T) {
	for given, want := range map[string]string{
		"http://localhost/a,direct":             "http://localhost/a|file:///d,direct",
		"http://localhost/a|http://localhost/b": "http://localhost/a|http://localhost/b|file:///d",
		"http://localhost/direct":               "http://localhost/direct|file:///d",
		"direct":                                "direct",
		"off":                                   "file:///d",
	} {
		assert.Equal(t, want, addFallbackProxy(given, "/d"))
	}
}

func TestPresetGrantsNoReadUnderDenyRead(t *testing.T) {
	home := t.TempDir()
	for entry, shown := range map[string]bool{"~": false, "~/**": false, filepath.Dir(home): false, "~/other": true} {
		p := project{home: home}
		p.Dir = "/"
		p.Settings.Filesystem = settings.Filesystem{DenyRead: []string{entry}}
		assert.Equal(t, shown, p.allowRead(new(Grant), home), entry)
	}
}

func TestPrepareFollowsNoLinkOutOfTheCache(t *testing.T) {
	cache, outside := t.TempDir(), t.TempDir()
	require.NoError(t, os.Symlink(outside+"/file", cache+"/file"))
	require.NoError(t, os.Symlink(outside, cache+"/dir"))
	assert.NoError(t, Grant{Cache: cache, Files: map[string]string{"file": "x"}, Links: map[string]string{"dir/link": "x"}}.Prepare())
	assert.Error(t, Grant{Cache: cache, Files: map[string]string{"dir/file": "x"}}.Prepare())
	assert.Error(t, Grant{Outputs: []string{cache + "/dir"}}.Prepare())
	made, _ := os.ReadDir(outside)
	assert.Empty(t, made)
}

func FuzzUserConfig(f *testing.F) {
	f.Add("[global]\nindex-url = http://a:b@localhost\n  more\nregistry=x#y\n")
	file := f.TempDir() + "/pip.conf"
	f.Fuzz(func(t *testing.T, text string) {
		for line := range strings.Lines(filterNpmrc(text)) {
			key, _, _ := strings.Cut(line, "=")
			require.False(t, redact.IsSecretName(key), key)
		}
		require.NotRegexp(t, `//[^/,|\s]*@`, mergePipConfigs([]string{testenv.WriteFile(t, file, text)}))
	})
}
