package branch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/srtkit/srtkit/internal/base/atomicfile"
	"github.com/srtkit/srtkit/internal/base/paths"
)

// A slot is the directory that holds a checkout. Beside the checkout, and so out
// of the commands' reach, it has these files.
const (
	// startFile exists once the checkout is complete. It lists the objects that the
	// checkout's refs named at first, one a line, starting with its own branch.
	startFile = "start"

	// recordFile holds a record. A slot of format 1 has none; see migrateSlot.
	recordFile = "record.json"
)

// A record is what the host knows about a checkout.
type record struct {
	Project string `json:"project,omitzero"` // the top of the repository
	Name    string `json:"name,omitzero"`    // the repository's branch

	// Ref is the branch in the checkout. It differs from Name once the checkout has been set aside.
	Ref string `json:"ref,omitzero"`

	// Seen is where the repository's branch was last seen, or "" if it has never existed.
	Seen string `json:"seen,omitzero"`

	// Copied lists the ignored dependencies that were copied in, which are not work.
	Copied []string `json:"copied,omitzero"`
}

// readRecord fills in r from a slot, and leaves it as it is if the slot has none.
func readRecord(slot string, r *record) error {
	path := filepath.Join(slot, recordFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, r)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged; remove it, which loses no work: %w", path, err)
	}
	return nil
}

func (r record) write(slot string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(slot, recordFile), append(data, '\n'), 0o600)
}

// loadState reads the state of the checkout that is kept in the slot, if there is one.
func (c *Checkout) loadState() error {
	start, err := os.ReadFile(filepath.Join(c.slot, startFile))
	c.baseObjects = strings.Fields(string(start))
	c.Resumed = !errors.Is(err, fs.ErrNotExist) && paths.Exists(c.Root)
	c.record = record{Project: c.repo.Top, Name: c.Name, Ref: c.Name}
	switch {
	case !c.Resumed:
		return nil
	case len(c.baseObjects) == 0:
		return fmt.Errorf("the record of the checkout at %s is damaged; move the checkout away", c.Root)
	}
	return readRecord(c.slot, &c.record)
}

// isStale reports whether the user has deleted or reset the branch since the
// checkout was kept. To go on with it would bring the discarded commits back.
func (c *Checkout) isStale(ctx context.Context) bool {
	if c.record.Seen == "" || c.record.Seen == c.initialTip {
		return false
	}
	if c.initialTip == "" {
		return true
	}
	_, err := c.repo.Run(ctx, "merge-base", "--is-ancestor", c.record.Seen, c.initialTip)
	return getExitCode(err) > 0
}

// setAside moves the kept checkout to the slot of a generated name, and locks a new, empty slot.
func (c *Checkout) setAside() error {
	moved := c.record
	moved.Name, moved.Seen = generateName(), ""
	slot := filepath.Join(filepath.Dir(c.slot), paths.MakeKey(moved.Name))
	if err := os.Rename(c.slot, slot); err != nil {
		return err
	}
	err := moved.write(slot)
	_ = c.lock.Close() // it went with the directory
	c.lock = nil
	if err != nil {
		return err
	}
	c.SetAside = moved.Name
	c.lock, err = c.lockSlot()
	if err != nil {
		return err
	}
	return c.loadState()
}
