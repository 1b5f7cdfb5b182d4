package settingsfile_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func parseSettings(text string) (settings.Settings, error) {
	doc, err := settingsfile.Parse("s.json", []byte(text))
	if err != nil {
		return settings.Settings{}, err
	}
	return doc.Settings, doc.Err()
}

func roundTrip(t *testing.T, text string) string {
	t.Helper()
	s, err := parseSettings(text)
	require.NoError(t, err)
	data, err := json.Marshal(s)
	require.NoError(t, err)
	return string(data)
}

const clean = `{
  "network": {"allowedDomains": [], "deniedDomains": []},
  "filesystem": {"denyRead": ["~/clé"], "allowRead": [], "allowWrite": ["."], "denyWrite": []}
}`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          utf16,
		"comments":        "/* [[[ */" + strings.ReplaceAll(clean, "[]}", "[],}") + ` // "the end`,
		"lists left out":  `{"filesystem": {"denyRead": ["~/clé"], "allowWrite": ["."]}}`,
		"null lists":      `{"network": null, "filesystem": {"denyRead": ["~/clé"], "allowWrite": ["."], "denyWrite": null}}`,
		"notes and hints": `{"$schema": "x", "//": 1, "//": 2, "filesystem": {"_why": [], "denyRead": ["~/clé"], "allowWrite": ["."]}}`,
	} {
		t.Run(name, func(t *testing.T) { assert.JSONEq(t, clean, roundTrip(t, text)) })
	}
}

func TestRefusals(t *testing.T) {
	for text, expected := range map[string]string{
		"{\"filesystem\": {\n  \"denyReads\": []}}":          `s.json:2:3: unknown key "denyReads", which srt would ignore; write "denyRead"`,
		`{"network": {"allowed_domains": []}}`:               `write "allowedDomains"`,
		`{"FileSystem": {}}`:                                 `write "filesystem"`,
		`{"denyRead": []}`:                                   "it belongs at filesystem.denyRead",
		`{"filesystem.denyWrite": []}`:                       "it belongs at filesystem.denyWrite",
		"{\"allowPty\": true,\n \"allowPty\": false}":        `s.json:2:2: key "allowPty" is also at 1:2`,
		`{"network": {"allowUnixSockets": true}}`:            "s.json:1:34: network.allowUnixSockets takes a list of strings, not true",
		`{"filesystem": {"denyRead": "~/.ssh"}}`:             "takes a list of strings, not a string",
		`{"filesystem": {"denyRead": [null]}}`:               "filesystem.denyRead.0 takes a path",
		`{"filesystem": {"denyRead": [{"path": "a"}]}}`:      `"literal": true`,
		`{"network": {"deniedDomains": [null]}}`:             "takes a string, not null",
		`{"mandatoryDenySearchDepth": 0}`:                    "a whole number above 0, not 0",
		`{"filesystem": {"denyRead": ["a", "$HOME/.ssh"]}}`:  `s.json:1:35: filesystem.denyRead: "$HOME/.ssh" holds a variable`,
		`{"filesystem": {"denyWrite": ["/run/${UID}/x"]}}`:   "holds a variable",
		`{"filesystem": {"denyRead": ["~root/.ssh"]}}`:       "~user",
		`{"filesystem": {"denyRead": ["~/.ssh "]}}`:          "space around it",
		`{"credentials": {"files": [{"path": "$HOME/.x"}]}}`: `write "~/.x"`,
		`{"filesystem": {"denyRead": ["cl` + "\xe9" + `"]}}`: "s.json:1:33: the text is not UTF-8",
		`{"\u001b[2J": 1, "\u001b[2J": 2}`:                   `\x1b[2J`,
		`{"a": }`:                                            "s.json:1:7: not valid JSON",
		`{"a": token}`:                                       "invalid value;",
		`{"a": [`:                                            "s.json:1:8: not valid JSON",
		" \n":                                                "the file is empty",
		"[]":                                                 "a settings file takes an object, not a list",
		"null":                                               "takes an object, not null",
		strings.Repeat("[", 1<<20):                           "s.json:1:65: values are nested more than 64 deep",
		`{"_": "` + strings.Repeat("x", 1<<20) + `"}`:        "over the limit of 1 MiB",
	} {
		_, err := parseSettings(text)
		assert.ErrorContains(t, err, expected, "%.60s", text)
	}
}

const rich = `{
  "network": {
    "allowedDomains": ["localhost"], "deniedDomains": [], "tlsTerminate": {}, "futureKey": {"a": [1]},
    "denyWrite": ["localhost/a", {"path": ["localhost/b"], "unless": ["localhost/b/c"], "when": "x"}]
  },
  "filesystem": {"denyRead": ["a", {"path": "$b[1]", "literal": true}], "allowRead": [], "allowWrite": [], "denyWrite": []},
  "credentials": {"envVars": [{"name": "A", "mode": "mask", "injectHosts": [], "futureKey": 1}]},
  "ignoreViolations": {"*": ["/a"]}
}`

func TestNothingIsLostOnTheWayThrough(t *testing.T) { assert.JSONEq(t, rich, roundTrip(t, rich)) }

func TestAnExplicitDisabledFalseStillHolds(t *testing.T) {
	assert.Contains(t, roundTrip(t, `{"filesystem": {"default": "allow", "disabled": false}}`), `"default":"deny"`)
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{clean, rich, "\ufeff{/**/}//", `{"a":{"":[null]},"a":1}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseSettings(text)
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "s.json"), "%v", err)
			return
		}
		once, err := json.Marshal(s)
		require.NoError(t, err)
		require.Equal(t, string(once), roundTrip(t, string(once)))
	})
}
