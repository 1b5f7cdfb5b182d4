package redact

import (
	"strings"
	"sync"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

var (
	loginInURL    = lazy.Regexp(`(?i)((https?|ftps?|socks\w*|imaps?)://|proxy\s*=\s*"?)([^/\s"]*)@`)
	sectionHeader = lazy.Regexp(`^\x{feff}?\s*\[\s*([\w.-]+)(?:\s+"(?:[^"\\]|\\.)*")?\s*\]`)
	secretKey     = lazy.Regexp(`(?i)^[\s#;]*(extraheader|[\w-]*(token|password|passwd|passphrase|secret|api-?key)|(smtp)?pass|pat)\s*=\s*\S`)
	secretValue   = lazy.Regexp(`(?i)\b(password|token)=[^\s$"'\\` + "`" + `]|authorization:\s*\w+\s+[^\s$]`)
)

// GitConfig returns the text of a git configuration file without its credentials. All else stays as it is.
func GitConfig(text string) string {
	const maxRemembered = 64
	credentialFree.Lock()
	defer credentialFree.Unlock()
	if credentialFree.texts[text] {
		return text
	}
	redacted := removeCredentials(text)
	if credentialFree.texts == nil || len(credentialFree.texts) == maxRemembered {
		credentialFree.texts = map[string]bool{}
	}
	if redacted == text {
		credentialFree.texts[text] = true
	}
	return redacted
}

// credentialFree holds texts without a credential, since the same few are checked at each start of a sandbox.
var credentialFree struct {
	sync.Mutex
	texts map[string]bool
}

func removeCredentials(text string) string {
	var kept strings.Builder
	section, setting := "", ""
	flush := func() {
		header := sectionHeader().FindStringSubmatch(setting)
		if header != nil {
			section, setting = strings.ToLower(header[1]), setting[len(header[0]):]
			kept.WriteString(removeLogins(header[0]))
		}
		setting = removeLogins(setting)
		if section != "alias" && secretKey().MatchString(setting) || secretValue().MatchString(setting) || knownToken().MatchString(setting) {
			setting = "\t# srtkit has removed a setting that held a credential\n"
		}
		kept.WriteString(setting)
		setting = ""
	}
	for line := range strings.Lines(text) {
		setting += line
		if !strings.HasSuffix(strings.TrimRight(line, "\r\n"), `\`) { // a backslash continues the value
			flush()
		}
	}
	flush()
	return kept.String()
}

// removeLogins keeps a user name that has no password and does not look like a token.
func removeLogins(text string) string {
	const longName = 20
	return loginInURL().ReplaceAllStringFunc(text, func(match string) string {
		parts := loginInURL().FindStringSubmatch(match)
		if login := parts[3]; strings.Contains(login, ":") || len(login) >= longName || isRandomToken(login) {
			return parts[1]
		}
		return match
	})
}
