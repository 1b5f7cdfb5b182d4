package runconfig

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// ReadEnvFile returns the NAME=value entries of a dotenv file. Its errors hold
// no part of the content.
func ReadEnvFile(path string) ([]string, error) {
	data, err := jsonfile.ReadBytes(path)
	if err != nil {
		return nil, err
	}
	return parseEnv(path, data)
}

// statementPattern matches a comment, a blank line, or one assignment, whose quoted
// value may take several lines.
var statementPattern = lazy.Regexp(`^[ \t]*(?:(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=` +
	`(?:[ \t]*("(?:[^"\\]|\\(?s:.))*"|'[^']*')[ \t]*(?:#.*)?|([ \t]*(?:[^"' \t\n].*)?))|#.*)?(?:\n|$)`)

// maxEntrySize is MAX_ARG_STRLEN, above which execve fails on Linux.
const maxEntrySize = 128 << 10

func parseEnv(path string, data []byte) (env []string, err error) {
	if len(data) > jsonfile.MaxSize {
		return nil, fmt.Errorf("%s is over the limit of 1 MiB", path)
	}
	data, err = jsonfile.Decode(data)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("%s: the text is not UTF-8; save the file as UTF-8", path)
	}
	rest := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	for line := 1; rest != ""; {
		m := statementPattern().FindStringSubmatch(rest)
		if m == nil {
			return nil, fmt.Errorf("%s:%d: expected NAME=value, with any quotes closed at the end of the value", path, line)
		}
		if m[1] != "" {
			entry := m[1] + "=" + decodeEnvValue(m[2], m[3])
			if len(entry) >= maxEntrySize {
				return nil, fmt.Errorf("%s:%d: %s is over the limit of 128 KiB for one variable; pass the value in a file", path, line, m[1])
			}
			env = append(env, entry)
		}
		rest, line = rest[len(m[0]):], line+strings.Count(m[0], "\n")
	}
	return env, nil
}

var (
	trailingComment = lazy.Regexp(`[ \t]#.*`)
	unescaper       = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\"`, `"`, `\\`, `\`, `\$`, `$`)
)

// decodeEnvValue expands no variables, which would silently cut a secret short at a $.
func decodeEnvValue(quoted, bare string) string {
	if quoted == "" {
		return strings.Trim(trailingComment().ReplaceAllString(bare, ""), " \t")
	}
	inner := quoted[1 : len(quoted)-1]
	if quoted[0] == '"' {
		return unescaper.Replace(inner)
	}
	return inner
}
