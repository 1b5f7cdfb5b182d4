package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/term"

	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/doctor/mcplint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
)

// maxRounds bounds repairFiles. Overlapping edits are deferred to the next round, and one edit may expose
// another finding.
const maxRounds = 50

// repairFiles makes the safe edits, or under -diff prints them, and returns the
// findings of the files as they then are on disk.
func (c *fileChecker) repairFiles(ctx context.Context) result {
	for range maxRounds {
		if !c.applyFixRound(ctx) {
			break
		}
	}
	r := result{Fixed: c.saveFiles()}
	r.mergeResult(c.checkFiles(ctx))
	return r
}

// saveFiles writes the edited files and returns their names, or under -diff prints
// the edits. Afterwards each file in memory is as it is on disk.
func (c *fileChecker) saveFiles() (written []string) {
	for _, name := range slices.Sorted(maps.Keys(c.byName)) {
		text := c.byName[name]
		if bytes.Equal(text.now, text.saved) {
			continue
		}
		if c.diff {
			printDiff(text)
			text.now = text.saved
			continue
		}
		if err := jsonedit.Save(text.path, text.saved, text.now); err != nil {
			c.addError("%s: not fixed: %v", name, err)
			text.now, text.unsaved = text.saved, true
			continue
		}
		written = append(written, name)
	}
	return written
}

// applyFixRound edits the files in memory, and reports whether any changed.
func (c *fileChecker) applyFixRound(ctx context.Context) (changed bool) {
	fixes := map[*content][]jsonedit.Fix{}
	for _, f := range c.checkFiles(ctx).Findings {
		if text := c.byName[f.Position.File]; text.fixable && !f.Fix.IsZero() {
			fixes[text] = append(fixes[text], f.Fix)
		}
	}
	for text, list := range fixes {
		edited, err := jsonedit.Apply(text.name, text.now, list)
		if err != nil {
			c.addError("%v", err)
			text.fixable = false
			continue
		}
		changed = changed || !bytes.Equal(edited, text.now)
		text.now = edited
	}
	return changed
}

func printDiff(text *content) {
	shown := func(data []byte) string {
		file, _ := jsonedit.Parse(text.name, data) // jsonedit.Apply has parsed both
		if file.HasBOM {
			return "\ufeff" + mcplint.Redact(file)
		}
		return mcplint.Redact(file)
	}
	name := printable.EscapeLine(text.name)
	diff := udiff.Unified(name, name, shown(text.saved), shown(text.now))
	if term.IsTerminal(int(os.Stdout.Fd())) { // otherwise patch needs the exact bytes
		diff = printable.EscapeText(strings.ReplaceAll(diff, "\r\n", "\n"))
	}
	fmt.Print(diff)
}
