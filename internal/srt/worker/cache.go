//go:build linux || darwin

package worker

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"sync"

	"github.com/srtkit/srtkit/internal/base/atomicfile"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/host"
)

// Limits on the response cache.
const (
	maxInProcess = 64
	maxOnDisk    = 256
	maxSaves     = 6 // per worker; only the first responses delay the next process
)

// A responseCache holds the responses of one srt installation, so that a process whose commands make no
// connection need not start Node. Its files are in srt's install directory, which no sandbox may write. A nil
// cache is empty.
type responseCache struct {
	dir          string
	installation string // a digest of everything, other than the request, that responses depend on

	mu      sync.Mutex
	entries map[string][]byte
	saves   int
}

var capabilities = lazy.Regexp(`CapBnd:.*`)

// newResponseCache returns nil if responses could depend on state that the cache key does not cover.
func newResponseCache(spec Spec, key Key) *responseCache {
	s, script := spec.Settings, paths.ResolveExisting(spec.CLIs[0])
	if runtime.GOOS != "linux" || spec.Debug != nil || len(s.Extra) > 0 || !reflect.ValueOf(s.Credentials).IsZero() ||
		s.Network.TLSTerminate != nil || s.Network.HTTPProxyPort != 0 || s.Network.SOCKSProxyPort != 0 || !host.IsSrt(script) {
		return nil
	}
	files := []string{script, s.Seccomp.ApplyPath}
	for _, pattern := range []string{"../../package.json", "../sandbox/*.js", "../../vendor/seccomp/*/*"} {
		found, _ := filepath.Glob(filepath.Join(script, pattern)) // the patterns are valid
		files = append(files, found...)
	}
	for _, tool := range []string{"node", "bwrap", "socat", "rg", "bash", "which", s.BwrapPath, s.SocatPath, s.Ripgrep.Command} {
		if tool != "" {
			files = append(files, host.FindTool(tool))
		}
	}
	const format = 2
	status, _ := os.ReadFile("/proc/self/status") // srt's flags depend on the capabilities in it
	h := sha256.New()
	fmt.Fprintln(h, format, key, os.Geteuid(), string(capabilities().Find(status)), paths.ComputeFingerprint(files).Exact)
	h.Write(glue)
	return &responseCache{dir: filepath.Join(host.InstallDir(), "answers"), installation: string(h.Sum(nil)), entries: map[string][]byte{}}
}

func (c *responseCache) getEntryName(key string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(c.installation+key)))
}

// loadCached decodes the cached response for key into response, and reports whether there was one.
func loadCached[T any](c *responseCache, key string, response *T) bool {
	if c == nil {
		return false
	}
	name := c.getEntryName(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	data, known := c.entries[name]
	if !known {
		data, _ = os.ReadFile(filepath.Join(c.dir, name)) // then there is nothing to decode
	}
	encoded := data[min(len(data), sha256.Size):]
	if !bytes.Equal(data, addChecksum(name, encoded)) || json.Unmarshal(encoded, response) != nil {
		return false
	}
	c.storeInProcess(name, data)
	return true
}

// addChecksum returns the content of the cache file called name. A corrupt, edited or renamed file fails the
// checksum, and is a cache miss.
func addChecksum(name string, encoded []byte) []byte {
	sum := sha256.Sum256(append([]byte(name), encoded...))
	return append(sum[:], encoded...)
}

func (c *responseCache) storeInProcess(name string, data []byte) {
	if len(c.entries) >= maxInProcess {
		clear(c.entries)
	}
	c.entries[name] = data
}

// storeCached caches response under key. A write error, as in a read-only home, only causes a later cache
// miss.
func storeCached[T any](c *responseCache, key string, response T) {
	data, err := json.Marshal(response)
	if c == nil || err != nil {
		return
	}
	name := c.getEntryName(key)
	data = addChecksum(name, data)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.storeInProcess(name, data)
	c.saves++
	if c.saves <= maxSaves && os.MkdirAll(c.dir, 0o700) == nil {
		c.evictIfFull()
		_ = atomicfile.Write(filepath.Join(c.dir, name), data, 0o600)
	}
}

// evictIfFull removes every entry once there are maxOnDisk, since a miss costs only one start of Node.
func (c *responseCache) evictIfFull() {
	if entries, _ := os.ReadDir(c.dir); len(entries) >= maxOnDisk {
		for _, entry := range entries {
			_ = os.Remove(filepath.Join(c.dir, entry.Name())) // another process may be doing the same
		}
	}
}
