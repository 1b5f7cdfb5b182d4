package testenv

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/srtkit/srtkit/srtexec/settings"
)

// SkipExamplesIfUnavailable adds every Example function to -test.skip under -short, or if
// checkHost reports a blocked host. An example cannot skip itself. Call it from TestMain.
func SkipExamplesIfUnavailable(checkHost func() error) {
	flag.Parse()
	if !testing.Short() {
		// A rerun of one test must start no worker, and CI must not skip.
		isRerun := strings.HasPrefix(flag.Lookup("test.run").Value.String(), "^Test")
		if isRerun || os.Getenv("SRTKIT_REQUIRE") == "1" {
			return
		}
		err := checkHost()
		if blocked, isBlocked := errors.AsType[*settings.BlockedError](err); !isBlocked || blocked.Reason == settings.Unrecognised {
			return
		}
		fmt.Println("skipping the examples:", err)
	}
	pattern := strings.TrimSuffix("^Example|"+flag.Lookup("test.skip").Value.String(), "|")
	_ = flag.Set("test.skip", pattern) // A string flag accepts any value.
}
