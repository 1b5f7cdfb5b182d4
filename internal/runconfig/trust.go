package runconfig

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/srtkit/srtkit/internal/base/atomicfile"
	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/reexec/placeholder"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// recordVersion is the newest format. Every earlier one must stay readable.
const recordVersion = 1

// A record is the trust file, which docs/srtrun.md describes.
type record struct {
	Version int                `json:"version"`
	Trusted map[string]digests `json:"trusted"` // by the path of a RepoFile
}

// digests holds the SHA-256 of files, by path.
type digests map[string]string

func getTrustFile() string { return filepath.Join(host.ConfigDir(), "trust.json") }

func readRecord() (record, error) {
	r := record{Version: recordVersion, Trusted: map[string]digests{}}
	data, err := os.ReadFile(getTrustFile())
	if isAbsent(err) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	var stored record
	data, err = jsonfile.Decode(data)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	switch {
	case stored.Version > recordVersion:
		return r, fmt.Errorf("%s has format version %d, which needs a newer srtrun", getTrustFile(), stored.Version)
	case err == nil && stored.Version < 1:
		err = errors.New(`the key "version" is missing`)
	}
	if err != nil {
		return r, fmt.Errorf("%s is damaged (%w); repair it, or remove it and trust each repository again", getTrustFile(), err)
	}
	maps.Copy(r.Trusted, stored.Trusted)
	return r, nil
}

func (r repoConfig) computeDigests() digests {
	sums := digests{}
	for path, content := range r.content {
		sums[path] = fmt.Sprintf("%x", sha256.Sum256(content))
	}
	return sums
}

func (r repoConfig) checkTrusted() error {
	if r.path == "" {
		return nil
	}
	stored, err := readRecord()
	if err != nil {
		return err
	}
	const fix = "then run `srtrun -trust`"
	trusted, now := stored.Trusted[r.path], r.computeDigests()
	if trusted == nil {
		return fmt.Errorf("%s is not trusted, and could widen the sandbox or choose a program for the host to run; read it and the files that it names, %s", r.path, fix)
	}
	for _, path := range append([]string{r.path}, slices.Sorted(maps.Keys(now))...) {
		if now[path] != trusted[path] {
			return fmt.Errorf("%s has changed, so it is not trusted; read it, %s", path, fix)
		}
	}
	return nil
}

// Trust records the present content of the repository's file for dir, and of
// the files that it names. It returns their paths.
func Trust(dir string) ([]string, error) {
	repo, err := readRepoConfig(dir)
	if err != nil {
		return nil, err
	}
	if repo.path == "" {
		return nil, fmt.Errorf("there is no %s to trust in %s, or above it in a repository", RepoFile, dir)
	}
	if _, err := readPolicy(repo.Settings, repo, dir); err != nil {
		return nil, err
	}
	if placeholder.Is(host.ConfigDir()) {
		return nil, fmt.Errorf("a sandbox that can write the home directory is holding the place of %s; try again when it has ended", host.ConfigDir())
	}
	if err := os.MkdirAll(host.ConfigDir(), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(host.ConfigDir(), flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	stored, err := readRecord()
	if err != nil {
		return nil, err
	}
	stored.Trusted[repo.path] = repo.computeDigests()
	return slices.Sorted(maps.Keys(repo.content)), stored.write()
}

// write replaces the file in one step, so that a crash loses no earlier entry.
func (r record) write() error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(getTrustFile(), append(data, '\n'), 0o600)
}
