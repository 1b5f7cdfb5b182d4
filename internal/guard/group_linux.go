package guard

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/guard/journal"
)

// The sandbox's user namespace maps one group, and shows every other as overflowGID. A program that replaces a
// file, as sed -i does, passes that ID to fchown on its temporary file, and ignores the failure.

const overflowGID = 65534

// addRegroupedFile remembers that the command has tried to give the file o an unmapped group.
func (c *call) addRegroupedFile(o operand) {
	const maxCount = 1000
	if len(c.regroupedFiles) == maxCount {
		clear(c.regroupedFiles)
	}
	var stat unix.Stat_t
	if fd, err := c.openOperand(o); err == nil && unix.Fstat(fd, &stat) == nil {
		c.regroupedFiles[getFileNumber(stat)] = true
	}
}

// restoreGroup gives from the group of the file to, which it is about to replace, if the command has tried to.
func (c *call) restoreGroup(from, to *resolvedPath) {
	wasRequested := c.regroupedFiles[getFileNumber(from.stat)]
	delete(c.regroupedFiles, getFileNumber(from.stat))
	if !wasRequested || !to.exists() || to.stat.Gid == from.stat.Gid || !slices.Contains(c.Credentials.Groups, int(to.stat.Gid)) ||
		c.recordSteps([]journal.Step{{Operation: journal.ChangeMetadata, Path: from.path}}, from) != nil {
		return
	}
	if unix.Fchownat(from.dir, from.name, -1, int(to.stat.Gid), unix.AT_SYMLINK_NOFOLLOW) == nil {
		from.stat.Gid = to.stat.Gid
	}
	c.commitChanges()
}
