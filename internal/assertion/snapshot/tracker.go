package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Tracker captures one tree repeatedly. Where inotify is available, it reads the whole
// tree once, and from then on only what has changed, whichever process changed it.
// It is not safe for concurrent use.
type Tracker struct {
	dir       string
	watcher   *watcher // nil if the next capture must read the whole tree
	current   *Snapshot
	children  map[string]map[string]bool // of each directory in current
	byteCount int64                      // of the files in current
}

// NewTracker returns a Tracker for the tree at dir, which the caller must Close.
func NewTracker(dir string) *Tracker { return &Tracker{dir: dir} }

// Close releases the watches. A later Capture reads the whole tree.
func (t *Tracker) Close() {
	t.watcher.close()
	t.watcher = nil
}

// Capture returns the current state of the tree. Nothing may be writing it.
func (t *Tracker) Capture() (*Snapshot, error) {
	stale, isComplete := t.watcher.takeStalePaths()
	if isComplete && (len(stale) == 0 || t.readPaths(stale) == nil) {
		return t.current, nil
	}
	// An incremental read also fails below a directory that a command has made unsearchable.
	t.Close()
	*t = Tracker{dir: t.dir, watcher: newWatcher(t.dir), current: New(nil), children: map[string]map[string]bool{}}
	err := t.readPaths(map[string]bool{".": true})
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("read %s: %w", t.dir, err)
	}
	return t.current, nil
}

// readPaths replaces t.current with a snapshot in which each key of stale has been read
// again. The value says whether that includes a directory's contents.
func (t *Tracker) readPaths(stale map[string]bool) error {
	t.current = &Snapshot{base: t.current.base, changes: maps.Clone(t.current.changes)}
	if t.current.changes == nil {
		t.current.changes = map[string]*Entry{}
	}
	for path, isRecursive := range stale {
		t.removeEntry(path, isRecursive)
	}
	var readPaths []string
	isRead := map[string]bool{}
	r := reader{byteCount: t.byteCount, add: func(path string, entry Entry) {
		readPaths = append(readPaths, path)
		isRead[path] = true
		t.addEntry(path, entry)
	}}
	err := useRoot(t.dir, func(root *os.Root) error {
		for _, path := range slices.SortedFunc(maps.Keys(stale), compareParentsFirst) {
			if isRead[path] || path != "." && !t.current.IsDir(filepath.Dir(path)) {
				continue
			}
			err := r.readPath(root, path, stale[path])
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	t.byteCount = r.byteCount
	if !t.watcher.addWatches(readPaths) {
		t.Close()
	}
	t.compactChanges()
	return nil
}

// readPath is readEntry for a path at any depth, which may be missing.
func (r *reader) readPath(root *os.Root, path string, isRecursive bool) error {
	parent, err := root.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	if _, err := parent.Lstat(filepath.Base(path)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return r.readEntry(parent, path, isRecursive)
}

func (t *Tracker) addEntry(path string, entry Entry) {
	t.current.changes[path] = &entry
	parent := filepath.Dir(path)
	if t.children[parent] == nil {
		t.children[parent] = map[string]bool{}
	}
	if path != "." {
		t.children[parent][path] = true
	}
}

func (t *Tracker) removeEntry(path string, isRecursive bool) {
	if isRecursive {
		for child := range t.children[path] {
			t.removeEntry(child, true)
		}
		delete(t.children, path)
	}
	entry, _ := t.current.Lookup(path)
	if entry.Mode.IsRegular() {
		t.byteCount -= int64(len(entry.Content))
	}
	delete(t.children[filepath.Dir(path)], path)
	delete(t.current.changes, path)
	if _, isInBase := t.current.base.entries[path]; isInBase {
		t.current.changes[path] = nil
	}
}

// compactChanges starts a new base once the changes, which each capture copies, are a large part of the tree.
func (t *Tracker) compactChanges() {
	const minChanges, baseRatio = 256, 16
	if len(t.current.changes) > minChanges+len(t.current.base.entries)/baseRatio {
		t.current = New(maps.Collect(t.current.All))
	}
}

// compareParentsFirst orders "." before names such as "-a", which sort before it as strings.
func compareParentsFirst(a, b string) int {
	return strings.Compare(strings.TrimPrefix(a+"/", "./"), strings.TrimPrefix(b+"/", "./"))
}
