// Package environ works with lists of NAME=value.
package environ

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// baseVariables names the variables that every command gets.
var baseVariables = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LC_*", "XDG_CONFIG_HOME",
	"CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", // paths that Claude Code gives an MCP server
}

// CAVariables names the variables that point programs at a file or directory of CA certificates. Every command gets them.
var CAVariables = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
	"PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT", "NIX_SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "HTTPLIB2_CA_CERTS",
}

// IsForwarded reports whether commands get the caller's variable, given the patterns in allowEnv.
func IsForwarded(allowEnv []string, name string) bool {
	return slices.Contains(CAVariables, name) || Matches(baseVariables, name) || Matches(allowEnv, name)
}

// Matches reports whether name matches one of patterns, which have the syntax of path.Match.
func Matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a bad pattern matches nothing
		return matched || pattern == "*"
	})
}

// Lookup returns the last value of a variable.
func Lookup(env []string, name string) (value string, found bool) {
	for _, entry := range slices.Backward(env) {
		if rest, ok := strings.CutPrefix(entry, name); ok && strings.HasPrefix(rest, "=") {
			return rest[1:], true
		}
	}
	return "", false
}

// Get is Lookup, with "" for a variable that is missing.
func Get(env []string, name string) string {
	value, _ := Lookup(env, name)
	return value
}

// ListNames returns the names in env, sorted.
func ListNames(env []string) (names []string) {
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Merge returns env with the variables of over, which win. The few that hold
// lists of options are joined instead, those of over coming last.
func Merge(env, over []string) []string {
	// git numbers its settings from 0.
	have, _ := strconv.Atoi(Get(env, "GIT_CONFIG_COUNT"))
	merged := slices.Clone(env)
	for _, entry := range over {
		name, value, _ := strings.Cut(entry, "=")
		switch stem := strings.TrimRight(name, "0123456789"); stem {
		case "GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_":
			entry = stem + addToNumber(name[len(stem):], have) + "=" + value
		case "GIT_CONFIG_COUNT":
			entry = name + "=" + addToNumber(value, have)
		case "JAVA_TOOL_OPTIONS", "NODE_OPTIONS", "GIT_CONFIG_PARAMETERS":
			entry = name + "=" + strings.TrimSpace(Get(env, name)+" "+value)
		}
		merged = append(merged, entry)
	}
	return removeDuplicates(merged)
}

// IsJoined reports whether Merge keeps both values of a variable.
func IsJoined(name string) bool {
	return name == "JAVA_TOOL_OPTIONS" || name == "NODE_OPTIONS" || strings.HasPrefix(name, "GIT_CONFIG_")
}

// FormatJavaProperty returns the word of JAVA_TOOL_OPTIONS that sets a property. That
// variable has quotes, but no escapes.
func FormatJavaProperty(name, value string) string {
	return `"-D` + name + "=" + strings.ReplaceAll(value, `"`, `"'"'"`) + `"`
}

// addToNumber adds more to the decimal number. It returns other text unchanged, for git to reject.
func addToNumber(number string, more int) string {
	n, err := strconv.Atoi(number)
	if err != nil {
		return number
	}
	return strconv.Itoa(n + max(0, more))
}

func removeDuplicates(env []string) []string {
	seen := make(map[string]bool, len(env))
	kept := make([]string, 0, len(env))
	for _, entry := range slices.Backward(env) {
		name, _, hasValue := strings.Cut(entry, "=")
		if !seen[name] || !hasValue || name == "" {
			kept = append(kept, entry)
		}
		seen[name] = seen[name] || hasValue
	}
	slices.Reverse(kept)
	return kept
}
