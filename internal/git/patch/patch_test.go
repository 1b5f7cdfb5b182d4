//go:build unix

package patch

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func writeVersion(t *testing.T, path string, v Version) {
	if v.Mode == SymlinkMode {
		require.NoError(t, os.Symlink(v.Content, path))
	} else if v.Mode != 0 {
		require.NoError(t, os.WriteFile(path, []byte(v.Content), fs.FileMode(v.Mode).Perm()))
	}
}

func readVersion(t *testing.T, path string) Version {
	if target, err := os.Readlink(path); err == nil {
		return Version{SymlinkMode, target}
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Version{}
	}
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	if info.Mode()&0o100 != 0 {
		return Version{ExecutableMode, string(content)}
	}
	return Version{RegularMode, string(content)}
}

func TestGitAppliesAndReversesPatch(t *testing.T) {
	text, binary := Version{RegularMode, "a\nb\n"}, Version{RegularMode, strings.Repeat("\x00\xffbinary", 50)}
	for _, c := range []struct {
		name          string
		before, after Version
	}{
		{"created", Version{}, text},
		{"removed", text, Version{}},
		{"empty", Version{}, Version{RegularMode, ""}},
		{"mode", text, Version{ExecutableMode, text.Content}},
		{"no final newline", text, Version{RegularMode, "a\nb"}},
		{"crlf", Version{RegularMode, "a\r\nb\r\n"}, Version{RegularMode, "a\r\nc\r\n"}},
		{"latin1", text, Version{RegularMode, "a\n\xe9\n"}},
		{"text to binary", text, binary},
		{"binary removed", binary, Version{}},
		{"link", Version{SymlinkMode, "a"}, Version{SymlinkMode, "b"}},
		{"quote\" tab\t newline\n é\\", text, Version{RegularMode, "c\n"}},
	} {
		for format, hashSize := range map[string]int{"sha1": sha1.Size, "sha256": sha256.Size} {
			t.Run(c.name+"/"+format, func(t *testing.T) {
				dir := t.TempDir()
				var patch bytes.Buffer
				runGit := func(args ...string) {
					git := exec.Command("git", args...)
					git.Dir, git.Env, git.Stdin = dir, []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + dir}, bytes.NewReader(patch.Bytes())
					output, err := git.CombinedOutput()
					require.NoError(t, err, "%s\n%s", output, &patch)
				}
				runGit("init", "--template=", "--object-format="+format)
				path := filepath.Join(dir, c.name)
				writeVersion(t, path, c.before)
				require.NoError(t, Write(&patch, c.name, c.before, c.after, hashSize))
				runGit("apply")
				assert.Equal(t, c.after, readVersion(t, path))
				runGit("apply", "--reverse")
				assert.Equal(t, c.before, readVersion(t, path))
			})
		}
	}
}
