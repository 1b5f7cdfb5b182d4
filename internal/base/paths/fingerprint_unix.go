//go:build unix

package paths

import (
	"crypto/sha256"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// A Fingerprint is a digest of the state of some paths, for detecting changes.
type Fingerprint struct {
	Shape    [sha256.Size]byte // each resolved path and file type
	Identity [sha256.Size]byte // Shape, and each device and inode number
	Exact    [sha256.Size]byte // Identity, and each ctime
}

// ComputeFingerprint returns the Fingerprint of absolute paths, which may contain symbolic links. It skips
// empty strings.
func ComputeFingerprint(paths []string) Fingerprint {
	var r Resolver
	var shape, identity, exact []byte
	for _, path := range paths {
		if path == "" {
			continue
		}
		resolved, links := r.Resolve(path)
		for _, link := range links {
			shape = append(shape, link.Path+"\x00"+link.Target+"\x00"...)
		}
		var stat unix.Stat_t
		_ = unix.Lstat(resolved, &stat) // a missing file is all zeros
		shape = binary.AppendUvarint(append(shape, resolved+"\x00"...), uint64(stat.Mode&unix.S_IFMT))
		identity = binary.AppendUvarint(binary.AppendUvarint(identity, uint64(stat.Dev)), stat.Ino) //nolint:unconvert // Dev differs between systems
		exact = binary.AppendVarint(exact, stat.Ctim.Nano())
	}
	identity = append(identity, shape...)
	return Fingerprint{sha256.Sum256(shape), sha256.Sum256(identity), sha256.Sum256(append(exact, identity...))}
}
