package privatefd

import (
	"io/fs"
	"sync"
	"syscall"
	"time"
)

// The same few programs and configuration files are read for every command, and each read takes a thread.
const (
	maxCachedFiles = 256
	maxCachedSize  = 64 << 10
)

// A version identifies the content of a file, or its first limit bytes.
type version struct {
	device, inode uint64
	changed       syscall.Timespec
	limit         int64
}

var cache = struct {
	sync.Mutex
	contents map[version]string
}{contents: map[version]string{}}

// readCached returns what read would, for the file that info describes.
func readCached(info fs.FileInfo, limit int64, read func() ([]byte, error)) ([]byte, error) {
	stat := info.Sys().(*syscall.Stat_t)
	key := version{uint64(stat.Dev), stat.Ino, stat.Ctim, limit} //nolint:unconvert // Dev differs between processors
	cache.Lock()
	content, found := cache.contents[key]
	cache.Unlock()
	if found {
		return []byte(content), nil
	}
	// A file that is written twice within one tick of its filesystem's clock keeps its time.
	const coarsestTick = 2 * time.Second
	isSettled := time.Since(time.Unix(stat.Ctim.Unix())) > coarsestTick
	data, err := read()
	if err != nil || !isSettled || len(data) > maxCachedSize || int64(len(data)) != min(limit, info.Size()) {
		return data, err
	}
	cache.Lock()
	defer cache.Unlock()
	if len(cache.contents) == maxCachedFiles {
		clear(cache.contents)
	}
	cache.contents[key] = string(data)
	return data, nil
}
