package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/policy/protected"
)

// srt treats a deny rule in another tool's syntax as the name of a missing file, and so protects
// nothing. Such a rule is enforced if its meaning is certain, and otherwise rejected.

// foreignSyntax lists what the part of an entry that does not exist may not look like.
var foreignSyntax = []struct {
	pattern func() *regexp.Regexp
	problem string
}{
	{lazy.Regexp(`\\`), "has a backslash, which neither separates nor escapes here; write / between names"},
	{lazy.Regexp(`[,;\n]|:[/~.]`), "looks like a list or a URL; give each path an entry of its own"},
	{lazy.Regexp(`^!`), "starts with !, which does not negate here; make the exception in another list"},
	{lazy.Regexp(`\[[!^]`), "has a negated set, which srt's patterns lack; list the characters"},
	{lazy.Regexp(`[@+!?*]\(|\(.*\|.*\)|\{\w+\.\.\w+\}`), "has a group or a range, which srt's patterns lack; list the alternatives as {a,b}"},
	{lazy.Regexp(`^["']|["']$`), "has quotes around it; remove them"},
}

var (
	innermostBraces = lazy.Regexp(`\{([^{}]*,[^{}]*)\}`)
	otherSystem     = lazy.Regexp(`^[A-Za-z]:[\\/]`)
)

// An entryChecker checks the entries of deny rules against the disk.
type entryChecker struct {
	*compiler
	folded map[string]map[string][]string // the names in each directory, by their folded form
}

// checkDenials adds the other spellings of each deny rule, or returns an error for one that would match nothing.
func (c *compiler) checkDenials() error {
	s := entryChecker{c, map[string]map[string][]string{}}
	for _, list := range []struct {
		key     string
		spelled []string
		entries *entries
		out     *[]string
	}{
		{"denyRead", c.given.DenyRead, &c.hidden, &c.out.DenyRead},
		{"denyWrite", c.given.DenyWrite, &c.writeDenied, &c.out.DenyWrite},
	} {
		for _, entry := range list.spelled {
			others, err := s.expandEntry(entry)
			if err != nil {
				return fmt.Errorf("%s: %w, or make it a literal entry", list.key, err)
			}
			added := c.resolveEntries(others, nil, denies)
			list.entries.paths, list.entries.globs = append(list.entries.paths, added.paths...), append(list.entries.globs, added.globs...)
		}
		*list.out = list.entries.paths
	}
	for _, file := range c.config.Settings.Credentials.Files {
		others, err := s.expandEntry(file.Path)
		if i := slices.IndexFunc(others, func(other string) bool { return paths.Exists(paths.Expand(other, c.Dir, c.Home)) }); i >= 0 {
			err = fmt.Errorf("%q does not exist as it is spelt; write %q", file.Path, others[i])
		}
		if err != nil {
			return fmt.Errorf("credentials.files: %w", err)
		}
	}
	return nil
}

// expandEntry returns what else an entry means: the alternatives in its braces, and its other Unicode normal forms.
func (s entryChecker) expandEntry(entry string) (others []string, err error) {
	const maxAlternatives = 1024
	if otherSystem().MatchString(entry) || paths.Exists(paths.Expand(entry, s.Dir, s.Home)) {
		return nil, nil
	}
	for pending := []string{entry}; len(pending) > 0; pending = pending[1:] {
		text := pending[0]
		if len(pending)+len(others) > maxAlternatives {
			return nil, fmt.Errorf("%q has more than %d alternatives; use a pattern", entry, maxAlternatives)
		}
		if at := innermostBraces().FindStringSubmatchIndex(text); at != nil {
			for alternative := range strings.SplitSeq(text[at[2]:at[3]], ",") {
				pending = append(pending, text[:at[0]]+alternative+text[at[1]:])
			}
			continue
		}
		onDisk, err := s.findOnDisk(text)
		if err != nil {
			return nil, fmt.Errorf("%q would match nothing, since it %w", entry, err)
		}
		others = append(others, text, onDisk, norm.NFC.String(text), norm.NFD.String(text))
	}
	slices.Sort(others)
	return slices.DeleteFunc(slices.Compact(others), func(other string) bool { return other == entry || other == "" }), nil
}

// findOnDisk returns the entry with each name in the normal form that it has on disk.
func (s entryChecker) findOnDisk(entry string) (string, error) {
	names, dir := strings.Split(entry, "/"), s.Dir
	for i, name := range names {
		next := filepath.Join(dir, name)
		if i == 0 && (name == "" || name == "~") {
			next = paths.Expand(name+"/", s.Dir, s.Home)
		}
		if !paths.Exists(next) {
			similar := s.listFolded(dir)[protected.Fold(name)]
			same := slices.IndexFunc(similar, func(other string) bool { return norm.NFC.String(other) == norm.NFC.String(name) })
			switch {
			case same >= 0:
				names[i], next = similar[same], filepath.Join(dir, similar[same])
			case similar != nil:
				return "", fmt.Errorf("has %q where the disk has %q; write that", name, similar[0])
			default:
				return strings.Join(names, "/"), checkSyntax(strings.Join(names[i:], "/"))
			}
		}
		dir = next
	}
	return strings.Join(names, "/"), nil
}

func checkSyntax(missing string) error {
	for _, syntax := range foreignSyntax {
		if strings.ContainsAny(missing, "\\,;\n:![({\"'") && syntax.pattern().MatchString(missing) {
			return errors.New(syntax.problem)
		}
	}
	return nil
}

func (s entryChecker) listFolded(dir string) map[string][]string {
	if s.folded[dir] == nil {
		s.folded[dir] = map[string][]string{}
		entries, _ := s.disk.List(dir)
		for _, entry := range entries {
			key := protected.Fold(entry.Name())
			s.folded[dir][key] = append(s.folded[dir][key], entry.Name())
		}
	}
	return s.folded[dir]
}
