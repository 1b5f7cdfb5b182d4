package hostgit

import (
	"path/filepath"

	"github.com/srtkit/srtkit/internal/base/privatefd"
	"github.com/srtkit/srtkit/internal/git"
)

// MaxIndexSize is far above the index of any real repository.
const MaxIndexSize = 1 << 30

// GetHashSize returns the size of an object name in the repository at gitDir.
func (r ConfigReader) GetHashSize(gitDir string) (int, error) {
	settings, err := r.ReadFile(filepath.Join(GetCommonDir(gitDir), "config"))
	return git.GetHashSize(settings), err
}

// ReadIndex returns the entries of the index in gitDir. It runs no git there,
// since a command may have written the repository.
func (r ConfigReader) ReadIndex(gitDir string) ([]git.IndexEntry, error) {
	hashSize, err := r.GetHashSize(gitDir)
	if err != nil {
		return nil, err
	}
	index, err := readIndexFile(filepath.Join(gitDir, "index"), hashSize)
	if err != nil {
		return nil, err
	}
	return ListEntries(index, gitDir, hashSize)
}

// ListEntries returns the entries of index, with those of its shared index in gitDir.
func ListEntries(index git.IndexFile, gitDir string, hashSize int) ([]git.IndexEntry, error) {
	if index.Shared == "" {
		return index.Entries, nil
	}
	shared, err := readIndexFile(filepath.Join(gitDir, index.Shared), hashSize)
	return index.MergeShared(shared.Entries), err
}

func readIndexFile(path string, hashSize int) (git.IndexFile, error) {
	data, err := privatefd.ReadRegular(path, MaxIndexSize)
	if err != nil {
		return git.IndexFile{}, err
	}
	return git.ParseIndex(data, hashSize)
}
