package srttest

import (
	"context"
	"errors"
	"os"
	"strconv"
	"sync"
	"testing"

	"github.com/srtkit/srtkit/internal/assertion/hermetic"
	"github.com/srtkit/srtkit/internal/assertion/testcache"
	"github.com/srtkit/srtkit/internal/command"
	"github.com/srtkit/srtkit/internal/policy"
	"github.com/srtkit/srtkit/srtexec/settings"
)

var checkHostOnce = sync.OnceValue(func() error {
	_, err := command.CheckHost(context.Background(), policy.Config{KeepWorker: true})
	return err
})

// Require skips the test if this host is known to be unable to run a sandbox, and for
// no other reason. It finds out by running one, once a process. With SRTKIT_REQUIRE=1,
// as in CI, it fails the test instead.
func Require(t testing.TB) {
	t.Helper()
	restoreUpdateFlag()
	if rerun == nil && !hermetic.IsInside() { // Otherwise this is the sandbox.
		skipIfBlocked(t, checkHostOnce())
	}
}

func skipIfBlocked(t testing.TB, err error) {
	t.Helper()
	var blocked *settings.BlockedError
	if !errors.As(err, &blocked) {
		if err != nil {
			t.Fatalf("srttest: %v", err)
		}
		return
	}
	if blocked.Reason == settings.Unrecognised {
		t.Fatalf("srttest: the sandbox did not start, and the cause is not known to be the host: %v", blocked)
	}
	t.Attr("classification", "environment_blocked")
	t.Attr("reason", string(blocked.Reason))
	t.Attr("command", strconv.Quote(blocked.Command))
	t.Attr("exit_code", strconv.Itoa(blocked.ExitCode))
	t.Attr("fix", blocked.Fix)
	if value := os.Getenv("SRTKIT_REQUIRE"); value != "" && value != "0" {
		t.Fatalf("srttest: SRTKIT_REQUIRE is set, and %v", blocked)
	}
	requireNoError(t, testcache.Disable()) // go test cannot see the host being repaired.
	t.Skip(blocked)
}
