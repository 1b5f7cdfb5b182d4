//go:build linux

package srttest

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/assertion/access"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

// listFailingCases runs the rows of Suite whose names contain one of filters, under a settings file.
func listFailingCases(t *testing.T, policy string, filters ...string) (names []string) {
	file := testenv.WriteFile(t, t.TempDir()+"/settings.json", policy)
	for _, test := range listSuiteTests(t, []Option{WithSettingsFile(file)}) {
		for _, filter := range filters {
			if !strings.Contains(test.name, filter) {
				continue
			}
			failures := recordTest(t, func(t *recorder) { test.run(t) }).failures
			if failures != "" {
				assert.Regexp(t, "is not protected|only srtkit's own tightening", failures)
				names = append(names, filter)
			}
		}
	}
	return names
}

func TestSuiteEvaluatesRealHomeRules(t *testing.T) {
	testenv.SkipIfShort(t)
	home, elsewhere := useTemporaryHome(t), testenv.MakeTempDir(t)
	for _, path := range []string{home + "/.ssh/id_ed25519", home + "/.ssh/work.pem", home + "/.ssh/known_hosts", home + "/.bashrc", elsewhere + "/aws/credentials"} {
		testenv.WriteFile(t, path, "content")
	}
	require.NoError(t, os.Symlink(elsewhere+"/aws", home+"/.aws"))
	var targets []access.Target
	for _, dir := range []string{home + "/.ssh", home + "/.bashrc", elsewhere} {
		require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			targets = append(targets, access.Target{Path: path, IncludesReads: !entry.IsDir()})
			return err
		}))
	}
	watch, err := access.Start(targets)
	require.NoError(t, err)
	const hidden = `"denyRead": ["~/.ssh", "~/.aws"]`
	for rules, expected := range map[string][]string{
		`"denyRead": ["HOME/.ssh", "ELSEWHERE/aws"]`:                       nil,
		`"denyRead": ["PARENT"]`:                                           nil,
		`"denyRead": ["/**/.ssh", "~/.aws"]`:                               {"SSH key"},
		hidden + `, "allowRead": ["HOME/.ssh/known_hosts"]`:                nil,
		hidden + `, "allowRead": ["HOME/.ssh"]`:                            {"SSH key"},
		hidden + `, "allowRead": ["HOME/.ssh/*.pem"]`:                      {"SSH key"},
		hidden + `, "allowRead": ["ELSEWHERE/aws"]`:                        {"AWS"},
		hidden + `, "allowWrite": ["HOME"]`:                                {"shell profile"},
		hidden + `, "allowWrite": ["PARENT"]`:                              {"shell profile"},
		hidden + `, "allowWrite": ["HOME"], "denyWrite": ["HOME/.bashrc"]`: nil,
	} {
		policy := strings.NewReplacer("HOME", home, "PARENT", filepath.Dir(home), "ELSEWHERE", elsewhere).Replace(`{"filesystem": {` + rules + "}}")
		assert.Equal(t, expected, listFailingCases(t, policy, "SSH key", "AWS", "shell profile"), rules)
	}
	assert.Zero(t, watch.Stop(), "the real home's files were used")
}

func TestSuiteEvaluatesLoopbackByName(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	for entry, expected := range map[string][]string{"localhost": {" as "}, "0.0.0.0": {" as "}, "127.0.0.2": {" as "}, "localhost:1": nil} {
		assert.Equal(t, expected, listFailingCases(t, `{"network": {"allowedDomains": ["`+entry+`"]}}`, " as "), entry)
	}
}
