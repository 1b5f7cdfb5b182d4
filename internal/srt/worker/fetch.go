//go:build linux || darwin

package worker

import (
	_ "embed"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/srtkit/srtkit/internal/srt/wrap"
)

//go:embed fetch.cjs
var fetchScript []byte

// ProxyFetch has Node's fetch use the proxy, which srt does only on Windows. It is for
// a sandbox without the guard, in which a direct connection cannot reach the proxy.
func (w *Worker) ProxyFetch(layout *wrap.Wrap) error {
	layout.Set = append(layout.Set, "NODE_USE_ENV_PROXY=1")
	if runtime.GOOS != "linux" {
		return nil // Seatbelt has already been told what may be read
	}
	script := filepath.Join(w.tmp, "fetch.cjs")
	w.wroteFetch.Do(func() { w.fetchErr = os.WriteFile(script, fetchScript, 0o400) })
	layout.Set = append(layout.Set, "NODE_OPTIONS=--require "+strconv.Quote(script))
	layout.Files = append(layout.Files, script)
	return w.fetchErr
}
