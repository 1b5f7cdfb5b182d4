package assertion

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/srtkit/srtkit/internal/assertion/snapshot"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// maxDiffSize is the size above which a file is compared by its hash.
const maxDiffSize = 1 << 20

var (
	gitObjectStore = lazy.Regexp(`\.git(/modules/.+)?/objects/([0-9a-f]{2}|pack)(/|$)`)
	// gitIndex matches a file that holds inode numbers and times, and so differs between runs.
	gitIndex = lazy.Regexp(`\.git(/(modules|worktrees)/.+)?/index$`)
	// aliasName matches the names that a patch gives to paths and servers.
	aliasName = lazy.Regexp(`\$(WORK|HOME|BOX|MODULE|REAL_HOME|(DIR|SECRET|GRANT|SERVER)\d)`)
)

// RecordChanges runs s, which must succeed, and returns a patch of what changed in the box that
// does not depend on the box's paths. The effects of s stay.
func (b *Box) RecordChanges(ctx context.Context, timeout time.Duration, s Scenario) (patch string, err error) {
	err = b.evaluate(timeout, nil, s, func(e *evaluation) error {
		r, err := e.runMonitored(ctx, true)
		if err != nil {
			return err
		}
		if r.footprint.Dropped > 0 || len(r.violations) >= maxViolations {
			return fmt.Errorf("the %s did too much to record: %d paths were dropped, and %d attempts were denied", s.noun, r.footprint.Dropped, len(r.violations))
		}
		patch = b.newNormalizer(r.before, r.after).formatPatch(r)
		return nil
	})
	return patch, err
}

// formatPatch returns a line for each denied write and each write outside the box, and then a section for each changed path.
func (n normalizer) formatPatch(r *run) string {
	var lines []string
	for _, v := range r.violations {
		if v.Kind == settings.DeniedWrite && !n.isOmitted(v.Target) {
			lines = append(lines, printable.EscapeLine("denied write "+n.formatPath(v.Target)))
		}
	}
	for _, path := range r.footprint.Written {
		if !paths.IsWithin(path, n.root) && !paths.IsWithinAny(path, n.omittedPaths) {
			lines = append(lines, printable.EscapeLine("wrote "+n.formatPersistentPath(path)))
		}
	}
	var sections []string
	for _, rel := range n.before.ListChanged(n.after) {
		if section := n.formatChange(rel); section != "" && !gitObjectStore().MatchString(rel) {
			sections = append(sections, section)
		}
	}
	// The order of the fixtures' directories must not depend on their numbers in the box.
	slices.Sort(sections)
	return joinLines(lines) + strings.Join(sections, "")
}

// formatChange returns the section for rel, or "" if only its modification time changed.
func (n normalizer) formatChange(rel string) string {
	original, existed := n.before.Lookup(rel)
	current, exists := n.after.Lookup(rel)
	if existed && exists && original.Mode == current.Mode && original.Content == current.Content {
		return ""
	}
	header := "=== " + printable.EscapeLine(n.formatPath(filepath.Join(n.root, rel))) + "\n"
	switch {
	case !existed:
		header += "new " + formatMode(current.Mode) + "\n"
	case !exists:
		header += "deleted " + formatMode(original.Mode) + "\n"
	case original.Mode != current.Mode:
		header += "old " + formatMode(original.Mode) + "\nnew " + formatMode(current.Mode) + "\n"
	}
	if gitIndex().MatchString(rel) {
		return header
	}
	// The first two lines of a unified diff would repeat the path.
	_, hunks, _ := strings.Cut(udiff.Unified("old", "new", n.formatContent(original), n.formatContent(current)), "+++ new\n")
	return header + hunks
}

func formatMode(mode fs.FileMode) string {
	bits := mode.Perm()
	for flag, bit := range map[fs.FileMode]fs.FileMode{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	if mode.Type() == fs.ModeSymlink {
		return "symlink"
	}
	names := map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeNamedPipe: "fifo", fs.ModeSocket: "socket"}
	return fmt.Sprintf("%s %04o", cmp.Or(names[mode.Type()], "device"), uint32(bits))
}

// formatContent returns the text of entry with paths, servers and secrets replaced. Binary content is one line with its hash.
func (n normalizer) formatContent(entry snapshot.Entry) string {
	// A literal $HOME must differ from the path of the home.
	text := aliasName().ReplaceAllString(entry.Content, "$$$0")
	var pairs []string
	for _, entry := range n.aliases {
		if len(entry.path) > 1 && entry.name != "$REAL_HOME" {
			pairs = append(pairs, entry.path, entry.name)
		}
	}
	for address, name := range n.servers {
		pairs = append(pairs, address, name, strings.Replace(address, "localhost", "127.0.0.1", 1), name)
	}
	text = n.maskSecrets(strings.NewReplacer(pairs...).Replace(text))
	switch {
	case entry.Mode.Type() == fs.ModeSymlink:
		return text + "\n"
	case len(text) > maxDiffSize || !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return fmt.Sprintf("(%d bytes with SHA-256 %x)\n", len(text), sha256.Sum256([]byte(text)))
	}
	return text
}
