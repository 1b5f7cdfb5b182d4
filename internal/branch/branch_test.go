//go:build linux || darwin

package branch

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestMigrateFormat1(t *testing.T) {
	const project, name = "/src/project", "feature/a"
	for _, row := range []struct{ head, alternates, expectedName, expectedProject string }{
		{"ref: refs/heads/feature/a\n", project + "/.git/objects\n", name, project},
		{"ref: refs/heads/other\n", project + "/.git/objects\n", "", project},
		{"0123abcd\n", "/src/other/.git/objects\n", "", ""},
	} {
		t.Setenv("XDG_STATE_HOME", testenv.MakeTempDir(t))
		slot := filepath.Join(getStoreDir(""), paths.MakeKey(project), paths.MakeKey(name))
		root := filepath.Join(slot, checkoutDir)
		testenv.WriteFile(t, root+"/.git/HEAD", row.head)
		testenv.WriteFile(t, root+"/.git/objects/info/alternates", row.alternates)
		expected := []Kept{{row.expectedProject, row.expectedName, root}}
		assert.Equal(t, expected, List())
		assert.NoFileExists(t, filepath.Join(slot, recordFile), "an incomplete slot is not migrated")

		testenv.WriteFile(t, filepath.Join(slot, startFile), "0123abcd\n")
		assert.Equal(t, expected, List())
		require.NoError(t, os.RemoveAll(root+"/.git"))
		assert.Equal(t, expected, List(), "the second call reads the stored record")

		c := &Checkout{Plan: &Plan{Name: name, Root: root, slot: slot, repo: hostgit.Repo{Top: project}}}
		require.NoError(t, c.loadState())
		assert.True(t, c.Resumed)
		assert.Equal(t, record{Project: project, Name: name, Ref: name}, c.record)
	}
}

func TestMapToCheckout(t *testing.T) {
	p := &Plan{Root: "/state/checkout", repo: hostgit.Repo{Top: "/src/project"}}
	for _, row := range []struct {
		path     string
		isDenial bool
		expected []string
	}{
		{"/src/project/secrets", true, []string{"/state/checkout/secrets"}},
		{"/**/.env", true, []string{"/state/checkout/**/.env"}},
		{"/**/.env", false, nil},
		{"/src/project", true, nil},
		{"/src/project/.git/config", true, nil},
		{"/src/project2/file", true, nil},
	} {
		assert.Equal(t, row.expected, p.mapToCheckout(row.path, row.isDenial), row.path)
	}
}

func TestProtectedMatchesFile(t *testing.T) {
	var p protected
	p.add("/src/project/conf/prod", false)
	p.add("/src/project/**/*.pem", true)
	for file, expected := range map[string]bool{
		"main.go": false, "conf/dev": false, "conf/prod/a": true, "CONF/Prod": true, "conf": true, "a/b/key.pem": true, "a/.mcp.json": true,
	} {
		assert.Equal(t, expected, p.matchesFile("/src/project", file), file)
	}
}
