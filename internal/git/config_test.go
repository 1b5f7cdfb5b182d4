package git

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parseSettings(text string) (settings []Setting) {
	for line := range strings.SplitSeq(text, "\n") {
		if key, value, isSetting := strings.Cut(line, " = "); isSetting {
			settings = append(settings, Setting{key, value})
		}
	}
	return settings
}

func validateChange(old, text string, isCreated bool) error {
	return ConfigChange{
		Old: parseSettings(old), New: parseSettings(text), Created: isCreated,
		IsSubmoduleURL: func(name, url string) bool { return name == "lib" && url == "https://example.test/lib" },
		IsWorkTree:     func(path string) bool { return path == "../../../lib" },
	}.Validate()
}

const userConfig = "core.pager = less\ninclude.path = more\nremote.origin.url = /upstream\nbranch.main.mergeoptions = --log\n"

func TestValidateAddedSetting(t *testing.T) {
	const anywhere, onlyIfCreated, nowhere = "anywhere", "only if created", "nowhere"
	for line, scope := range map[string]string{
		"user.name = A. B":                              anywhere,
		"branch.a/b.c.remote = origin":                  anywhere,
		"branch.topic.merge = refs/heads/topic":         anywhere,
		"branch.renamed.mergeoptions = --log":           anywhere,
		"remote.origin.promisor = true":                 anywhere,
		"submodule.lib.url = https://example.test/lib":  anywhere,
		"advice.detachedhead = false":                   anywhere,
		"submodule.lib.url = https://example.test/new":  onlyIfCreated,
		"remote.origin.url = ../other":                  onlyIfCreated,
		"remote.new.url = git@example.test:a/b.git":     onlyIfCreated,
		"remote.new.url = ssh://example.test/a":         onlyIfCreated,
		"remote.new.url = file:///a":                    onlyIfCreated,
		"remote.new.promisor = true":                    onlyIfCreated,
		"branch.main.remote = ../elsewhere":             onlyIfCreated,
		"extensions.partialclone = origin":              onlyIfCreated,
		"core.worktree = ../../../lib":                  onlyIfCreated,
		"core.worktree = /":                             nowhere,
		"core.pager = run":                              nowhere,
		"core.pager = less":                             nowhere,
		"core.fsmonitor = ./run":                        nowhere,
		"includeif.gitdir:/.path = more":                nowhere,
		"future.key = true":                             nowhere,
		"branch.main.mergeoptions = -s run":             nowhere,
		"branch.--upload-pack=run.merge = refs/heads/a": nowhere,
		"branch.main.merge = --upload-pack=run":         nowhere,
		"remote.--upload-pack=run.promisor = true":      nowhere,
		"remote.ext::run.promisor = true":               nowhere,
		"extensions.partialclone = --upload-pack=run":   nowhere,
		"extensions.refstorage = files:///elsewhere":    nowhere,
		"remote.new.url = ext::run":                     nowhere,
		"remote.new.url = helper://a":                   nowhere,
		"remote.new.url = ssh://-oProxyCommand=run/a":   nowhere,
		"remote.new.url = --upload-pack=run":            nowhere,
		"submodule.lib.update = !run":                   nowhere,
		"receive.denycurrentbranch = updateInstead":     nowhere,
	} {
		key, _, _ := strings.Cut(line, " = ")
		for _, isCreated := range []bool{false, true} {
			err := validateChange(userConfig, userConfig+line, isCreated)
			if scope == anywhere || scope == onlyIfCreated && isCreated {
				assert.NoError(t, err, line)
			} else {
				assert.ErrorContains(t, err, key, "%s, created: %v", line, isCreated)
			}
		}
	}
}

func TestTheUsersSettingsStay(t *testing.T) {
	assert.ErrorContains(t, validateChange(userConfig, strings.Replace(userConfig, "core.pager = less\n", "", 1), false), "core.pager")
	assert.ErrorContains(t, validateChange(userConfig, strings.Replace(userConfig, "remote.origin.url = /upstream\n", "", 1), false), "remote.origin.url")
	assert.Error(t, validateChange("core.pager = a\ninclude.path = b", "include.path = b\ncore.pager = a", false))
	assert.NoError(t, validateChange(userConfig, strings.Replace(userConfig, "branch.main.mergeoptions = --log\n", "", 1), false))
}

// git help --config lists the keys of git-config(1).
func TestKeysAgainstTheManual(t *testing.T) {
	cmd := exec.Command("git", "help", "--config")
	cmd.Dir = t.TempDir()
	out, err := cmd.Output()
	require.NoError(t, err)
	documented := strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(strings.ToLower(string(out)), "*"))
	require.Greater(t, len(documented), 500)

	allowed := ListConfigKeys()
	for _, pattern := range allowed {
		// The manual of git 2.39 lacks the extensions, and git-lfs has a manual of its own.
		if !strings.HasPrefix(pattern, "extensions.") && !strings.HasPrefix(pattern, "lfs.") {
			assert.True(t, slices.Contains(documented, pattern), pattern)
		}
	}
	namesProgram := regexp.MustCompile(`(cmd|command|program|editor|helper|\.pager|askpass|\.textconv|\.driver|objectshook|\.(upload|receive)pack)$`)
	for _, pattern := range documented {
		s := Setting{strings.ReplaceAll(pattern, "*", "origin"), "./run"}
		if namesProgram.MatchString(pattern) && !strings.HasPrefix(pattern, "color.") && !strings.HasPrefix(pattern, "advice.") {
			assert.NotEqual(t, NoReference, GetReference(s), pattern)
		}
		isText := regexp.MustCompile(`\.(name|email|description|merge|fetch|push|defaultbranch|branch|active|(push)?url|(push|default)?remote|pushdefault)$`).MatchString(pattern)
		if strings.Contains(pattern, ".") && (!isText || !slices.Contains(allowed, pattern)) {
			assert.Error(t, validateChange(userConfig, userConfig+s.Key+" = "+s.Value, true), pattern)
		}
	}
}

func TestResolveSubmoduleURL(t *testing.T) {
	assert.Equal(t, "https://example.test/team/lib.git", ResolveSubmoduleURL("https://example.test/team/app.git/", "../lib.git"))
	assert.Equal(t, "git@example.test:other/lib", ResolveSubmoduleURL("git@example.test:team/app", "../../other/lib"))
	assert.Equal(t, "/lib", ResolveSubmoduleURL("/project", "/lib"))
}
