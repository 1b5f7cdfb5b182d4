package git

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// buildIndex runs script in a repository of 200 files, and returns its git directory and what git lists.
func buildIndex(t testing.TB, format, script string) (gitDir string, paths []string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", `git init -q --object-format=`+format+`; mkdir a b .giX
		for i in $(seq 99); do : >a/$i; : >b/$i; done; : >.giX/config; : >top
		git add .; git -c user.name=a -c user.email=a@localhost commit -qm first
		`+script+"\ngit ls-files --sparse")
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	require.NoError(t, err)
	return cmd.Dir + "/.git/", strings.Fields(string(out))
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

const withOffsetTable = "git -c index.threads=3 update-index --force-write-index"

func TestParseIndexAgreesWithGit(t *testing.T) {
	for format, hashSize := range map[string]int{"sha1": SHA1Size, "sha256": SHA256Size} {
		for _, script := range []string{
			"", ": >new; git add -N new", "git update-index --index-version 4", withOffsetTable, "git update-index --index-version 4; " + withOffsetTable,
			"git sparse-checkout set --sparse-index a", "git update-index --untracked-cache; git status >/dev/null",
			"git config splitIndex.maxPercentChange 100; git update-index --split-index; git rm -qr a b/7; echo x >top; : >new; git add .",
		} {
			gitDir, expected := buildIndex(t, format, script)
			index, err := ParseIndex(readFile(t, gitDir+"index"), hashSize)
			require.NoError(t, err, script)
			require.NoError(t, index.ValidatePaths(nil), script)
			entries := index.Entries
			require.Equal(t, strings.Contains(script, "split"), index.Shared != "")
			if index.Shared != "" {
				shared, err := ParseIndex(readFile(t, gitDir+index.Shared), hashSize)
				require.NoError(t, err)
				entries = index.MergeShared(shared.Entries)
			}
			var paths []string
			for _, entry := range entries {
				paths = append(paths, entry.Path)
			}
			assert.ElementsMatch(t, expected, paths, script)
		}
	}
}

func TestIndexWithInvalidPath(t *testing.T) {
	gitDir, _ := buildIndex(t, "sha1", "")
	for _, path := range []string{".git/", ".GIT/", "../a/", "/abs/", "a//b/", `.git\`, ".git:", "a/.//"} {
		index, err := ParseIndex(bytes.Replace(readFile(t, gitDir+"index"), []byte(".giX/"), []byte(path), 1), SHA1Size)
		require.NoError(t, err)
		assert.ErrorContains(t, index.ValidatePaths(nil), "invalid path", path)
		assert.NoError(t, index.ValidatePaths(index.Entries), "the user had it")
	}
	assert.False(t, isValidPath(".g\u200cit/a", false))
	assert.False(t, isValidPath("a/GIT~1/b", false))
	assert.False(t, isValidPath(".gitmodules", true))
	assert.True(t, isValidPath(".gitmodules", false))
}

func TestIndexHidesNoEntry(t *testing.T) {
	gitDir, _ := buildIndex(t, "sha1", withOffsetTable)
	valid := readFile(t, gitDir+"index")
	for marker, distance := range map[string]int{"IEOT": 15, "EOIE": 11, "TREE": 0, ".giX/": -1} {
		data := slices.Clone(valid)
		data[bytes.Index(data, []byte(marker))+distance]++
		_, err := ParseIndex(data, SHA1Size)
		assert.Error(t, err, marker)
	}
}

func TestListDropped(t *testing.T) {
	before := []IndexEntry{{Path: "a/b/c"}, {Path: "d/"}, {Path: "e"}, {Path: "f"}}
	assert.Equal(t, []string{"e"}, ListDropped(before, []IndexEntry{{Path: "a/"}, {Path: "d/a"}, {Path: "f"}}))
}

func FuzzParseIndex(f *testing.F) {
	for _, script := range []string{withOffsetTable, "git update-index --index-version 4", "git update-index --split-index; git rm -q top"} {
		gitDir, _ := buildIndex(f, "sha1", "git rm -qr a b; "+script)
		f.Add(readFile(f, gitDir+"index"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		index, err := ParseIndex(data, SHA1Size)
		if err != nil || index.ValidatePaths(nil) != nil {
			return
		}
		for _, entry := range index.MergeShared(slices.Repeat([]IndexEntry{{Path: "shared"}}, 100)) {
			require.NotRegexp(t, `(?i)^/|(^|/)(\.\.|\.git)(/|$)|\x00`, entry.Path)
		}
	})
}
