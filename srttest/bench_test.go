//go:build linux

package srttest

import (
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

// BenchmarkDenials reports how many srt CLI runs a table of 50 denials costs,
// each with its own box and its control run.
func BenchmarkDenials(b *testing.B) {
	Require(b)
	rows := []targetFactory{
		withSecret(`cat "$0"`), withDir((*Box).ReadOnlyDir, `touch "$0/new"`), withEnv((*Box).SecretEnv, "env"), withSocket,
		withServer(false, false, func(s *Server) []string { return []string{"curl", s.URL} }),
	}
	home, env := testenv.MakeHomeEnv(b)
	file := testenv.WriteFile(b, home+"/s.json", `{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`)
	var table, cli time.Duration
	for b.Loop() {
		began := time.Now()
		for i := range 50 {
			box := New(b)
			target, command := rows[i%len(rows)](b, box)
			box.AssertDenied(b, target, command...)
		}
		table += time.Since(began)
		began = time.Now()
		for range 25 {
			cmd := exec.Command(testenv.GetCLIPath(b), "-s", file, "true")
			cmd.Dir, cmd.Env = home, append(cmd.Environ(), env...)
			require.NoError(b, cmd.Run())
		}
		cli += time.Since(began)
	}
	b.ReportMetric(25*float64(table)/float64(cli), "CLI-runs/table")
}
