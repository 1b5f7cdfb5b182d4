//go:build linux

package policy_test

import (
	"bytes"
	"encoding/gob"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/internal/policy/protected"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec/settings"
)

type testInput struct {
	policy.Config
	target policy.Target
}

// makeTestInput makes a home with a project in it. An entry "a>b" is a link from a to b.
func makeTestInput(t *testing.T, entries string) *testInput {
	home := testenv.MakeTempDir(t)
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	in := &testInput{target: policy.Target{HasGuard: true}}
	in.Dir = filepath.Dir(testenv.WriteFile(t, home+"/project/file", ""))
	in.target.Dir = in.Dir
	for entry := range strings.FieldsSeq(entries) {
		name, target, isLink := strings.Cut(entry, ">")
		path := testenv.WriteFile(t, filepath.Join(in.Dir, name), "")
		if isLink {
			require.NoError(t, os.Remove(path))
			require.NoError(t, os.Symlink(target, path))
		}
	}
	return in
}

func formatRelative(t *testing.T, in *testInput, paths []string) string {
	var names []string
	for _, path := range paths {
		name, err := filepath.Rel(in.Dir, path)
		require.NoError(t, err)
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

func TestCompileHidesDenyReadMatches(t *testing.T) {
	for _, c := range []struct{ name, tree, denyRead, hidden, missing string }{
		{"a glob's matches", "a/.env b/c/.env b/other", "**/.env", "a/.env b/c/.env", ""},
		{"only the outermost of them", "secrets/a/b", "**/secrets/**", "secrets", ""},
		{"what a link below a match leads to", "key secrets/link>../key", "**/secrets/**", "secrets/link secrets", ""},
		{"both readings of .. after a link", "a/b/x a/key key link>a/b", "link/../key", "key a/key", ""},
		{"a missing path is watched for", "", "later", "later", "later"},
	} {
		t.Run(c.name, func(t *testing.T) {
			in := makeTestInput(t, c.tree)
			in.Settings.Filesystem.DenyRead = []string{c.denyRead}
			spec, err := policy.Compile(in.Config, in.target)
			require.NoError(t, err)
			assert.Equal(t, c.hidden, formatRelative(t, in, spec.Filesystem.Literal.DenyRead))
			assert.Equal(t, c.missing, formatRelative(t, in, spec.MissingHidden))
		})
	}
}

func TestCompileGrantsAllowWrite(t *testing.T) {
	for _, c := range []struct {
		name, allowWrite, writable, refusal string
		guarded, made                       bool
	}{
		{"a missing directory is made", "out", "out", "", true, true},
		{"a missing file is left to the command", "a.lock", "a.lock", "", true, false},
		{"a mount cannot grant one", "a.lock", "", "create it first", false, false},
		{"a slash makes it a directory", "v1.2/", "v1.2", "", false, true},
		{"another system's directory is skipped", "~/Library/Caches", "", "", true, false},
		{"a link is refused", "link", "", "symbolic link", true, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			in := makeTestInput(t, "link>..")
			in.target.HasGuard, in.Settings.Filesystem.AllowWrite = c.guarded, []string{c.allowWrite}
			spec, err := policy.Compile(in.Config, in.target)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.writable, formatRelative(t, in, spec.Writable))
			assert.Equal(t, c.made, len(spec.MissingDirs) > 0)
			assert.NoDirExists(t, filepath.Join(in.Dir, c.allowWrite), "Compile creates nothing")
			assert.Equal(t, c.guarded, len(spec.Filesystem.Literal.AllowWrite) == 0, "under the guard, srt is to mount nothing writable")
		})
	}
}

func TestHomeMaskVisiblePaths(t *testing.T) {
	for _, c := range []struct{ name, allowRead, shown string }{
		{"by default", "", "../.gitconfig ../.nvm ../notes ."},
		{"with a part named", "~/.config/tool", "../.config/tool ../.gitconfig ../.nvm ../notes ."},
	} {
		t.Run(c.name, func(t *testing.T) {
			in := makeTestInput(t, "../notes ../.token ../.config/tool/a ../.config/other ../.nvm/a ../.gitconfig ../snap/a")
			in.Settings.Filesystem.AllowRead = strings.Fields(c.allowRead)
			spec, err := policy.Compile(in.Config, in.target)
			require.NoError(t, err)
			require.Len(t, spec.HomeMasks, 1)
			assert.Equal(t, c.shown, formatRelative(t, in, spec.HomeMasks[0].Visible))
		})
	}
}

func TestSampleSettingsCompileForEachOS(t *testing.T) {
	files, _ := filepath.Glob("../../testdata/settings/*.json")
	require.NotEmpty(t, files)
	for _, file := range files {
		for _, system := range []string{"linux", "darwin"} {
			in := makeTestInput(t, ".env")
			var err error
			in.target.OS, in.target.HasGuard = system, system == "linux"
			in.Settings, err = settingsfile.Read(file)
			require.NoError(t, err)
			spec, err := policy.Compile(in.Config, in.target)
			require.NoError(t, err, "%s on %s", file, system)
			assert.Equal(t, len(in.Settings.Filesystem.AllowWrite) > 0, len(spec.Writable) > 0, "%s on %s", file, system)
			var encoded bytes.Buffer
			decoded := new(policy.Spec)
			require.NoError(t, gob.NewEncoder(&encoded).Encode(spec))
			require.NoError(t, gob.NewDecoder(&encoded).Decode(decoded))
			assert.Empty(t, cmp.Diff(spec, decoded, cmpopts.EquateEmpty()), "a Spec is plain data")
		}
	}
}

func TestCompileProtectsNamesOfNewerSrt(t *testing.T) {
	in := makeTestInput(t, "")
	in.Settings = settings.Settings{Filesystem: settings.Filesystem{AllowWrite: []string{"."}}}
	in.target.SrtProtects = []string{".bashrc", ".new-rc"}
	spec, err := policy.Compile(in.Config, in.target)
	require.NoError(t, err)
	assert.NotEmpty(t, protected.New(spec.Protected.Project, spec.Protected.Denials).CheckWrite(in.Dir+"/a/.new-rc", protected.Write))
	assert.Empty(t, protected.New(spec.Protected.Project, spec.Protected.Denials).CheckWrite(in.Dir+"/a/.other-rc", protected.Write))
}
