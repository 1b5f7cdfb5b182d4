// Package git knows what a sandboxed command may leave in a git directory: one
// table of names, one of configuration keys, and a validator for each file that
// can make git run a program or write outside the working tree. Whatever the
// tables do not list is denied. The package runs nothing and writes nothing.
package git

import (
	"path"
	"strings"
	"unicode/utf8"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

// A Class says what a command may do with a name in a git directory.
type Class int

// The classes.
const (
	Unknown   Class = iota // not in the table, and so denied
	Denied                 // names a program or an address
	Data                   // may be written
	Directory              // may be a directory; its entries have rules of their own
	Template               // git init copies it into a new repository, where it does nothing
	Validated              // takes only content that passes the validator of its Format
	Lock                   // git renames it to a Validated name
	Nested                 // belongs to the git directory of a submodule or a linked worktree
)

// A Format identifies the validator of a file.
type Format int

// The formats.
const (
	NoFormat Format = iota
	Config
	Index
	SharedIndex
	RebaseTodo
	SequencerTodo
	SequencerOptions
	MergeStrategy
	ApplyOptions
	RererePaths
	ReftableList
	Alternates
	GitFile // a .git that is a file
	GitDirFile
	CommonDirFile
)

// A Rule is the table's entry for one name.
type Rule struct {
	Class  Class
	Format Format // of a Validated name, or of the file that a Lock is renamed to
	IsTree bool   // a Data name may be a directory too
}

var (
	dataFile  = Rule{Class: Data}
	dataTree  = Rule{Class: Data, IsTree: true}
	directory = Rule{Class: Directory}
	denied    = Rule{Class: Denied}
)

func newValidatedRule(format Format) Rule { return Rule{Class: Validated, Format: format} }

// layout is the table, in lower case. Each element of a pattern is matched by
// path.Match, and a final ** matches one element or more. The first match wins.
var layout = []struct {
	rule     Rule
	patterns string
}{
	{newValidatedRule(Config), "config config.worktree"},
	{newValidatedRule(Index), "index"},
	{newValidatedRule(SharedIndex), "sharedindex.*"},
	{newValidatedRule(RebaseTodo), "rebase-merge/git-rebase-todo"},
	{newValidatedRule(SequencerTodo), "sequencer/todo"},
	{newValidatedRule(SequencerOptions), "sequencer/opts"},
	{newValidatedRule(MergeStrategy), "rebase-merge/strategy rebase-apply/strategy"},
	{newValidatedRule(ApplyOptions), "rebase-apply/apply-opt"},
	{newValidatedRule(RererePaths), "merge_rr"},
	{newValidatedRule(ReftableList), "reftable/tables.list"},
	{newValidatedRule(Alternates), "objects/info/alternates"},
	{newValidatedRule(GitDirFile), "gitdir"},
	{newValidatedRule(CommonDirFile), "commondir"},

	{directory, "objects objects/info info reftable rebase-merge rebase-apply sequencer modules worktrees"},
	{Rule{Class: Template, IsTree: true}, "hooks branches"},
	{Rule{Class: Template}, "hooks/*.sample"},
	{Rule{Class: Nested}, "modules/** worktrees/**"},
	// git moves all that a quarantine holds into objects.
	{denied, "hooks/** branches/** remotes remotes/** objects/info/http-alternates objects/*/info/*alternates"},

	{dataTree, "refs refs/** logs logs/** objects/?? objects/??/** objects/pack objects/pack/** objects/tmp_* objects/tmp_*/** " +
		"objects/incoming-* objects/incoming-*/** objects/info/commit-graphs objects/info/commit-graphs/** objects/object-map objects/object-map/** " +
		"rr-cache rr-cache/** lost-found lost-found/** lfs lfs/** common common/** notes_merge_worktree notes_merge_worktree/** " +
		"info/fast-import info/fast-import/** rebase-apply/patch-merge-tmp-dir rebase-apply/patch-merge-tmp-dir/**"},
	{dataFile, "objects/info/packs objects/info/packs_* objects/info/commit-graph objects/info/tmp_* objects/maintenance objects/schedule " +
		"objects/loose-object-idx objects/bitmap-ref-tips_* reftable/*.ref reftable/*.log reftable/*.temp.* reftable/*.ref.* reftable/tmp_*"},
	{dataFile, "head *_head auto_merge merge_msg merge_mode merge_labels merge_autostash squash_msg *_editmsg edit_description replace_editobj " +
		"notes_merge_partial notes_merge_ref bisect_* head-name packed-refs packed-refs.new shallow shallow_* description locked gc.pid gc.log " +
		"index.* next-index-* sharedindex_* rebased-patches fast_import_crash_* *.patch *.diff " +
		"info/refs info/refs_* info/grafts info/exclude info/attributes info/sparse-checkout"},
	{dataFile, "sequencer/head sequencer/abort-safety rebase-apply/[0-9][0-9][0-9][0-9]*"},
	{dataFile, prefixAll("rebase-merge/", rebaseState+" amend cdate_is_adate current-fixups done drop_redundant_commits dropped end "+
		"git-rebase-todo.backup git-rebase-todo.new ignore_date interactive keep_redundant_commits message message-fixup message-squash msgnum "+
		"no-reschedule-failed-exec refs-to-delete reschedule-failed-exec rewritten-list rewritten-pending squash-onto stopped-sha trailer update-refs")},
	{dataFile, prefixAll("rebase-apply/", rebaseState+" abort-safety applying dirtyindex final-commit info keep last messageid msg next "+
		"original-commit patch-merge-index quoted-cr rebasing rerere-autoupdate rewritten scissors sign threeway utf8")},
}

// rebaseState lists the data that both of rebase's backends keep.
const rebaseState = "allow_rerere_autoupdate author-script autostash gpg_sign_opt head-name onto orig-head patch quiet signoff strategy_opts verbose"

func prefixAll(prefix, names string) string {
	return prefix + strings.ReplaceAll(names, " ", " "+prefix)
}

type layoutEntry struct {
	pattern string
	isTree  bool // the pattern ended in /**
	depth   int  // the number of elements in pattern
	rule    Rule
}

var layoutEntries = func() (entries []layoutEntry) {
	for _, row := range layout {
		for pattern := range strings.FieldsSeq(row.patterns) {
			pattern, isTree := strings.CutSuffix(pattern, "/**")
			entries = append(entries, layoutEntry{pattern, isTree, strings.Count(pattern, "/") + 1, row.rule})
		}
	}
	return entries
}()

// restrictedNames holds the first element of each pattern that is not Data, up to any dot.
var restrictedNames = func() map[string]bool {
	names := map[string]bool{}
	for _, entry := range layoutEntries {
		if entry.rule.Class != Data {
			names[getStem(entry.pattern)] = true
		}
	}
	return names
}()

func getStem(name string) string {
	if end := strings.IndexAny(name, "./"); end >= 0 {
		return name[:end]
	}
	return name
}

// MayBeRestricted is a fast test of whether git could act on name, which is in lower case, if it were in a git directory.
func MayBeRestricted(name string) bool { return restrictedNames[getStem(name)] }

// temporaryName matches what programs create beside a message or a todo list
// while they edit it: sed, perl, vim, emacs and mktemp. It is case-sensitive.
var temporaryName = lazy.Regexp(`^(rebase-merge/|rebase-apply/|info/)?(sed\w{6}|tmp\.?\w{6,10}|\.[^/]+\.sw[a-px]|4913|#[^/]+#|[^/]+(~|\.bak|\.orig|\.tmp|-e))$`)

var perlTemporaryName = lazy.Regexp(`^(rebase-merge/|rebase-apply/|info/)?[a-zA-Z0-9]{8}$`)

// symlinkProbe matches the name at which git init tests whether it can create symbolic links.
var symlinkProbe = lazy.Regexp(`^t[a-zA-Z0-9]{6}$`)

// IsSymlinkProbe reports whether a symbolic link is the one that git init creates and removes at once.
func IsSymlinkProbe(name, target string) bool {
	return target == "testing" && symlinkProbe().MatchString(name)
}

// Classify returns the rule for name, which is a clean path relative to a git directory.
func Classify(name string) Rule {
	rule := ClassifyListed(name)
	isPerlTemporary := func() bool { return perlTemporaryName().MatchString(name) && name != strings.ToLower(name) }
	if rule.Class == Unknown && isASCII(name) && (temporaryName().MatchString(name) || symlinkProbe().MatchString(name) || isPerlTemporary()) {
		return dataFile
	}
	return rule
}

// ClassifyListed is Classify without the temporary names of other programs.
func ClassifyListed(name string) Rule {
	lower := strings.ToLower(name)
	first, _, _ := strings.Cut(lower, "/")
	switch {
	case strings.Contains("/"+lower+"/", "/.git/"):
		return denied
	case !isASCII(name) && first != "refs" && first != "logs" && first != "modules" && first != "worktrees":
		return Rule{} // a case-folding filesystem may take it for another name
	}
	target := lower
	for strings.HasSuffix(target, ".lock") { // a hook's git locks the locked index again
		target = strings.TrimSuffix(target, ".lock")
	}
	if target == "" {
		return Rule{}
	}
	rule := matchLayout(target)
	switch {
	case target == lower || rule.Class == Data || rule.Class == Nested:
		return rule
	case rule.Class == Validated:
		return Rule{Class: Lock, Format: rule.Format}
	}
	return Rule{}
}

func matchLayout(name string) Rule {
	depth := strings.Count(name, "/") + 1
	for _, entry := range layoutEntries {
		if entry.isTree != (depth > entry.depth) || depth < entry.depth || entry.pattern[0] != '*' && entry.pattern[0] != name[0] {
			continue
		}
		prefix := name
		for range depth - entry.depth {
			prefix = prefix[:strings.LastIndexByte(prefix, '/')]
		}
		if matches, _ := path.Match(entry.pattern, prefix); matches {
			return entry.rule
		}
	}
	return Rule{}
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}
