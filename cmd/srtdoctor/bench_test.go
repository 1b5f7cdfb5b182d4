//go:build linux || darwin

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srttest"
)

// A contender is a command to time.
type contender struct {
	name string
	args []string
	env  []string
}

func (c contender) run(b *testing.B, dir string) time.Duration {
	cmd := exec.Command(c.args[0], c.args[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), c.env...)
	start := time.Now()
	out, err := cmd.CombinedOutput()
	require.NoError(b, err, "%s", out)
	return time.Since(start)
}

// compare runs two commands by turns, and reports the time of each and their ratio.
func compare(b *testing.B, dir string, subject, baseline contender) {
	var ours, theirs time.Duration
	for b.Loop() {
		ours += subject.run(b, dir)
		theirs += baseline.run(b, dir)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.Seconds()*1000/float64(b.N), subject.name+"-ms")
	b.ReportMetric(theirs.Seconds()*1000/float64(b.N), baseline.name+"-ms")
	b.ReportMetric(float64(ours)/float64(theirs), "x-"+baseline.name)
}

// The goal is at most 2 x-srt.
func BenchmarkHostReport(b *testing.B) {
	srttest.Require(b)
	home, env := testenv.MakeHomeEnv(b)
	testenv.WriteFile(b, home+"/.srt-settings.json", `{"network": {"allowedDomains": [], "deniedDomains": []},
		"filesystem": {"denyRead": ["~/.ssh"], "allowWrite": [], "denyWrite": []}}`)
	compare(b, testenv.MakeTempDir(b), contender{"srtdoctor", []string{buildDoctor(b)}, env}, contender{"srt", []string{testenv.GetCLIPath(b), "--", "true"}, env})
}

// The goal is at most 1.5 x-vet. The module is the standard library, which must
// also give no findings. Each program has a build cache of its own, which starts
// empty, so the first run takes minutes.
func BenchmarkLargeModule(b *testing.B) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(b, err)
	dir := filepath.Join(strings.TrimSpace(string(root)), "src")
	subject := contender{"srtdoctor", []string{buildDoctor(b), "./..."}, []string{"GOCACHE=" + b.TempDir()}}
	baseline := contender{"vet", []string{"go", "vet", "./..."}, []string{"GOCACHE=" + b.TempDir()}}
	cold := float64(subject.run(b, dir)) / float64(baseline.run(b, dir))
	compare(b, dir, subject, baseline)
	b.ReportMetric(cold, "x-vet-cold")
}
