//go:build linux

package protected

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestRunByGit(t *testing.T) {
	for config, expected := range map[string][]string{
		`[difftool "a"] cmd = tools/diff \"$LOCAL\" \"$REMOTE\"`:              {"tools/diff"},
		`[mergetool "a"] path = ./merge`:                                      {"merge"},
		`[trailer "a"] cmd = python3 -u sign.py`:                              {"sign.py"},
		`[init] templateDir = template`:                                       {"template"},
		`[alias] a = "!f() { A=1 ./first && sh second.sh | bin/third; }; f"`:  {"first", "second.sh", "bin/third"},
		`[alias] a = !$(git rev-parse --show-toplevel)/run`:                   {"run"},
		`[core] editor = sh -c './edit'`:                                      {"edit"},
		`[remote "a"] uploadpack = ./serve`:                                   {"serve"},
		`[interactive] diffFilter = ./highlight`:                              {"highlight"},
		`[alias] a = !git log origin/main -- src/main.go | sed s/a/b/ | head`: nil,
		`[alias] a = log ./file`:                                              nil,
	} {
		top, home := testenv.MakeTempDir(t), testenv.MakeTempDir(t)
		testenv.WriteFile(t, home+"/.gitconfig", config)
		var names []string
		for _, file := range (Project{Homes: []string{home}}).ListGitPrograms(top) {
			if name, _ := filepath.Rel(top, file); filepath.IsLocal(name) {
				names = append(names, name)
			}
		}
		assert.Equal(t, expected, names, config)
	}
}
