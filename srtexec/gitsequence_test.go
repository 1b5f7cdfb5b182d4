//go:build linux

package srtexec_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/srtexec"
)

// gitSteps are single commands. BRANCH, FILE and TEXT stand for random values.
var gitSteps = strings.Split(`echo TEXT >>FILE
echo TEXT >>FILE
echo TEXT >>FILE
git add -A
git add FILE
git commit -qam TEXT
git commit -qam TEXT
git commit -q --amend -m TEXT
git switch -q BRANCH
git switch -q BRANCH
git switch -qc new-TEXT BRANCH
git switch -q topic
git checkout -qf BRANCH
git checkout -q BRANCH -- .
git restore .
git reset -q --hard BRANCH
git reset -q BRANCH
git merge -q BRANCH
git merge --abort
git cherry-pick main..BRANCH
git cherry-pick --abort
git revert --no-edit HEAD
git rebase -q BRANCH
git rebase -q --apply BRANCH
git rebase -q --autostash -x 'test -d .git' BRANCH
git rebase --skip
git rebase --abort
git stash -q
git stash -qu
git stash pop -q
git clean -qfd
git rm -qrf FILE
git mv src moved-TEXT
git branch -M BRANCH renamed
git branch -D renamed
git push -qfu origin HEAD
git pull -q --no-rebase origin main
git tag -f tag BRANCH
git gc -q
git sparse-checkout set src
git sparse-checkout disable
git update-index --split-index
git update-index --index-version 4`, "\n")

// gitHistory makes branches that differ in ordinary files, and in one each of $SPECIAL.
const gitHistory = `commit src/b 1; commit docs/c 1; for file in $SPECIAL; do commit $file 1; done
	git switch -qc one; commit src/b 2; commit src/new/d 1
	git switch -qc two main; commit a 2; commit docs/c 2; commit ${SPECIAL%% *} 2; commit src/e 1
	git switch -qc three main; commit src/b 3; git rm -qr docs ${SPECIAL##* }; ln -s src docs; git add docs; git commit -qm remove
	git switch -q main; commit f 1; git push -q origin main`

func pickGitStep(random *rand.Rand) string {
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	return strings.NewReplacer(
		"BRANCH", pick("main", "one", "two", "three"), "FILE", pick("a", "f", "src/b", "untracked"), "TEXT", fmt.Sprint(random.IntN(1000)),
	).Replace(pick(gitSteps...))
}

func TestGitSequencesMatchNativeOrChangeNothing(t *testing.T) {
	const stepCount = 30
	forEachGit(t, func(t *testing.T, prelude string) {
		for name, c := range map[string]struct {
			files string
			rules srtexec.Filesystem
		}{
			"plain":     {files: "g h/i"},
			"protected": {".envrc .vscode/settings.json frozen/a", srtexec.Filesystem{DenyWrite: []string{"frozen"}}},
			"hidden":    {"secrets/key secrets/other", srtexec.Filesystem{DenyRead: []string{"secrets"}}},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				matchCount, failureCount := 0, 0
				for seed := range uint64(getTestSize(t, "SRTKIT_GIT_SEEDS", 1)) {
					setUp := "SPECIAL='" + c.files + "'\n" + gitHistory
					native, sandboxed := newGitFixture(t, prelude, setUp), newGitFixture(t, prelude, setUp).withRules(c.rules)
					random, state := rand.New(rand.NewPCG(seed, uint64(len(name)))), native.describeState()
					var history string
					for range stepCount {
						step := pickGitStep(random)
						cmd := sandboxed.newCommand(step)
						out, err := cmd.CombinedOutput()
						require.NoError(t, srtexec.Inspect(cmd).Err)
						history += step + "\n"
						context := fmt.Sprintf("seed %d:\n%s%s%v", seed, history, out, listDeniedWrites(cmd))
						before := state
						state = sandboxed.describeState()
						isExcused := len(listDeniedWrites(cmd)) > 0 || c.rules.DenyRead != nil // git takes a hidden file for a removed one
						if name != "plain" && isExcused && err != nil && state == before {
							failureCount++
							continue
						}
						nativeErr := native.runHostScript(native.prelude + step).Run()
						require.Equal(t, native.describeState(), state, context)
						require.Equal(t, nativeErr == nil, err == nil, context)
						matchCount++
					}
					require.NoError(t, sandboxed.Close())
				}
				t.Logf("%d steps matched, and %d failed and changed nothing", matchCount, failureCount)
				require.Positive(t, matchCount)
				require.Equal(t, name != "plain", failureCount > 0)
			})
		}
	})
}
