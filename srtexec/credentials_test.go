//go:build linux

package srtexec_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/srtexec"
)

func TestCredentialsDeny(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	r.writeFile("token", "from-file")
	show := func(c srtexec.Credentials) string {
		cmd := r.withConfig(srtexec.Config{Settings: srtexec.Settings{Credentials: c}}).newShell(`cat token 2>/dev/null; echo "[$TOKEN]"`)
		cmd.Env = append(cmd.Env, "TOKEN=from-env")
		return requireSuccess(t, cmd)
	}
	assert.Equal(t, "from-file[from-env]\n", show(srtexec.Credentials{}))
	assert.Equal(t, "[]\n", show(srtexec.Credentials{
		Files:   []srtexec.CredentialFile{{Path: "token", Mode: "deny"}},
		EnvVars: []srtexec.CredentialEnvVar{{Name: "TOKEN", Mode: "deny"}},
	}))
}

func TestCredentialsMaskOverTLS(t *testing.T) {
	r := newFixtureDirs(t)
	server := newServer(t, "127.0.0.1:0", true)
	t.Setenv("NODE_EXTRA_CA_CERTS", r.writeFile("ca.pem", server.writeCertificate())) // for srt's proxy
	t.Setenv("TOKEN", "the-callers-own")
	r.writeFile("token", "from-file")
	r = r.withConfig(srtexec.Config{AllowEnv: []string{"TOKEN"}, Settings: srtexec.Settings{
		Network: srtexec.Network{AllowedDomains: []string{server.addr}, TLSTerminate: &srtexec.TLSTerminate{}},
		Credentials: srtexec.Credentials{
			Files:   []srtexec.CredentialFile{{Path: "token", Mode: "mask"}},
			EnvVars: []srtexec.CredentialEnvVar{{Name: "TOKEN", Mode: "mask"}},
		},
	}})
	const script = `echo "$TOKEN $(cat token)"; read _; curl -sSf -o /dev/null -H "Authorization: $TOKEN $(cat token)" "$1"`

	// All are running before any sends, so that one's value could replace another's.
	sessions := map[string]*session{}
	for _, value := range []string{"first", "second"} {
		cmd := r.newShell(script, server.URL)
		cmd.Env = append(cmd.Env, "TOKEN="+value)
		sessions[value] = startSession(t, cmd)
	}
	instance := r.openInstance()
	sessions["the-callers-own"] = startSession(t, instance.Command("sh", "-c", script, "sh", server.URL))
	for value, s := range sessions {
		assert.Regexp(t, `^fake_value_\S+ fake_value_\S+$`, s.readLine())
		_, err := s.closeAndWait()
		require.NoError(t, err, s.stderr.String())
		assert.Equal(t, value+" from-file", server.authorization.Load())
	}

	other := instance.Command("printenv", "TOKEN")
	other.Env = append(other.Env, "TOKEN=another")
	out, _ := other.CombinedOutput()
	assert.Regexp(t, "^srtexec: TOKEN is masked", string(out))

	var wg sync.WaitGroup
	for range 8 { // srt rewrites its replacement files at every wrap
		wg.Go(func() { assert.NoError(t, r.newShell("grep -q fake_value_ token").Run()) })
	}
	wg.Wait()
}

func TestAMaskThatCannotApplyHidesOrRefuses(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	r.writeFile("text", "secret")
	r.writeFile("binary", "secret\xff")
	masking := func(c srtexec.Credentials) *fixture {
		c.AllowPlaintextInject = true
		return r.withConfig(srtexec.Config{Settings: srtexec.Settings{Credentials: c}})
	}
	cmd := masking(srtexec.Credentials{
		Files:   []srtexec.CredentialFile{{Path: "text", Mode: "mask", Extract: "token=(.*)"}},
		EnvVars: []srtexec.CredentialEnvVar{{Name: "TOKEN", Mode: "mask", Decode: "jwt"}},
	}).newShell(`cat text; echo "[$TOKEN]"`)
	cmd.Env = append(cmd.Env, "TOKEN=secret")
	assert.NotContains(t, requireSuccess(t, cmd), "secret")

	err := masking(srtexec.Credentials{Files: []srtexec.CredentialFile{{Path: "binary", Mode: "mask"}}}).newCommand("cat", "binary").Run()
	assert.ErrorContains(t, err, "cannot mask")
}
