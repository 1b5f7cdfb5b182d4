package redact

import (
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

var (
	secretName = lazy.Regexp(`(?i)token|passw|passphrase|secret|credential|(api|access|private|signing)[-_.]?key|auth($|[^o])|authorization|` +
		`client[-_.]?cert|(^|[-_.:])(key|keyfile|otp|pass|pwd|login|username)$`)
	assignment = lazy.Regexp(`([\w.-]+)=[^\s"'=]+($|[\s"'])`)
)

// IsSecretName reports whether a variable or setting called name is likely to hold a credential.
func IsSecretName(name string) bool { return secretName().MatchString(name) }

// IsSecretSetting is IsSecretName, but is also true if value looks like a generated token rather than a path or URL.
func IsSecretSetting(name, value string) bool {
	return IsSecretName(name) || !strings.Contains(value, "/") && isRandomToken(strings.Trim(value, " \t\"'"))
}

// CommandOptions removes the credentials from a list of options, such as -Dstore.password=x, and from its URLs.
func CommandOptions(text string) string {
	return assignment().ReplaceAllStringFunc(RegistryURLs(text), func(option string) string {
		if m := assignment().FindStringSubmatch(option); IsSecretName(m[1]) {
			return m[1] + "=" + Marker + m[2]
		}
		return option
	})
}
