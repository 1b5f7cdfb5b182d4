// Package redact removes credentials from configuration that a sandbox is shown.
package redact

import (
	"strings"
	"unicode"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

// Marker replaces a token in a URL, so that a request fails at the original host rather than going to another.
const Marker = "REDACTED"

var (
	userInURL = lazy.Regexp(`//[^/,|\s]*@`)
	httpURL   = lazy.Regexp(`(?i)https?://[^\s,|"'<>]+`)
	// These registries put a token of any form in a fixed part of the path.
	tokenInPath = lazy.Regexp(`(?i)^(.*\.fury\.io/)[^/]+(/[^/]+/?)$|^(.*/(?:auth|t|token)/)[^/]+(/.*)$`)
	queryValue  = lazy.Regexp(`(?i)([?&][\w-]*(?:token|key|secret|pass|auth|sig)[\w-]*=)[^&#]+`)
	uuid        = lazy.Regexp(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	knownToken  = lazy.Regexp(`\b(gh[pousr]_|github_pat_|glpat-|npm_|xox[abp]-|sk-)[\w-]{20,}`)
)

// RegistryURLs removes the user and password from each URL in text, and a token from its path or query.
func RegistryURLs(text string) string {
	return httpURL().ReplaceAllStringFunc(userInURL().ReplaceAllString(text, "//"), func(url string) string {
		url = queryValue().ReplaceAllString(url, "${1}"+Marker)
		url = tokenInPath().ReplaceAllString(url, "${1}${3}"+Marker+"${2}${4}")
		const firstSegment = 3 // after the scheme, "" and the host
		parts := strings.Split(url, "/")
		for i := firstSegment; i < len(parts); i++ {
			// Azure's feeds name a project by its UUID.
			if isRandomToken(parts[i]) && (i+1 == len(parts) || parts[i+1] != "_packaging") {
				parts[i] = Marker
			}
		}
		return strings.Join(parts, "/")
	})
}

// isRandomToken reports whether word is probably a generated token, by counting transitions between digits,
// upper case and lower case.
func isRandomToken(word string) bool {
	const minLength, minChanges = 12, 5
	classify := func(r rune) [2]bool { return [2]bool{unicode.IsDigit(r), unicode.IsUpper(r)} }
	for run := range strings.FieldsFuncSeq(word, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		changes, runes := 0, []rune(run)
		for i := 1; i < len(runes); i++ {
			startsWord := unicode.IsUpper(runes[i-1]) && unicode.IsLower(runes[i])
			if classify(runes[i]) != classify(runes[i-1]) && !startsWord {
				changes++
			}
		}
		if len(runes) >= minLength && changes >= minChanges {
			return true
		}
	}
	return uuid().MatchString(word) || knownToken().MatchString(word)
}
