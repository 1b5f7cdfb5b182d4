package branch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/git/hostgit"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
)

// getStoreDir returns the directory that holds all slots. Kept work must outlive a
// cleaning of the cache, so it is not there. An empty home means the caller's.
func getStoreDir(home string) string { return filepath.Join(host.GetStateDir(home), "branches") }

// A Kept is a checkout that has not been removed.
type Kept struct {
	Project, Name string // "" if they cannot be recovered from a slot of format 1
	Root          string
}

// listSlots lists every slot of the caller's.
func listSlots() (found []string) {
	store := getStoreDir("")
	projects, _ := os.ReadDir(store) // it is missing until the first branch
	for _, project := range projects {
		entries, _ := os.ReadDir(filepath.Join(store, project.Name()))
		for _, entry := range entries {
			if project.IsDir() && entry.IsDir() {
				found = append(found, filepath.Join(store, project.Name(), entry.Name()))
			}
		}
	}
	return found
}

// List returns the caller's checkouts, of all projects.
func List() (all []Kept) {
	for _, slot := range listSlots() {
		root := filepath.Join(slot, checkoutDir)
		if !paths.Exists(root) {
			continue
		}
		var r record
		if readRecord(slot, &r) != nil || !paths.Exists(filepath.Join(slot, recordFile)) {
			r = migrateSlot(slot)
		}
		all = append(all, Kept{r.Project, r.Name, root})
	}
	return all
}

// RemoveUnfinished removes what is left of set-ups and removals that were
// killed. No command has run in the first, and the work of the second has landed.
func RemoveUnfinished() (err error) {
	for _, slot := range listSlots() {
		lock := flock.New(slot, flock.SetFlag(os.O_RDONLY))
		if locked, _ := lock.TryLock(); !locked {
			continue
		}
		_, statErr := os.Stat(filepath.Join(slot, startFile))
		held, _ := lock.Stat()
		now, _ := os.Stat(slot)
		if os.IsNotExist(statErr) && os.SameFile(held, now) {
			err = errors.Join(err, rundir.RemoveAll(slot))
		}
		_ = lock.Close()
	}
	return err
}

// Discard removes the kept checkout of the branch called name, in the repository
// that holds dir, and returns where it was. The branch itself stays.
func Discard(dir, name string) (root string, err error) {
	top := hostgit.FindTop(dir)
	if top == "" {
		return "", fmt.Errorf("%s is %w", dir, hostgit.ErrNoRepository)
	}
	slot := filepath.Join(getStoreDir(""), paths.MakeKey(top), paths.MakeKey(name))
	c := &Checkout{Plan: &Plan{Name: name, slot: slot, Root: filepath.Join(slot, checkoutDir)}}
	if !paths.Exists(slot) {
		return "", fmt.Errorf("%s has no kept checkout of branch %q; srtrun -list shows those that are kept", top, name)
	}
	lock, err := c.lockSlot()
	if err != nil {
		return "", err
	}
	defer lock.Close()
	return c.Root, c.removeSlot()
}
