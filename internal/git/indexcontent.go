package git

import (
	"errors"
	"hash"
)

// WriteIndexContent writes the mode, object name, flags and path of each entry of the index in data. That is
// all but the cached stat data and the extensions, which git status refreshes. It rejects a split index.
func WriteIndexContent(w hash.Hash, data []byte, hashSize int) error {
	index, err := parseIndex(data, hashSize, w)
	if err == nil && index.Shared != "" {
		return errors.New("the index is split")
	}
	return err
}
