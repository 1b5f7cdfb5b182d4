package git

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

// A Setting is one line of git's configuration. git gives the first and last part of Key in lower case.
type Setting struct{ Key, Value string }

// SplitKey returns the parts of Key. Its pattern has * in place of the subsection.
func (s Setting) SplitKey() (pattern, subsection string) {
	first, last := strings.IndexByte(s.Key, '.'), strings.LastIndexByte(s.Key, '.')
	if first == last {
		return s.Key, ""
	}
	return s.Key[:first] + ".*" + s.Key[last:], s.Key[first+1 : last]
}

// GetValue returns the last value of key, or "".
func GetValue(settings []Setting, key string) string {
	for _, s := range slices.Backward(settings) {
		if s.Key == key {
			return s.Value
		}
	}
	return ""
}

// A ConfigChange is a configuration file before and after a command's edit.
type ConfigChange struct {
	Old, New []Setting
	Shared   []Setting // the repository's config, if the file is a config.worktree
	Created  bool      // the command created the repository

	IsSubmoduleURL func(name, url string) bool // reports whether .gitmodules gives that submodule this address
	IsWorkTree     func(path string) bool      // reports whether core.worktree may have this value
}

type valueCheck func(change ConfigChange, subsection, value string) bool

// A keyRule allows a key. No allowed key names a program.
type keyRule struct {
	onlyIfCreated bool
	check         valueCheck
}

func matchValue(pattern func() *regexp.Regexp) valueCheck {
	return func(_ ConfigChange, _, value string) bool { return pattern().MatchString(value) }
}

func acceptText(ConfigChange, string, string) bool { return true }

var (
	isWord = matchValue(lazy.Regexp(`^(-?\d+|\w[\w .,:+=-]*)?$`)) // a boolean, a number or a keyword
	isRef  = matchValue(lazy.Regexp(`^[^-\x00-\x20\x7f][^\x00-\x20\x7f]*$`))

	subsectionName = lazy.Regexp(`^[^-\x00-\x1f\x7f][^\x00-\x1f\x7f]*$`)
	// git takes the name of a remote that has no URL for its URL.
	remoteName = lazy.Regexp(`^[\pL\pN_][\pL\pN_./+-]*$`)
	// Any other scheme, and "name::", makes git run the program git-remote-name.
	safeURL = lazy.Regexp(`^((https?|git|ssh|git\+ssh)://[\w\[]|file:///|[./]|[\pL\pN_][^:]*$|[\w.][\w.@-]*:([^:/]|/[^/]))[^\x00-\x1f\x7f]*$`)
)

func isSafeURL(_ ConfigChange, _, url string) bool {
	return safeURL().MatchString(url) && !strings.Contains(url, "@-")
}

// hasRemote reports whether the repository defines an address for the remote called name.
func (c ConfigChange) hasRemote(name string) bool {
	return remoteName().MatchString(name) && GetValue(slices.Concat(c.Shared, c.New), "remote."+name+".url") != ""
}

func isRemote(c ConfigChange, _, value string) bool {
	return value == "." || c.hasRemote(value) || c.Created && isSafeURL(c, "", value)
}

func isSubmoduleURL(c ConfigChange, name, url string) bool {
	return isSafeURL(c, name, url) && (c.Created || c.IsSubmoduleURL(name, url))
}

// configKeys is the table of keys that a command may add, change or remove, in lower case.
var configKeys = func() map[string]keyRule {
	keys := map[string]keyRule{}
	for _, row := range []struct {
		keyRule
		patterns string
	}{
		{keyRule{false, acceptText}, "user.name user.email author.name author.email committer.name committer.email branch.*.description " +
			"submodule.active"},
		{keyRule{false, isWord}, "core.filemode core.logallrefupdates core.precomposeunicode core.autocrlf core.eol " +
			"core.safecrlf core.quotepath core.sparsecheckout core.sparsecheckoutcone core.abbrev core.compression " +
			"core.untrackedcache core.splitindex core.preloadindex core.commitgraph core.trustctime core.checkstat index.sparse index.version " +
			"extensions.worktreeconfig extensions.relativeworktrees user.useconfigonly feature.manyfiles " +
			"branch.*.rebase branch.autosetupmerge branch.autosetuprebase branch.sort tag.sort pull.rebase pull.ff push.default " +
			"push.autosetupremote push.followtags fetch.prune merge.ff merge.conflictstyle merge.autostash merge.renames merge.log " +
			"rebase.autosquash rebase.autostash rebase.updaterefs rerere.enabled rerere.autoupdate diff.algorithm diff.renames diff.colormoved " +
			"diff.noprefix diff.mnemonicprefix status.short status.branch status.showuntrackedfiles log.date log.decorate log.follow " +
			"am.threeway am.keepcr apply.whitespace apply.ignorewhitespace core.whitespace column.ui column.branch worktree.guessremote " +
			"merge.stat merge.verbosity merge.renamelimit merge.directoryrenames diff.context diff.renamelimit diff.indentheuristic " +
			"rebase.stat rebase.forkpoint rebase.abbreviatecommands rebase.missingcommitscheck rebase.reschedulefailedexec " +
			"stash.showpatch stash.showstat status.renames status.relativepaths grep.linenumber grep.patterntype log.abbrevcommit " +
			"i18n.commitencoding i18n.logoutputencoding pack.threads pack.windowmemory http.postbuffer protocol.version " +
			"clean.requireforce splitindex.maxpercentchange gc.autopacklimit gc.bigpackthreshold repack.writebitmaps " +
			"commit.verbose commit.cleanup gc.auto gc.autodetach maintenance.auto color.ui color.diff color.status color.branch " +
			"remote.*.prune remote.*.promisor remote.*.partialclonefilter submodule.*.active lfs.repositoryformatversion"},
		{keyRule{false, matchValue(lazy.Regexp(`^(--(no-)?tags)$`))}, "remote.*.tagopt"},
		{keyRule{false, matchValue(lazy.Regexp(`^[01]$`))}, "core.repositoryformatversion"},
		{keyRule{false, isRef}, "branch.*.merge remote.*.fetch init.defaultbranch submodule.*.branch"},
		{keyRule{false, isRemote}, "branch.*.remote branch.*.pushremote remote.pushdefault checkout.defaultremote"},
		{keyRule{false, isSubmoduleURL}, "submodule.*.url"},
		{keyRule{false, matchValue(lazy.Regexp(`^(checkout|rebase|merge|none)$`))}, "submodule.*.update"},
		// git chooses the signing program by keys that are not in this table.
		{keyRule{false, isWord}, "commit.gpgsign tag.gpgsign"},

		{keyRule{true, isWord}, "core.bare core.ignorecase core.symlinks core.sharedrepository remote.*.mirror receive.denynonfastforwards " +
			"receive.denydeletes uploadpack.allowfilter uploadpack.allowanysha1inwant"},
		{keyRule{true, isRef}, "remote.*.push"},
		{keyRule{true, isSafeURL}, "remote.*.url remote.*.pushurl"},
		{keyRule{true, func(c ConfigChange, _, name string) bool { return c.hasRemote(name) }}, "extensions.partialclone"},
		{keyRule{true, func(c ConfigChange, _, path string) bool { return c.IsWorkTree(path) }}, "core.worktree"},
		{keyRule{true, matchValue(lazy.Regexp(`^(sha1|sha256)$`))}, "extensions.objectformat"},
		{keyRule{true, matchValue(lazy.Regexp(`^(files|reftable)$`))}, "extensions.refstorage"},
		// updateInstead makes a push check files out, even into the git directory itself.
		{keyRule{true, matchValue(lazy.Regexp(`^(true|false|refuse|warn|ignore)$`))}, "receive.denycurrentbranch"},
		{keyRule{true, matchValue(lazy.Regexp(`^/dev/null$`))}, "core.hookspath"},
		{keyRule{true, matchValue(lazy.Regexp(`^false$`))}, "core.fsmonitor"},
	} {
		for pattern := range strings.FieldsSeq(row.patterns) {
			keys[pattern] = row.keyRule
		}
	}
	return keys
}()

// ListConfigKeys returns the patterns of the keys that a command may set in some repository.
func ListConfigKeys() []string { return slices.Sorted(maps.Keys(configKeys)) }

// findRule returns the rule for the key of s, if the command may change that key.
func (c ConfigChange) findRule(s Setting) (rule keyRule, allowed bool) {
	pattern, subsection := s.SplitKey()
	if strings.HasPrefix(pattern, "advice.") && !strings.Contains(pattern, "*") {
		return keyRule{false, isWord}, true
	}
	rule, allowed = configKeys[pattern]
	switch {
	case strings.HasPrefix(pattern, "remote.*."):
		// git clone sets other keys of a remote before its URL.
		allowed = allowed && (c.hasRemote(subsection) || c.Created && remoteName().MatchString(subsection))
	case strings.Contains(pattern, "*"):
		allowed = allowed && subsectionName().MatchString(subsection)
	}
	return rule, allowed && (c.Created || !rule.onlyIfCreated)
}

// isCopied reports whether s is a setting that the user gave to some branch, as it is after git branch -m or -c.
func (c ConfigChange) isCopied(s Setting) bool {
	pattern, subsection := s.SplitKey()
	return subsectionName().MatchString(subsection) && slices.ContainsFunc(c.Old, func(old Setting) bool {
		oldPattern, _ := old.SplitKey()
		return oldPattern == pattern && old.Value == s.Value
	})
}

func isBranchSetting(s Setting) bool {
	pattern, _ := s.SplitKey()
	return strings.HasPrefix(pattern, "branch.*.")
}

// Validate returns an error that names the first key which the command may not change in this way.
func (c ConfigChange) Validate() error {
	existing := map[Setting]bool{}
	for _, s := range c.Old {
		existing[s] = true
	}
	for _, s := range c.New {
		_, subsection := s.SplitKey()
		rule, allowed := c.findRule(s)
		switch {
		case existing[s], allowed && rule.check(c, subsection, s.Value), isBranchSetting(s) && c.isCopied(s):
		case allowed:
			return fmt.Errorf("%.200q may not have this value, which could name a program, a file or a new address", s.Key)
		default:
			return fmt.Errorf("%.200q is not among the keys that a command may set in this repository", s.Key)
		}
	}
	// The order of the user's other settings matters, since the last value wins.
	isChangeable := func(s Setting) bool {
		_, allowed := c.findRule(s)
		return allowed || isBranchSetting(s)
	}
	before, after := slices.DeleteFunc(slices.Clone(c.Old), isChangeable), slices.DeleteFunc(slices.Clone(c.New), isChangeable)
	for i, s := range slices.Concat(before, after[min(len(before), len(after)):]) {
		if i >= len(before) || i >= len(after) || after[i] != s {
			return fmt.Errorf("%.200q may not be removed, moved or repeated by a command", s.Key)
		}
	}
	return nil
}

// The sizes of an object name, in bytes.
const (
	SHA1Size   = 20
	SHA256Size = 32
)

// GetHashSize returns the size of an object name in the repository that has these settings.
func GetHashSize(settings []Setting) int {
	if GetValue(settings, "extensions.objectformat") == "sha256" && GetValue(settings, "core.repositoryformatversion") == "1" {
		return SHA256Size
	}
	return SHA1Size
}

// ResolveSubmoduleURL returns the address that git derives from url in .gitmodules, if the superproject's is base.
func ResolveSubmoduleURL(base, url string) string {
	if !strings.HasPrefix(url, "./") && !strings.HasPrefix(url, "../") {
		return url
	}
	base, separator := strings.TrimSuffix(base, "/"), "/"
	for url = strings.TrimPrefix(url, "./"); strings.HasPrefix(url, "../"); url = url[len("../"):] {
		end := strings.LastIndexAny(base, "/:")
		if end < 0 {
			return ""
		}
		base, separator = base[:end], base[end:end+1]
	}
	return base + separator + strings.TrimSuffix(url, "/")
}
