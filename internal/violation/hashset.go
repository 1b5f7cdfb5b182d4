package violation

import "hash/maphash"

// A hashSet counts different strings without keeping them, up to maxHashes. The zero value is empty.
type hashSet map[uint64]struct{}

const maxHashes = 1_000_000

var seed = maphash.MakeSeed()

func (s *hashSet) add(text string) {
	if *s == nil {
		*s = hashSet{}
	}
	if len(*s) < maxHashes {
		(*s)[maphash.String(seed, text)] = struct{}{}
	}
}
