//go:build linux

package protected

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/violation"
)

func TestListMatchesSrt(t *testing.T) {
	testenv.SkipIfShort(t)
	cli, err := filepath.EvalSymlinks(testenv.GetCLIPath(t))
	require.NoError(t, err)
	out, err := exec.Command("node", "--input-type=module", "-e", `const srt = await import(process.argv[1])
		console.log(JSON.stringify([...srt.DANGEROUS_FILES, ...srt.getDangerousDirectories()]))`, filepath.Dir(cli)+"/sandbox/sandbox-utils.js").Output()
	require.NoError(t, err)
	var srts []string
	require.NoError(t, json.Unmarshal(out, &srts))
	assert.ElementsMatch(t, srts, BySrt)
}

func TestRefuses(t *testing.T) {
	dir := testenv.MakeTempDir(t)
	for _, name := range []string{".git/HEAD", ".git/objects/a", "bare/HEAD", "bare/objects/a", "bare/refs/a"} {
		testenv.WriteFile(t, dir+"/"+name, "")
	}
	names := New(
		Project{Dir: dir, Homes: []string{testenv.MakeTempDir(t)}, Grants: []string{dir, dir + "/opencode.json"}, Depth: 3},
		Denials{Paths: []string{dir + "/conf/prod"}, Globs: []Glob{{dir, "**/*.pem"}}},
	)
	for _, c := range []struct {
		path     string
		op       Op
		expected violation.Reason
	}{
		{"main.go", Write, ""},
		{".mcp.json", Write, violation.ProtectedName},
		{"a/b/.MCP.json", Remove, violation.ProtectedName},
		{"a/b/c/d/e/.mcp.json", Write, violation.ProtectedName},
		{"a/team.code-workspace", Write, violation.ProtectedName},
		{".env\u200drc", Write, violation.ProtectedName},
		{".venv/lib/site-packages/a/.vscode", MakeDir, ""},
		{strings.Repeat("d/", 2000) + "HEAD", Write, violation.GitPathTooLong},
		{strings.Repeat("d/", 2000) + "file", Write, ""},
		{"node_modules/a/.vscode", MakeDir, ""},
		{"opencode.json", Write, ""},
		{".claude", MakeDir, ""},
		{".claude", MakeLink, violation.ProtectedName},
		{".claude/agents/a/b", Write, violation.ProtectedName},
		{"conf", MakeDir, ""},
		{"conf/prod/a", ChangeMetadata, violation.DenyWrite},
		{"a/b/c/d/key.pem", Write, violation.DenyWrite},
		{".git/index", Write, violation.ProtectedName},
		{".git/index", StoreValidated, ""},
		{".git/index.lock", Write, ""},
		{".git/future", Write, violation.GitUnknownName},
		{".git/logs/HEAD", MakeLink, violation.ProtectedName},
		{".git/worktrees/a/objects", MakeDir, violation.ProtectedName},
		{".git/modules/a/b/hooks/update", Write, violation.ProtectedName},
		{".git/modules/a/config", MakeDir, ""},
		{".git/refs/heads/config", Write, ""},
		{".git/config", Write, violation.ProtectedName},
		{".git/hooks/.git", MakeDir, violation.ProtectedName},
		{".git/modules/later/config", Write, violation.ProtectedName},
		{".git", Remove, violation.ProtectedName},
		{"a/b/c/d/.git", Write, violation.ProtectedName},
		{"a/b/c/d/.git", MakeDir, ""},
		{"bare/hooks/update", Write, violation.ProtectedName},
		{"src/hooks/useState.js", Write, ""},
	} {
		assert.Equal(t, c.expected, names.CheckWrite(dir+"/"+c.path, c.op), "%s, op %d", c.path, c.op)
	}
}
