package hermetic

import (
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// isReplaced reports whether the sandbox sets its own value for the variable name.
func isReplaced(name string) bool {
	return name == "_" || name == "HOME" || name == "TMPDIR" || name == "GOTMPDIR" || strings.HasPrefix(name, "XDG_") ||
		slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}, strings.ToUpper(name))
}

// listWithheld returns the names that are set outside and not inside, but for those
// that the sandbox replaces, and those that credentials withholds on purpose.
func listWithheld(outside, inside []string, credentials settings.Credentials) []string {
	return slices.DeleteFunc(environ.ListNames(outside), func(name string) bool {
		_, isGiven := environ.Lookup(inside, name)
		isDenied := slices.ContainsFunc(credentials.EnvVars, func(v settings.CredentialEnvVar) bool { return v.Name == name && v.Mode == "deny" })
		return isGiven || isDenied || isReplaced(name)
	})
}

// listEmptyVariables returns the entries of env that have no value, and so no secret.
func listEmptyVariables(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return value != "" || isReplaced(name)
	})
}

// Names such as NO_UPDATE_NOTIFIER are common, so a looser match needs the name in WithAllowEnv.
var (
	updateVariable        = lazy.Regexp(`^UPDATE$|UPDATE.*(SNAP|GOLDEN)|(SNAP|GOLDEN).*UPDATE`)
	allowedUpdateVariable = lazy.Regexp(`UPDATE|GOLDEN`)
)

// listUpdateVariables returns the entries of env that ask the tests to rewrite their expected output.
func listUpdateVariables(env, allowEnv []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !updateVariable().MatchString(name) && (!slices.Contains(allowEnv, name) || !allowedUpdateVariable().MatchString(name))
	})
}

// isEnabled reports whether an entry NAME=value turns something on.
func isEnabled(entry string) bool {
	_, value, _ := strings.Cut(entry, "=")
	return !slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(value))
}
