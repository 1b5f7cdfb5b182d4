//go:build linux

package srtexec_test

import (
	"fmt"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func (r *fixture) withMonitor(s srtexec.Settings) *fixture {
	r.t.Helper()
	testmode.RequireGuard(r.t)
	return r.withConfig(srtexec.Config{Settings: s, Monitor: true})
}

// withoutFixes returns a command's violations without the advice about them.
func withoutFixes(cmd *exec.Cmd) []srtexec.Violation {
	violations := slices.Clone(srtexec.Inspect(cmd).Violations)
	for i := range violations {
		violations[i].Fix, violations[i].Remedy, violations[i].Code = "", settings.Remedy{}, ""
	}
	return violations
}

// listDenials runs cmd, whatever its status, and returns "kind target" for each violation.
func listDenials(t *testing.T, cmd *exec.Cmd) (list []string) {
	t.Helper()
	_ = cmd.Run()
	report := srtexec.Inspect(cmd)
	assert.NoError(t, report.Err)
	for _, v := range report.Violations {
		list = append(list, fmt.Sprint(v.Kind, " ", v.Target))
	}
	return list
}

func TestDeniedWritesAreReported(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t)
	r.writeFile("ro/file", "")
	r.writeFile("hidden/file", "")
	for _, allSockets := range []bool{false, true} {
		r := r.withMonitor(srtexec.Settings{
			Network:    srtexec.Network{AllowAllUnixSockets: allSockets},
			Filesystem: srtexec.Filesystem{AllowWrite: []string{"."}, DenyWrite: []string{"ro"}, DenyRead: []string{"hidden"}},
		})
		assert.Empty(t, listDenials(t, r.newShell(`set -e; echo a >a; mkdir -p d/e "$HOME"; mv a d/; ln -s /etc d/link; chmod 600 d/a; rm -r d; rm -f ro/missing
			cat ro/file >/dev/null 2>/dev/stderr; echo t >"$TMPDIR/t"`)), "none of these is denied")

		cmd := r.newShell(`echo x >"$HOME/a"; echo x >"$HOME/a"; mkdir ro/dir; cd ro; rm file; cd ..; touch b; mv b ro/b; echo x >.bashrc; touch hidden/new`)
		assert.Equal(t, []string{
			"write " + r.home + "/a", "write " + r.dir + "/ro/dir", "write " + r.dir + "/ro/file",
			"write " + r.dir + "/ro/b", "write " + r.dir + "/.bashrc", "write " + r.dir + "/hidden/new",
		}, listDenials(t, cmd))
		violations := srtexec.Inspect(cmd).Violations
		assert.Contains(t, violations[0].Reason, "allowWrite")
		assert.Contains(t, violations[1].Reason, "denyWrite")
		assert.Contains(t, violations[5].Reason, "denyRead")
	}
}

func TestViolationsBelongToOneCommand(t *testing.T) {
	t.Parallel()
	allowed := newServer(t, "127.0.0.1:0", false)
	r := newFixtureDirs(t).withMonitor(srtexec.Settings{Network: srtexec.Network{AllowedDomains: []string{allowed.addr}}})
	var wg sync.WaitGroup
	for i, construct := range []constructor{r.CommandContext, r.openInstance().CommandContext} {
		for j := range 6 {
			direct, proxied := newServer(t, "127.0.0.1:0", false), newServer(t, "127.0.0.1:0", false)
			file := fmt.Sprintf("%s/file%d-%d", r.home, i, j)
			wg.Go(func() {
				cmd := construct(t.Context(), "sh", "-c", `touch $0; curl $1; curl $3; curl --noproxy '' $3; exec curl --noproxy '' $2`, file, direct.URL, proxied.URL, allowed.URL)
				cmd.Dir = r.dir
				assert.Equal(t, []string{"write " + file, "connect " + direct.addr, "connect " + proxied.addr}, listDenials(t, cmd))
			})
		}
	}
	wg.Wait()
	assert.EqualValues(t, 24, allowed.hits.Load())
}

func TestIgnoreViolations(t *testing.T) {
	t.Parallel()
	a, b := newServer(t, "127.0.0.1:0", false), newServer(t, "127.0.0.1:0", false)
	r := newFixtureDirs(t).withMonitor(srtexec.Settings{IgnoreViolations: map[string][]string{"*": {"/always", a.addr}, "touch": {"/touched"}}})
	assert.Equal(t, []string{"write " + r.dir + "/seen"}, listDenials(t, r.newCommand("touch", "always", "touched", "seen")))
	assert.Equal(t, []string{"write " + r.dir + "/touched"}, listDenials(t, r.newCommand("sh", "-c", "mkdir always tou''ched")))
	assert.Equal(t, []string{"connect " + b.addr}, listDenials(t, r.newCommand("curl", "--noproxy", "", a.URL, b.URL)))
}

func TestViolationsAreBoundedAndPrintSafely(t *testing.T) {
	t.Parallel()
	r := newFixtureDirs(t).withMonitor(srtexec.Settings{})
	cmd := r.newShell(`touch "$1" $(seq 299) $(seq 299)`, "a\x1b[2J\nb")
	require.Len(t, listDenials(t, cmd), 100)
	report := srtexec.Inspect(cmd)
	assert.Equal(t, 200, report.Dropped)
	assert.Equal(t, "write "+r.dir+`/a\x1b[2J\nb: not under allowWrite`, fmt.Sprint(report.Violations[0]))
}

func TestInspect(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	cmd := r.newCommand("sleep", "0.1")
	require.Error(t, srtexec.Inspect(cmd).Err, "not started")
	require.NoError(t, cmd.Run())
	report := srtexec.Inspect(cmd)
	assert.True(t, report.Started)
	assert.Positive(t, report.Setup)
	assert.Greater(t, report.Run, 50*time.Millisecond)

	missing := r.newCommand("/no/such/program")
	err := missing.Run()
	assert.Equal(t, srtexec.Report{Err: err}, srtexec.Inspect(missing))

	bare := exec.Command("true")
	require.NoError(t, bare.Run())
	assert.Error(t, srtexec.Inspect(bare).Err)
}
