package policy

import (
	"os"
	"slices"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/policy/visibility"
)

// hideJournals masks srtrun's journals over every grant. They hold other projects' files, and an undo writes what they say.
func (c *compiler) hideJournals() {
	if c.OS == "darwin" { // it has none
		return
	}
	opened := slices.Concat(c.out.AllowRead, c.Writable, c.Unrestricted, []string{c.Dir})
	for i, dir := range host.ListJournalDirs() {
		dir = paths.ResolveExisting(dir)
		isInPrivateTmp := c.PrivateTmp != nil && visibility.NewView(nil, *c.PrivateTmp).IsMasked(dir)
		if (isInPrivateTmp || c.NewView().GetKind(dir) == visibility.Hidden) && !paths.ContainsAny(dir, opened) {
			continue
		}
		// A mask needs a mount point, and must be there before another process stores a journal.
		if !paths.IsDir(dir) && (i > 0 || !host.CanCreateJournalDir(dir)) {
			continue
		}
		if _, err := os.Lstat(dir); err != nil {
			c.MissingDirs = append(c.MissingDirs, dir)
		}
		c.HomeMasks = append(c.HomeMasks, visibility.TmpfsMask{Dir: dir})
	}
}
