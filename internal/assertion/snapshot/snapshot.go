// Package snapshot captures a directory tree, lists what has changed in it, and
// restores it. Untrusted code has written the tree, so no link is followed out of it.
package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
)

// MaxBytes bounds the content that a snapshot holds in memory.
const MaxBytes = 1 << 30

// An Entry is one file, directory or link.
type Entry struct {
	Mode    fs.FileMode
	Content string // of a file, or a link's target
	ModTime int64  // of a file
}

// A Snapshot maps the paths in a tree, relative to its root, to their entries. It is
// immutable. The snapshots of one Tracker share what did not change between them.
type Snapshot struct {
	base    *layer
	changes map[string]*Entry // relative to base; nil for a removed path
}

type layer struct{ entries map[string]Entry }

// New returns a snapshot that takes over entries.
func New(entries map[string]Entry) *Snapshot { return &Snapshot{base: &layer{entries}} }

// Lookup returns the entry at path, and whether there is one.
func (s *Snapshot) Lookup(path string) (entry Entry, exists bool) {
	if s == nil {
		return entry, false
	}
	changed, isChanged := s.changes[path]
	if !isChanged {
		entry, exists = s.base.entries[path]
	} else if changed != nil {
		return *changed, true
	}
	return entry, exists
}

// IsDir reports whether there is a directory at path.
func (s *Snapshot) IsDir(path string) bool {
	entry, _ := s.Lookup(path)
	return entry.Mode.IsDir()
}

// All yields each path and its entry, in no order.
func (s *Snapshot) All(yield func(string, Entry) bool) {
	for path, entry := range s.base.entries {
		if _, isChanged := s.changes[path]; !isChanged && !yield(path, entry) {
			return
		}
	}
	for path, entry := range s.changes {
		if entry != nil && !yield(path, *entry) {
			return
		}
	}
}

// useRoot opens dir in a private descriptor table, so that the test keeps its POSIX locks on the files there.
func useRoot(dir string, use func(*os.Root) error) error {
	return privatefd.Run(func() error {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		defer root.Close()
		return use(root)
	})
}

// A reader reads entries, and passes each to add.
type reader struct {
	add       func(path string, entry Entry)
	byteCount int64 // of the tree so far
}

var errTooLarge = fmt.Errorf("the tree holds more than %d MiB; keep caches and large files outside it", MaxBytes>>20)

// readPermissions holds the permissions that reading takes, by type of file.
var readPermissions = map[fs.FileMode]fs.FileMode{fs.ModeDir: 0o500, 0: 0o400}

// readEntry adds path, a direct child of parent. Starting at parent avoids resolving the whole path for each file.
func (r *reader) readEntry(parent *os.Root, path string, isRecursive bool) error {
	name := filepath.Base(path)
	info, err := parent.Lstat(name)
	if err != nil {
		return err
	}
	e := Entry{Mode: info.Mode()}
	defer func() { r.add(path, e) }()
	// A command could hide what it wrote by taking away permissions.
	if need := readPermissions[e.Mode.Type()]; e.Mode&need != need {
		err = changeMode(parent, name, e.Mode|need)
		if err != nil {
			return err
		}
		defer changeMode(parent, name, e.Mode) //nolint:errcheck // it has just worked
	}
	switch e.Mode.Type() {
	case 0:
		r.byteCount += info.Size()
		if r.byteCount > MaxBytes {
			return errTooLarge
		}
		data, err := parent.ReadFile(name)
		e.Content, e.ModTime = string(data), info.ModTime().UnixNano()
		return err
	case fs.ModeSymlink:
		e.Content, err = parent.Readlink(name)
		return err
	case fs.ModeDir:
		if isRecursive {
			return r.readDir(parent, path)
		}
	}
	return nil
}

func (r *reader) readDir(parent *os.Root, path string) error {
	root, err := parent.OpenRoot(filepath.Base(path))
	if err != nil {
		return err
	}
	defer root.Close()
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(-1)
	err = errors.Join(err, dir.Close())
	for i := 0; i < len(names) && err == nil; i++ {
		err = r.readEntry(root, filepath.Join(path, names[i]), true)
	}
	return err
}

// ListChanged returns the paths that differ in after, parents first.
func (s *Snapshot) ListChanged(after *Snapshot) (changed []string) {
	candidates := slices.AppendSeq(slices.Collect(maps.Keys(s.changes)), maps.Keys(after.changes))
	if s.base != after.base {
		candidates = slices.AppendSeq(slices.AppendSeq(candidates, maps.Keys(s.base.entries)), maps.Keys(after.base.entries))
	}
	for _, path := range candidates {
		original, existed := s.Lookup(path)
		current, exists := after.Lookup(path)
		if existed != exists || original != current {
			changed = append(changed, path)
		}
	}
	slices.Sort(changed)
	return slices.Compact(changed)
}

// Restore turns the tree at dir from now back into s. Nothing may be writing it.
func (s *Snapshot) Restore(dir string, now *Snapshot) error {
	return useRoot(dir, func(root *os.Root) error { return s.restoreRoot(root, now) })
}

// removeTree calls rundir.RemoveAll on a thread with the process's descriptor table, since
// that function uses Root.Chmod: see changeMode. It opens only directories, so it drops no lock.
func removeTree(path string) error {
	result := make(chan error)
	go func() { result <- rundir.RemoveAll(path) }()
	return <-result
}

// hasOneLink reports whether writing the file at path can change no other path.
func hasOneLink(root *os.Root, path string) bool {
	info, err := root.Lstat(path)
	return err == nil && getLinkCount(info) == 1
}

func (s *Snapshot) restoreRoot(root *os.Root, now *Snapshot) (err error) {
	dirs, isRemoved := map[string]bool{}, map[string]bool{}
	for _, path := range s.ListChanged(now) {
		original, existed := s.Lookup(path)
		current, exists := now.Lookup(path)
		parent := filepath.Dir(path)
		if dir, _ := s.Lookup(parent); dir.Mode.IsDir() {
			dirs[parent] = true
			err = errors.Join(err, changeMode(root, parent, dir.Mode|0o700))
		}
		switch {
		case isRemoved[parent]:
			isRemoved[path] = true
		case !exists || original.Mode.IsDir() && current.Mode.IsDir():
		case existed && original.Mode.IsRegular() && current.Mode.IsRegular() && hasOneLink(root, path):
			// It keeps its inode, which the test may have open or locked.
			err = errors.Join(err, changeMode(root, path, 0o600))
		default:
			isRemoved[path] = true
			err = errors.Join(err, removeTree(filepath.Join(root.Name(), path)))
		}
		switch {
		case !existed:
		case original.Mode.IsDir():
			dirs[path] = true
			err = errors.Join(err, root.MkdirAll(path, 0o700))
		case original.Mode.IsRegular():
			modified := time.Unix(0, original.ModTime)
			err = errors.Join(err, root.WriteFile(path, []byte(original.Content), 0o600), changeMode(root, path, original.Mode), root.Chtimes(path, modified, modified))
		case original.Mode.Type() == fs.ModeSymlink:
			err = errors.Join(err, root.Symlink(original.Content, path))
		}
	}
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(dirs))) {
		dir, _ := s.Lookup(path)
		err = errors.Join(err, changeMode(root, path, dir.Mode))
	}
	return err
}
