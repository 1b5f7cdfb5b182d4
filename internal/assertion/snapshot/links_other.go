//go:build !unix

package snapshot

import "io/fs"

// getLinkCount returns 0, for unknown.
func getLinkCount(fs.FileInfo) int { return 0 }
