package git

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConfineTodo(t *testing.T) {
	const old = "pick 1 a\nexec make check\n"
	for text, expected := range map[string]string{
		"break\n" + old:                  "break\n" + old,
		"x  make check\n# exec note\n":   "x  make check\n# exec note\n",
		old + "exec make check\n":        old + "exec " + SandboxOnly + "make check\n",
		" \tx\trun":                      "x " + SandboxOnly + "run\n",
		"exec " + SandboxOnly + "run\n":  "exec " + SandboxOnly + "run\n",
		"exec make check; run\r\nnoop\n": "exec " + SandboxOnly + "make check; run\nnoop\n",
	} {
		result, err := ConfineTodo(old, text)
		require.NoError(t, err, text)
		assert.Equal(t, expected, result)
	}
	for _, text := range []string{"future run\n", "pick 1\x00\nexec run\n"} {
		_, err := ConfineTodo(old, text)
		assert.Error(t, err, text)
	}
}

func TestSandboxOnlyStopsTheShell(t *testing.T) {
	for _, command := range []string{"echo ran", "true || true; echo ran", "true & echo ran"} {
		for _, env := range []string{"SANDBOX_RUNTIME=1", "SANDBOX_RUNTIME=", "OTHER=1"} {
			cmd := exec.Command("sh", "-c", SandboxOnly+command)
			cmd.Env = []string{env}
			out, err := cmd.Output()
			assert.Equal(t, env == "SANDBOX_RUNTIME=1", string(out) == "ran\n", command)
			assert.Equal(t, env == "SANDBOX_RUNTIME=1", err == nil, command)
		}
	}
}

func TestValidateState(t *testing.T) {
	validateOptions := func(text string) error { return ValidateSequencerOptions(parseSettings(text)) }
	validatePointer := func(text string) error { _, err := ResolvePointer(text, "/a"); return err }
	for _, c := range []struct {
		validate       func(string) error
		valid, invalid []string
	}{
		{ValidateSequencerTodo, []string{"pick 1 a\nrevert 2 b\n"}, []string{"exec run\n"}},
		{ValidateStrategy, []string{"ort\n", ""}, []string{"../run\n", "custom", "ort\nrun"}},
		{validateOptions, []string{"options.strategy = ours\noptions.signoff = true"}, []string{"options.strategy = a/b", "include.path = a"}},
		{
			ValidateApplyOptions, []string{"\n", ` '--whitespace=fix' '-p2' '--directory=a/b/' '--exclude=it'\''s'` + "\n"},
			[]string{" '--build-fake-ancestor=/a'", " '--unsafe-paths'", " '--directory=../a'", " '--directory=.git'", "--reject", "'--exclude=a' '/a'"},
		},
		{ValidateRererePaths, []string{"0a\tsrc/a\x000b.1\tb\x00"}, []string{"0a\t../a\x00", "0a\t/a\x00", "0a\t.git/config"}},
		{ValidateReftableList, []string{"0x01-0x02-ab.ref\n"}, []string{"../../a.ref\n"}},
		{validatePointer, []string{"../b\n", "/b c\n"}, []string{"", "b/../c", "b\nc\n", "b \n", "\"b\"", "b\r\n"}},
	} {
		for _, text := range c.valid {
			assert.NoError(t, c.validate(text), text)
		}
		for _, text := range c.invalid {
			assert.Error(t, c.validate(text), text)
		}
	}
}

func FuzzConfineTodo(f *testing.F) {
	f.Add("pick 1 a\n \tx\trun\r\nexec b")
	f.Fuzz(func(t *testing.T, text string) {
		result, err := ConfineTodo("", text)
		if err != nil {
			return
		}
		for line := range strings.Lines(result) {
			words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n", r) })
			if len(words) > 1 && (words[0] == "x" || words[0] == "exec") {
				require.True(t, strings.HasPrefix(strings.Join(words[1:], " ")+" ", SandboxOnly), "%q", line)
			}
		}
		again, err := ConfineTodo("", result)
		require.NoError(t, err)
		require.Equal(t, result, again)
	})
}
