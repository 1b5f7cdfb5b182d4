package branch

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/git/hostgit"
)

// migrateSlot converts a slot of format 1, which has no recordFile, and returns its record. It stores
// the record, and so runs once, unless the slot is locked, is incomplete or has a damaged recordFile.
func migrateSlot(slot string) record {
	r := recoverRecord(slot)
	lock := flock.New(slot, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if isLocked, _ := lock.TryLock(); isLocked && paths.Exists(filepath.Join(slot, startFile)) && !paths.Exists(filepath.Join(slot, recordFile)) {
		_ = r.write(slot) // after an error, the next call migrates the slot again
	}
	return r
}

// recoverRecord reads the branch and the project from the checkout's git directory. A command
// could have written those files, so a value is accepted only if its hash names the slot.
func recoverRecord(slot string) (r record) {
	readGitFile := func(name string) string {
		data, _ := privatefd.ReadRegular(filepath.Join(slot, checkoutDir, ".git", name), hostgit.MaxConfigSize)
		return strings.TrimSpace(string(data))
	}
	if name := strings.TrimPrefix(readGitFile("HEAD"), "ref: "+heads); paths.MakeKey(name) == filepath.Base(slot) {
		r.Name, r.Ref = name, name
	}
	if top := strings.TrimSuffix(readGitFile("objects/info/alternates"), "/.git/objects"); paths.MakeKey(top) == filepath.Base(filepath.Dir(slot)) {
		r.Project = top
	}
	return r
}
