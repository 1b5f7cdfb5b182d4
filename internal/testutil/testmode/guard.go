// Package testmode lets tests run under both enforcement modes: the guard, and mounts.
package testmode

import (
	"os"
	"testing"

	"github.com/srtkit/srtkit/internal/sandbox"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

// UnguardedVar is set where a test run keeps the guard from running on purpose.
const UnguardedVar = "SRTKIT_TEST_UNGUARDED"

// IsGuarded reports whether the guard runs here.
func IsGuarded() bool { return sandbox.CheckGuardSupport() == nil }

// RequireGuard skips a test under -short, and where the guard cannot run. CI must not do so by accident.
func RequireGuard(t testing.TB) {
	t.Helper()
	testenv.SkipIfShort(t)
	err := sandbox.CheckGuardSupport()
	if err != nil && os.Getenv("SRTKIT_REQUIRE") == "1" && os.Getenv(UnguardedVar) == "" {
		t.Fatalf("the guard cannot run: %v", err)
	} else if err != nil {
		t.Skipf("the guard cannot run: %v", err)
	}
}
