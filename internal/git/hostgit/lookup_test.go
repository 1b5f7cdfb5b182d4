//go:build unix

package hostgit

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/git"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestResolveAgreesWithGit(t *testing.T) {
	home := testenv.MakeTempDir(t)
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_GLOBAL", home+"/.gitconfig")
	repo := Repo{Top: home + "/Work/project", GitDir: home + "/Work/project/.git", Common: home + "/Work/project/.git"}
	require.NoError(t, os.MkdirAll(repo.Top, 0o755))
	for _, args := range [][]string{{"init", "-qb", "fix/a"}, {"remote", "add", "origin", "https://example.test/team/a.git"}} {
		_, err := repo.Run(t.Context(), args...)
		require.NoError(t, err)
	}
	testenv.WriteFile(t, home+"/work.inc", "[user]\nname = included\n")
	matchCount := 0
	for _, condition := range []string{
		"gitdir:~/Work/", "gitdir:~/work/", "gitdir/i:~/work/", "gitdir:./Work/*/.git", "gitdir:project/", "gitdir:~/Wo?k/[o-q]roject/", "gitdir:~/*/.git",
		"onbranch:fix/", "onbranch:fix", "hasconfig:remote.*.url:https://example.test/**", "hasconfig:remote.*.url:https://example.test/*", "future:a",
	} {
		testenv.WriteFile(t, home+"/.gitconfig", fmt.Sprintf("[user]\nname = plain\n[includeIf %q]\npath = work.inc\n", condition))
		expected, err := repo.Run(t.Context(), "config", "user.name")
		require.NoError(t, err)
		assert.Equal(t, expected, git.GetValue(ConfigReader{Home: home}.Resolve(repo), "user.name"), condition)
		if expected == "included" {
			matchCount++
		}
	}
	assert.Equal(t, 7, matchCount)
}
