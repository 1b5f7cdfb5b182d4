package journal

import (
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// fileFlags are the stored flags of a file. Their values are part of the log's format.
type fileFlags uint32

const (
	hasLink     fileFlags = 1 << iota // the backups include a hard link to the inode
	hasCopy                           // the backups include a copy of the original content
	isWritten                         // the content may differ from the original
	isDirty                           // the file may have changed since after was read
	isUncertain                       // after was read once the recording process had died
	isIndex                           // checksum covers the entries of a git index
)

// A file is an inode that the journal tracks, under any number of paths.
type file struct {
	id            int
	flags         fileFlags
	inode         inodeKey
	before, after metadata // before is zero for a file that the run created
	checksum      uint64   // of the latest content, or 0 if it is unknown
	target        string   // of a symbolic link

	// These fields are not stored.
	names      []*entry // the entries whose after is this file
	linkCount  uint64   // at the latest Record
	isShared   bool     // it had several names when it was first tracked
	isPrivate  bool     // see New
	isQueued   bool     // for the log
	descriptor int      // an O_PATH descriptor that replaces a backup, or 0
	writer     *writer  // nil unless the command may have it open for writing
}

func (f *file) has(flags fileFlags) bool { return f.flags&flags != 0 }
func (f *file) isOriginal() bool         { return f.before.mode != 0 }
func (f *file) isDir() bool              { return f != nil && f.after.getType() == unix.S_IFDIR }
func (f *file) isRegular() bool          { return f != nil && f.after.getType() == unix.S_IFREG }

// An entry is the net change to one path. A nil file is a missing path.
type entry struct {
	path          string
	before, after *file
	isPending     bool // a change to the path has been recorded, and not committed
	isConflict    bool // another process changed the path between two changes by the command

	isQueued bool // for the log
	dir      int  // the Dir of the pending step
}

// hasSameState reports whether e is unchanged, as far as metadata shows.
func (e *entry) hasSameState() bool {
	f := e.after
	return f == e.before && (f == nil || f.after.hasSameStat(f.before) && f.after.attributes == f.before.attributes)
}

// A Journal holds the net changes to a set of paths. It is not safe for concurrent use.
type Journal struct {
	onTrack  func(path string, mode uint32) (isPrivate bool)
	isClosed bool
	backups  backupStore
	log      *logWriter // nil for a journal that is only in memory

	entries map[string]*entry
	files   []*file // by id - 1
	byInode map[inodeKey]*file

	pending    []*entry // for Commit
	modified   []*file  // for Commit
	open       []*file  // for Poll
	nextPoll   time.Time
	lastWriter *writer // the latest one that has a link
}

// New returns a journal in memory. Its backups are in a new directory in parent, which no sandbox may reach.
// onTrack is called when an existing path is first recorded. If it returns true, a rollback never
// restores the path as an inode that the command may have had access to.
func New(parent string, onTrack func(path string, mode uint32) (isPrivate bool)) *Journal {
	j := newJournal(parent + "/backups-" + rand.Text())
	j.onTrack, j.backups.usesDescriptors = onTrack, true
	return j
}

func newJournal(dir string) *Journal {
	return &Journal{backups: backupStore{dir: dir}, entries: map[string]*entry{}, byInode: map[inodeKey]*file{}}
}

// ListPaths returns the tracked paths, with each directory before its descendants.
func (j *Journal) ListPaths() []string { return slices.Sorted(maps.Keys(j.entries)) }

func (j *Journal) addFile(n node) *file {
	f := &file{id: len(j.files) + 1, inode: n.inode, after: n.metadata, target: n.readTarget(), linkCount: n.linkCount}
	j.files, j.byInode[n.inode] = append(j.files, f), f
	j.log.queueFile(f)
	return f
}

// setAfter makes e name f, which may be nil.
func (j *Journal) setAfter(e *entry, f *file) {
	if e.after != nil {
		e.after.names = slices.DeleteFunc(e.after.names, func(other *entry) bool { return other == e })
	}
	if f != nil {
		f.names = append(f.names, e)
	}
	e.after = f
	j.log.queueEntry(e)
}

func (j *Journal) setFlags(f *file, flags fileFlags) {
	if f.flags != flags {
		f.flags = flags
		j.log.queueFile(f)
	}
}

// findFile returns the tracked file that n is. It returns nil if another process has changed that file, or has reused its inode number.
func (j *Journal) findFile(n node) *file {
	f := j.byInode[n.inode]
	if f == nil || f.after.getType() != n.getType() || !f.has(isDirty) && !f.after.hasSameStat(n.metadata) {
		return nil
	}
	return f
}

// listNames returns the paths that reach f. A backup counts, since an untracked hard link may still name the file.
func (j *Journal) listNames(f *file) (names []string) {
	for _, e := range f.names {
		names = append(names, e.path)
	}
	if f.has(hasLink) {
		names = append(names, j.backups.getLinkPath(f))
	}
	return names
}

// openByName returns a node for f through one of its paths.
func (j *Journal) openByName(f *file) node {
	for _, name := range j.listNames(f) {
		n := openNode(name)
		if n.exists() && n.inode == f.inode {
			return n
		}
		n.close()
	}
	return node{}
}

// Close removes the backups of a journal in memory, which makes its changes final.
func (j *Journal) Close() {
	for _, f := range j.files {
		j.backups.closeDescriptor(f)
	}
	j.backups.removeAll()
	j.isClosed = true
}
