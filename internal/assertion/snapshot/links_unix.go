//go:build unix

package snapshot

import (
	"io/fs"
	"syscall"
)

func getLinkCount(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Nlink) }
