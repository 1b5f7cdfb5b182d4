package runconfig

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sampleEnv = `# a comment
export A=pa$SWORD#1
  B = two words # and a comment # more
C="line\none \"x\" C:\dir"
D='a\n
b' # it's a comment

E=
F= # nothing
G=a=b"c`

func TestParseEnv(t *testing.T) {
	expected := []string{"A=pa$SWORD#1", "B=two words", "C=line\none \"x\" C:\\dir", "D=a\\n\nb", "E=", "F=", `G=a=b"c`}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(sampleEnv, ""), "\x00") + "\x00"
	for _, text := range []string{sampleEnv, "\ufeff" + strings.ReplaceAll(sampleEnv, "\n", "\r\n") + "\r\n", utf16} {
		env, err := parseEnv("f", []byte(text))
		require.NoError(t, err)
		assert.Equal(t, expected, env)
	}
}

func TestEnvErrorsShowNoContent(t *testing.T) {
	for text, says := range map[string]string{
		"A='1\n2'\nhunter2": "f:3: expected NAME=value", "A=\"hunter2\nB=1": "f:1:", "A='hunter2' x": "f:1:", "A B=hunter2": "f:1:", "my-key=" + strings.Repeat("hunter2", 1<<15): "my-key is over the limit",
		"A=hunter2\xe9": "not UTF-8", strings.Repeat("A=hunter2\n", 1<<17): "1 MiB",
	} {
		_, err := parseEnv("f", []byte(text))
		require.ErrorContains(t, err, says)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzParseEnv(f *testing.F) {
	f.Add(sampleEnv)
	quoter := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", `\r`)
	f.Fuzz(func(t *testing.T, text string) {
		env, _ := parseEnv("f", []byte(text))
		for _, entry := range env {
			require.Regexp(t, `^[\w.]+=[^\x00]*$`, entry)
		}
		if utf8.ValidString(text) && !strings.ContainsRune(text, 0) {
			env, err := parseEnv("f", []byte(`A="`+quoter.Replace(text)+`"`))
			require.NoError(t, err)
			require.Equal(t, []string{"A=" + text}, env)
		}
	})
}
