package hostgit

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git"
)

// Resolve returns the settings that git would use in repo, in order, with the
// includes whose conditions hold. It runs no git there, since a command may have written it.
func (r ConfigReader) Resolve(repo Repo) []git.Setting {
	files := slices.Concat(r.listActiveFiles(), []string{filepath.Join(repo.Common, "config")})
	expansion := includeExpansion{ConfigReader: r, repo: repo}
	settings := expansion.expandIncludes(files, 0)
	if git.GetValue(settings, "extensions.worktreeconfig") == "true" {
		files = append(files, filepath.Join(repo.GitDir, "config.worktree"))
	}
	for _, s := range settings {
		if pattern, _ := s.SplitKey(); pattern == "remote.*.url" {
			expansion.urls = append(expansion.urls, s.Value)
		}
	}
	return append(expansion.expandIncludes(files, 0), listEnvironmentSettings()...)
}

// listActiveFiles returns the system's and the user's files, in the order in which git reads them.
func (r ConfigReader) listActiveFiles() (files []string) {
	if os.Getenv("GIT_CONFIG_NOSYSTEM") == "" {
		files = append(files, cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	}
	if global, isSet := os.LookupEnv("GIT_CONFIG_GLOBAL"); isSet {
		return append(files, global)
	}
	return append(files, filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), r.Home+"/.config"), "git/config"), filepath.Join(r.Home, ".gitconfig"))
}

func listEnvironmentSettings() (settings []git.Setting) {
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for i := range min(count, len(os.Environ())) {
		suffix := strconv.Itoa(i)
		settings = append(settings, git.Setting{Key: strings.ToLower(os.Getenv("GIT_CONFIG_KEY_" + suffix)), Value: os.Getenv("GIT_CONFIG_VALUE_" + suffix)})
	}
	return settings
}

// An includeExpansion evaluates the conditions of git-config(1) for one repository.
type includeExpansion struct {
	ConfigReader
	repo      Repo
	urls      []string // of its remotes
	fileCount int
}

func (e *includeExpansion) expandIncludes(files []string, depth int) (all []git.Setting) {
	const maxDepth, maxFiles = 10, 200 // includes can form a circle
	for _, file := range files {
		e.fileCount++
		if depth > maxDepth || e.fileCount > maxFiles {
			break
		}
		settings, _ := e.ReadFile(file) // git itself reports a file that it cannot parse
		for _, s := range settings {
			all = append(all, s)
			if pattern, condition := s.SplitKey(); pattern == "include.path" || pattern == "includeif.*.path" && e.evaluateCondition(condition, file) {
				all = append(all, e.expandIncludes([]string{paths.ExpandUncleaned(s.Value, filepath.Dir(file), e.Home)}, depth+1)...)
			}
		}
	}
	return all
}

func (e *includeExpansion) evaluateCondition(condition, file string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") && kind != "hasconfig" {
		pattern += "**"
	}
	switch kind {
	case "gitdir", "gitdir/i":
		switch {
		case strings.HasPrefix(pattern, "~/"):
			pattern = paths.ResolveExisting(e.Home) + pattern[1:]
		case strings.HasPrefix(pattern, "./"):
			pattern = filepath.Dir(paths.ResolveExisting(file)) + pattern[1:]
		case !strings.HasPrefix(pattern, "/"):
			pattern = "**/" + pattern
		}
		return matchWildcard(pattern, e.repo.GitDir) || kind == "gitdir/i" && matchWildcard(strings.ToLower(pattern), strings.ToLower(e.repo.GitDir))
	case "onbranch":
		branch, isOnBranch := strings.CutPrefix(strings.TrimSpace(readConfigText(filepath.Join(e.repo.GitDir, "HEAD"))), "ref: refs/heads/")
		return isOnBranch && matchWildcard(pattern, branch)
	case "hasconfig":
		pattern, isURL := strings.CutPrefix(pattern, "remote.*.url:")
		return isURL && slices.ContainsFunc(e.urls, func(url string) bool { return matchWildcard(pattern, url) })
	}
	return false
}

var wildcardToken = lazy.Regexp(`(?s)^\*\*/|/\*\*$|/\*\*/|\[[!^]?[^\]]+\]|\\?.`)

// matchWildcard follows git's wildmatch for paths.
func matchWildcard(pattern, text string) bool {
	translations := map[string]string{"**/": "(.*/)?", "/**": "/.*", "/**/": "/(.*/)?", "*": "[^/]*", "?": "[^/]"}
	expression := wildcardToken().ReplaceAllStringFunc(pattern, func(token string) string {
		if translation, isWildcard := translations[token]; isWildcard {
			return translation
		}
		if len(token) > 1 && token[0] == '[' {
			return strings.Replace(token, "[!", "[^", 1)
		}
		return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
	})
	matches, _ := regexp.MatchString("^"+strings.Replace(expression, `(.*/)?[^/]*[^/]*`, ".*", 1)+"$", text) // a bad pattern matches nothing
	return matches
}
