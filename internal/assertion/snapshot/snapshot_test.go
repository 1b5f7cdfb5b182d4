//go:build linux

package snapshot_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/assertion/snapshot"
	"github.com/srtkit/srtkit/internal/reexec/rundir"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestRestoreUndoesAnything(t *testing.T) {
	for _, damage := range []string{
		"echo y >>d/e/file", "touch -d 2001-01-01 top", "chmod 0 top", "chmod 0 d/e d", "rm -r d", "mv d moved", "mkfifo fifo",
		"mkdir -p new/a; touch new/a/b; chmod 0 new/a new", "rm top; mkdir top; touch top/a", "ln -sfn top link",
		`rm -r d; ln -s "$0" d`, `ln -sf "$0/e/file" top`, `ln -f "$0/e/file" top`, "chmod u+w ro; rm ro/file; chmod u-w ro",
	} {
		t.Run(damage, func(t *testing.T) {
			dir, outside := testenv.MakeTempDir(t), testenv.MakeTempDir(t)
			defer rundir.RemoveAll(dir) //nolint:errcheck // t.TempDir reports what stays
			bystander := testenv.WriteFile(t, outside+"/e/file", "outside")
			tracker := snapshot.NewTracker(dir)
			defer tracker.Close()
			after := func(script string) *snapshot.Snapshot {
				cmd := exec.Command("sh", "-ec", script, outside)
				cmd.Dir = dir
				require.NoError(t, cmd.Run())
				s, err := tracker.Capture()
				require.NoError(t, err)
				return s
			}
			before := after("mkdir -p d/e ro; echo x >d/e/file; echo t >top; touch ro/file; chmod 555 ro; ln -s d link")
			damaged := after(damage)
			require.NotEmpty(t, before.ListChanged(damaged))
			require.NoError(t, before.Restore(dir, damaged))
			assert.Empty(t, before.ListChanged(after("")))
			assert.Equal(t, "outside", testenv.ReadFile(t, bystander))
		})
	}
}
