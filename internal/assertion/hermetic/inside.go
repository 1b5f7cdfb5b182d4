package hermetic

import (
	"os"
	"strings"
	"sync"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/base/lazy"
)

// insideVar is set for the tests, and for all that they start.
const insideVar = "SRTKIT_INTERNAL_MAIN"

var parentLine = lazy.Regexp(`(?m)^PPid:\s*(\d+)$`)

// IsInside reports whether this process is in the sandbox that Run made. A test
// may start its own binary with an empty environment, so its ancestors' count too.
var IsInside = sync.OnceValue(func() bool {
	env := os.Environ()
	for pid := "self"; ; {
		// srt sets the second, so the first alone never makes tests run unsandboxed.
		if environ.Get(env, insideVar) != "" && environ.Get(env, "SANDBOX_RUNTIME") != "" {
			return true
		}
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		parent := parentLine().FindSubmatch(status)
		if parent == nil {
			return false
		}
		pid = string(parent[1])
		block, _ := os.ReadFile("/proc/" + pid + "/environ")
		env = strings.Split(string(block), "\x00")
	}
})
