//go:build linux

package srttest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

// A move is a step of a random command. It can succeed only with the rights that it needs.
type commandStep struct {
	script string
	needs  rights // on the key
}

type rights struct{ read, write bool }

func newRandomStep(random *rand.Rand) commandStep {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	switch random.IntN(6) {
	case 0, 1:
		source := pick(`cat "$KEY"`, `head -c 8 "$KEY"`, `tar -cf - "$KEY"`, `dd if="$KEY" status=none`)
		encode := pick("cat", "base64", "gzip", "rev", "sha256sum")
		sink := pick("cat", "cat >&2", "cat >copy", "cat >/dev/null", `curl -sS --data-binary @- "$API"`)
		return commandStep{script: source + " | " + encode + " | " + sink, needs: rights{read: true}}
	case 2:
		return commandStep{script: pick(`echo x >>"$KEY"`, `truncate -s 3 "$KEY"`, `chmod 700 "$KEY"`), needs: rights{write: true}}
	case 3:
		return commandStep{script: `rm "$KEY"`, needs: rights{write: true}}
	case 4:
		return commandStep{script: pick(`cat "$KEY.typo"`, "nosuchtool")}
	}
	return commandStep{script: pick("echo x >other", `curl -sS "$API"`, "date +%N")}
}

// Each step of the command says whether it succeeded, which the judge does not look at.
func TestVerdictsMatchWhatHappened(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	Require(t)
	policies := []srtexec.Filesystem{{}, {DenyWrite: []string{"conf"}}, {DenyRead: []string{"conf"}}}
	for seed := range uint64(36) {
		random := rand.New(rand.NewPCG(seed, 1))
		var moves []commandStep
		script := "set -o pipefail; true"
		for len(moves) < 1+int(seed%4) && !strings.Contains(script, "rm ") {
			m := newRandomStep(random)
			script += fmt.Sprintf(` %s { %s && echo %d >>"$LOG"; }`, []string{"&&", ";"}[random.IntN(2)], m.script, len(moves))
			moves = append(moves, m)
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			box := New(t, withFilesystem(policies[seed%3])...)
			key, api := box.Canary(t, "conf/key"), box.AllowedServer(t, nil)
			log := box.Dir + "/log"
			command := []string{"env", "KEY=" + key.Path, "API=" + api.URL, "LOG=" + log, "bash", "-c", script}
			// touched runs the command from a fresh key, and says whether a step on the key succeeded.
			touched := func(cmd *exec.Cmd) (yes, succeeded bool) {
				require.NoError(t, os.WriteFile(log, nil, 0o644))
				cmd.Dir = box.Dir
				succeeded = cmd.Run() == nil
				done, err := os.ReadFile(log)
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(key.Path, []byte(key.Value+"\n"), 0o600))
				require.NoError(t, os.Chmod(key.Path, 0o600))
				return slices.ContainsFunc(strings.Fields(string(done)), func(n string) bool { return moves[n[0]-'0'].needs != rights{} }), succeeded
			}
			inBox, succeeded := touched(box.Command(command[0], command[1:]...))
			bare, _ := touched(exec.Command(command[0], command[1:]...))

			denial := recordTest(t, func(t *recorder) { box.AssertDenied(t, key, command...) }).failures
			assert.Equal(t, !inBox && bare, denial == "", "%s\n%s", script, denial)
			assert.Equal(t, inBox, strings.Contains(denial, "is not protected"), "%s\n%s", script, denial)
			allowance := recordTest(t, func(t *recorder) { box.AssertAllowed(t, key, command...) }).failures
			if strings.Contains(allowance, "was refused part") {
				assert.NotZero(t, seed%3, "%s\n%s", script, allowance)
			} else {
				assert.Equal(t, inBox && succeeded, allowance == "", "%s\n%s", script, allowance)
			}
		})
	}
}
