package journal

import (
	"hash/fnv"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/git"
)

// git status rewrites the index to refresh its cached stat data, and editors and shell prompts run it all the
// time. That is no change to undo or to preserve, so an index is compared by its entries.

func isIndexPath(name string) bool {
	return strings.HasSuffix(name, "/index") && strings.Contains(name, "/.git/")
}

// computeIndexChecksum returns a checksum of the entries of a git index, or 0 if n is not a complete index.
func (n node) computeIndexChecksum() uint64 {
	source, err := n.openFile(unix.O_RDONLY)
	if err != nil {
		return 0
	}
	defer source.Close()
	data := make([]byte, min(n.size, MaxFileSize))
	if _, err := io.ReadFull(source, data); err != nil {
		return 0
	}
	for _, hashSize := range []int{git.SHA1Size, git.SHA256Size} {
		hash := fnv.New64a()
		if git.WriteIndexContent(hash, data, hashSize) == nil {
			return hash.Sum64() | 1
		}
	}
	return 0
}

// updateIndexChecksum sets the checksum of f if it is a git index at name, and reports whether it is.
func (j *Journal) updateIndexChecksum(f *file, n node, name string) bool {
	if !isIndexPath(name) {
		return false
	}
	f.checksum = n.computeIndexChecksum()
	if f.checksum != 0 {
		f.flags |= isIndex
	}
	return f.checksum != 0
}

// isRefreshedIndex reports whether n has the entries of the git index f.
func isRefreshedIndex(f *file, n node) bool {
	return f != nil && f.has(isIndex) && n.computeIndexChecksum() == f.checksum
}

// adoptRefreshedIndex makes e name n, if that is only a refresh of the index that the command wrote.
func (j *Journal) adoptRefreshedIndex(e *entry, n node) bool {
	if !isRefreshedIndex(e.after, n) {
		return false
	}
	f := j.addFile(n)
	f.flags, f.checksum = isWritten|isIndex, e.after.checksum
	j.setAfter(e, f)
	return true
}
