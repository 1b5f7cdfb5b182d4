package address

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for text, expected := range map[string]HostPort{
		"A.test":       {"a.test", 0},
		"a.test:443":   {"a.test", 443},
		"*.a.test:1":   {"*.a.test", 1},
		"[::1]:65535":  {"::1", 65535},
		"[::1]":        {"::1", 0},
		"::1":          {"::1", 0},
		"a.test:0":     {"a.test:0", 0},
		"a.test:65536": {"a.test:65536", 0},
		"a.test:+1":    {"a.test:+1", 0},
		"":             {},
	} {
		assert.Equal(t, expected, Parse(text), text)
	}
}

func TestMatching(t *testing.T) {
	for _, c := range []struct {
		pattern, target  string
		covers, overlaps bool
	}{
		{"a.test", "a.test:80", true, true},
		{"a.test:80", "a.test", false, true},
		{"a.test:80", "a.test:81", false, false},
		{"*.a.test", "x.y.a.test:80", true, true},
		{"*.a.test", "a.test", false, false},
		{"*.a.test", "xa.test", false, false},
		{"*.0.1", "127.0.0.1", false, false},
		{"*:22", "[::1]:22", true, true},
		{"[0:0::1]", "[::1]:80", true, true},
		{"[::ffff:127.0.0.1]", "127.0.0.1", true, true},
		{"localhost", "127.0.0.1", false, false},
	} {
		pattern, target := Parse(c.pattern), Parse(c.target)
		assert.Equal(t, c.covers, pattern.Covers(target), "%+v", c)
		assert.Equal(t, c.overlaps, List{pattern}.Overlaps(target), "%+v", c)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a.test:80", "[::1]:80", "[::1]", "*:0", "a:b:c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed := Parse(text)
		require.True(t, parsed.Covers(parsed))
		if !strings.ContainsAny(parsed.Host, "[]") && (parsed.Port != 0 || parsed.IP().IsValid()) {
			require.Equal(t, parsed, Parse(parsed.String()))
		}
	})
}
