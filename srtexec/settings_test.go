//go:build linux

package srtexec_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/settings/schema"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

// listKeys prints the pointer of every key in srt's schema.
const listKeys = `
const { SandboxRuntimeConfigSchema } = await import(process.argv[1])
function visit({ _def: d }, pointer) {
  for (const inner of [d.innerType, d.schema, d.typeName === 'ZodArray' && d.type, ...(d.options ?? [])]) if (inner) visit(inner, pointer)
  for (const [key, value] of Object.entries(d.shape?.() ?? {})) { console.log(pointer + '/' + key); visit(value, pointer + '/' + key) }
}
visit(SandboxRuntimeConfigSchema, '')`

func TestSettingsHasEveryKeyOfSrt(t *testing.T) {
	t.Parallel()
	requireSandbox(t)
	cli, err := filepath.EvalSymlinks(testenv.GetCLIPath(t))
	require.NoError(t, err)
	keys := strings.Fields(requireSuccess(t, exec.Command("node", "--input-type=module", "-e", listKeys, filepath.Dir(cli)+"/sandbox/sandbox-config.js")))
	require.Contains(t, keys, "/credentials/files/maskClaims")
	for _, key := range keys {
		isFunction := key == "/network/filterRequest" || key == "/network/ruleCallbacks" // JSON cannot hold one
		isLiteralEntry := strings.HasPrefix(key, "/filesystem/") && strings.Count(key, "/") == 3
		if !isFunction && !isLiteralEntry {
			assert.Contains(t, schema.ListKeys(reflect.TypeFor[srtexec.Settings]()), key)
		}
	}
}

func TestTheCLIAcceptsWhatSettingsWrites(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	secret := r.writeFile("se[cret]", "")
	for _, s := range []srtexec.Settings{{}, {
		Network: srtexec.Network{
			AllowedDomains: []string{"localhost:1"}, TLSTerminate: &srtexec.TLSTerminate{},
			AllowRead: []srtexec.Rule{{Path: []string{"localhost/a"}}},
			DenyWrite: []srtexec.Rule{{Path: []string{"localhost/a", "localhost/b"}, Unless: []srtexec.Rule{{Path: []string{"localhost/a/b"}}}, Reason: "no"}},
		},
		Filesystem:  srtexec.Filesystem{DenyWrite: []string{"x"}, Literal: srtexec.Paths{DenyRead: []string{secret}}},
		Credentials: srtexec.Credentials{EnvVars: []srtexec.CredentialEnvVar{{Name: "TOKEN", Mode: "mask"}}},
		Git:         srtexec.GitSettings{SafeDirectories: []string{r.dir}},
	}} {
		cmd := exec.Command(testenv.GetCLIPath(t), "-s", writeSettingsFile(t, r.home, s), "-c", `cat se* 2>/dev/null; echo $?`)
		cmd.Dir, cmd.Env = r.dir, append(cmd.Environ(), "HOME="+r.home)
		assert.Equal(t, map[bool]string{true: "0\n", false: "1\n"}[s.Filesystem.DenyWrite == nil], requireSuccess(t, cmd))
	}
}

func TestSrtValidatesValuesAndUnknownKeys(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	for content, expected := range map[string]string{
		"{\n  \"network\": {\"allowedDomains\": [\"localhost\", \"https://localhost\"]}\n}": "s.json:2:47: network.allowedDomains.1: Invalid domain pattern",
		`{"filesystem": {"denyRead": [{"path": "a", "literal": true}, "/b/*/"]}}`:           "s.json:1:62: filesystem.denyRead.0: Deny glob",
		`{"network": {"quantumTunnel": true}}`:                                              "s.json:1:31: network.quantumTunnel: the installed srt has no such key",
		`{"credentials": {"vault": {}}}`:                                                    "s.json:1:27: credentials.vault",
	} {
		s, err := srtexec.ReadSettings(r.writeFile("s.json", content))
		require.NoError(t, err)
		s.Filesystem.AllowWrite = []string{"."} // a program may add to what it read
		_, err = srtexec.New(srtexec.Config{Settings: s})
		assert.ErrorContains(t, err, expected)
	}
}

// Extra is how a key that only a newer srt knows gets through. Here a key that
// this srt knows takes that way.
func TestAKeyInExtraReachesSrt(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withConfig(srtexec.Config{Settings: srtexec.Settings{Extra: map[string]json.RawMessage{"/git/safeDirectories": []byte(`["/somewhere"]`)}}})
	assert.Contains(t, requireSuccess(t, r.newCommand("env")), "GIT_CONFIG_VALUE_0=/somewhere\n")
}

func TestAFileWrittenForMacOS(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	server, other := newServer(t, "127.0.0.1:0", false), newServer(t, "127.0.0.1:0", false)
	s, err := srtexec.ReadSettings(r.writeFile("s.json", `{
		"network": {"allowedDomains": ["localhost", "`+server.addr+`"], "allowLocalBinding": true, "allowUnixSockets": ["/run/app.sock"]},
		"filesystem": {"denyRead": ["/Users"], "allowRead": ["."], "allowWrite": [".", "/private/tmp"]}, "allowPty": true}`))
	require.NoError(t, err)
	r = r.withConfig(srtexec.Config{Settings: s})
	assert.Equal(t, "hello", requireSuccess(t, r.newShell(`touch file && curl -sSf "$1"`, server.URL)))
	requireFailure(t, r.newCommand("curl", "-sSf", other.URL))
}
