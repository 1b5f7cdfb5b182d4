// Package scan searches directory trees for what a policy must protect, in
// parallel, and much faster than srt does from Node.
package scan

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
)

type walkAction int

const (
	keep walkAction = 1 << iota
	descend
)

// A visitor returns the filter for the entries of dir, which is relative to the root
// and is empty or ends in a slash. It is called concurrently.
type visitor func(dir string) func(entry fs.DirEntry) walkAction

// A Disk caches directory listings, so that the searches for one sandbox read
// each directory only once. The zero value is ready to use.
type Disk struct{ listings sync.Map }

// walkTree returns the entries that visit keeps, and the directories that
// could not be listed. It follows no symlinks below root.
func (d *Disk) walkTree(root string, visit visitor) (kept, unlisted []string) {
	root = strings.TrimSuffix(root, "/") + "/"
	var (
		mu        sync.Mutex
		wg        sync.WaitGroup
		semaphore = make(chan struct{}, runtime.GOMAXPROCS(0))
		list      func(dir string)
	)
	add := func(to *[]string, path string) {
		mu.Lock()
		defer mu.Unlock()
		*to = append(*to, path)
	}
	list = func(dir string) {
		entries, err := d.readDir(root + dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			add(&unlisted, strings.TrimSuffix(root+dir, "/"))
		}
		filter := visit(dir)
		for _, entry := range entries {
			v := filter(entry)
			if v&keep != 0 {
				add(&kept, root+dir+entry.Name())
			}
			if v&descend == 0 || !entry.IsDir() {
				continue
			}
			sub := dir + entry.Name() + "/"
			select {
			case semaphore <- struct{}{}:
				wg.Go(func() {
					list(sub)
					<-semaphore
				})
			default:
				list(sub)
			}
		}
	}
	list("")
	wg.Wait()
	slices.Sort(kept)
	return kept, unlisted
}

// List returns the entries of a directory, in no order.
func (d *Disk) List(dir string) ([]fs.DirEntry, error) {
	return d.readDir(strings.TrimSuffix(dir, "/") + "/")
}

// Has reports whether a directory has an entry called name.
func (d *Disk) Has(dir, name string) bool {
	entries, _ := d.List(dir)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
}

// readDir is os.ReadDir without the sorting. The slash that ends path keeps it
// from opening anything but a directory.
func (d *Disk) readDir(path string) ([]fs.DirEntry, error) {
	if entries, ok := d.listings.Load(path); ok {
		return entries.([]fs.DirEntry), nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(-1)
	if err == nil {
		d.listings.Store(path, entries)
	}
	return entries, err
}
