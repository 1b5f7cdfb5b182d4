//go:build linux || darwin

package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/srt/worker"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// getMaskedValues returns the value in env, or nil, of each masked variable.
func getMaskedValues(c settings.Credentials, env []string) map[string]*string {
	masked := map[string]*string{}
	for _, v := range c.EnvVars {
		if v.Mode != "mask" {
			continue
		}
		masked[v.Name] = nil
		if value, found := environ.Lookup(env, v.Name); found {
			masked[v.Name] = &value
		}
	}
	return masked
}

// buildEnvironment returns a command's environment: srt's proxy variables,
// and then given, with the credential rules applied.
func (s *Sandbox) buildEnvironment(given []string, credential *worker.Credential) ([]string, error) {
	own := slices.Concat(s.wrap.Set, []string{"TMPDIR=" + s.tmp})
	if !s.spec.NetworkAsCLI {
		// srt also lists the private ranges, which a command can reach only through the proxy.
		const ownAddresses = "localhost,127.0.0.1,::1,0.0.0.0"
		own = append(own, "NO_PROXY="+ownAddresses, "no_proxy="+ownAddresses)
	}
	if s.relaysDirectConnections() {
		// srt's agent points the JVM at the proxy, to which java.net.http does not authenticate.
		own = slices.DeleteFunc(own, func(entry string) bool {
			return strings.HasPrefix(entry, "JAVA_TOOL_OPTIONS=") && strings.Contains(entry, "/srt-proxy-agent.jar")
		})
	}
	if slices.Contains(s.spec.Presets, settings.PresetJava) { // the JVM ignores TMPDIR
		own = environ.Merge(own, []string{"JAVA_TOOL_OPTIONS=" + environ.FormatJavaProperty("java.io.tmpdir", s.tmp)})
	}
	rules := map[string]settings.CredentialEnvVar{}
	for _, v := range s.spec.Credentials.EnvVars {
		if rules[v.Name].Mode != "deny" {
			rules[v.Name] = v
		}
	}
	env := make([]string, 0, len(given))
	for _, entry := range given {
		name, value, _ := strings.Cut(entry, "=")
		rule := rules[name]
		mask, isOwn := environ.Lookup(own, name)
		switch {
		case rule.Mode == "deny" || !isOwn && rule.Mode == "" && slices.Contains(s.wrap.Unset, name):
			continue
		case rule.Mode != "mask":
			// An inherited value, such as the host's own HTTP_PROXY, would not work inside.
			if isOwn && !environ.IsJoined(name) && value == os.Getenv(name) {
				continue
			}
		case s.masked[name] == nil || *s.masked[name] != value:
			return nil, fmt.Errorf("%s is masked, and in an Instance it must have the value that the caller had at Open; use Sandbox.Command for another", name)
		case isOwn:
			entry = name + "=" + mask
		case rule.OnExtractNoMatch != "warn":
			continue // srt could not mask it, and would pass it unchanged
		}
		env = append(env, entry)
	}
	own = slices.DeleteFunc(own, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return s.masked[name] != nil
	})
	shared, private := s.credential.Encoded(), credential.Encoded()
	for i, entry := range own {
		own[i] = strings.ReplaceAll(entry, shared, private)
	}
	return environ.Merge(own, env), nil
}
