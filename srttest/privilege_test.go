//go:build linux

package srttest

import (
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gotest.tools/v3/fs"
	"gotest.tools/v3/icmd"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

func TestAssertMinimal(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Setenv("WANTED", "1")
	box := New(t, WithAllowEnv("WANTED"), WithSettings(srtexec.Settings{Filesystem: srtexec.Filesystem{
		AllowWrite: []string{"."}, DenyRead: []string{"~/docs"}, AllowRead: []string{"~/docs/a"},
	}}))
	box.Canary(t, "~/docs/a")
	box.ReadOnlyDir(t)
	out, api := box.AllowedDir(t), box.AllowedServer(t, nil)
	steps := map[string]string{
		`allowWrite "."`:            "mkdir once",
		`allowRead "~/docs/a"`:      "cat ~/docs/a",
		`WithAllowEnv "WANTED"`:     `test "$WANTED"`,
		"the directory " + out.Path: "mkdir " + out.Join("once"),
		"the server " + api.URL:     "curl -f " + api.URL,
	}
	without := func(unused string) []string {
		script := "true"
		for grant, step := range steps {
			if grant != unused {
				script += " && " + step
			}
		}
		return shellCommand(script)
	}
	assert.True(t, box.AssertMinimal(t, without("")...))
	assert.NoDirExists(t, box.Dir+"/once")
	for unused := range steps {
		first, _, _ := strings.Cut(recordTest(t, func(t *recorder) { box.AssertMinimal(t, without(unused)...) }).failures, "\n")
		assert.Equal(t, "srttest: AssertMinimal: nothing shows that the command needs these grants: "+unused, first)
	}
}

func TestAssertMinimalRejectsFalsePasses(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	box := New(t, WithSettings(srtexec.Settings{Network: srtexec.Network{AllowAllUnixSockets: true}}))
	var used atomic.Bool
	once := box.AllowedServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if used.Swap(true) {
			w.WriteHeader(http.StatusGone)
		}
	}))
	for expected, command := range map[string][]string{
		"the command failed":                     {"false"},
		"the program could not be run":           {"no-such-make"},
		"the command line is empty":              nil,
		"grants: allowAllUnixSockets; the serve": {"true"},
		"acts only once":                         {"curl", "-f", once.URL},
	} {
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertMinimal(t, command...) }).failures, expected)
	}
	assert.Contains(t, recordTest(t, func(t *recorder) { New(t).AssertMinimal(t, "touch", "a") }).failures, `grants: allowWrite "~"`+"\n")
}

func TestAssertMinimalNeedsAViolation(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	t.Parallel()
	Require(t)
	for _, c := range []struct {
		scripts  []string
		isNeeded bool
	}{
		{[]string{"", "exit 1", "exit 1", ""}, false},
		{[]string{"", `touch "$0/error.log"; exit 1`}, false},
		{[]string{`touch "$0/a"; true`}, true},
		{[]string{`mktemp -p "$0"`}, true},
	} {
		failures := recordTest(t, func(t *recorder) {
			box := New(t, WithSettings(srtexec.Settings{IgnoreViolations: map[string][]string{"*": {"/"}}}))
			box.AssertMinimal(t, newScriptedCommand(t, box, box.AllowedDir(t).Path, c.scripts...)...)
		}).failures
		if c.isNeeded {
			assert.Empty(t, failures)
		} else {
			assert.Regexp(t, `needs these grants: the directory \S+\n`, failures)
		}
	}

	box := New(t, WithSettings(srtexec.Settings{Filesystem: srtexec.Filesystem{AllowRead: []string{"~/.config"}}}))
	box.Canary(t, "~/.config/tool")
	// curl exits with 0 on the proxy's 403, and test finds a hidden file missing.
	box.AssertMinimal(t, shellCommand(`curl --noproxy '' "$0"; test -f ~/.config/tool && cat ~/.config/tool; true`, box.AllowedServer(t, nil).URL)...)

	box = New(t, WithSettings(srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{".", "out"}}}))
	assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertMinimal(t, shellCommand("touch a out/a out/.bashrc; true")...) }).failures, `grants: allowWrite "out"`+"\n")
}

func TestAFootprintListsDenialsRequestsAndTheRealHome(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	home := useTemporaryHome(t)
	for _, name := range []string{".npmrc", "notes.txt", ".nvm/lib.js"} {
		testenv.WriteFile(t, filepath.Join(home, name), "content")
	}
	source, err := filepath.Abs("privilege_test.go")
	require.NoError(t, err)
	box := New(t)
	api, other := box.AllowedServer(t, nil), box.DeniedServer(t, nil)
	const script = `cat "$0/.npmrc" "$0/notes.txt" "$0/.nvm/lib.js" "$1" >/dev/null; curl -X DELETE "$2/v1/a?time=$$"; curl "$3"; true`
	box.AssertFootprint(t, testenv.WriteFile(t, t.TempDir()+"/golden", `denied connect $SERVER2
denied read $REAL_HOME/.npmrc
ran cat
ran curl
ran sh
reached $SERVER1
read $MODULE/srttest/privilege_test.go
read $REAL_HOME/notes.txt
requested DELETE $SERVER1/v1/a
`), shellCommand(script, home, source, api.URL, other.URL)...)
}

func TestAFootprintIsStable(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	t.Parallel()
	const commit = "date +%N >a && git add a && git -c user.name=A -c user.email=a@example.invalid commit -qm message"
	for script, expected := range map[string]string{
		commit: "wrote $WORK/.git/objects/(object)\n",
		"(i=0; while [ $((i += 1)) -lt 50000 ]; do :; done; echo >late) &": "wrote $WORK/late\n",
		"mktemp -p .": "wrote $WORK/(random)\n",
		`echo >"$(mktemp -dp .)/log"; mktemp -p "$0"; curl "$1/job/$(date +%N)"`: "denied write $DIR1/(random)\n",
	} {
		var footprint string
		for range 3 {
			box := New(t)
			box.Run(t, `sh -c "git init -q && `+commit+`"`).Assert(t, icmd.Success)
			api := box.AllowedServer(t, nil)
			command := shellCommand(script, box.ReadOnlyDir(t).Path, api.URL)
			if footprint == "" {
				footprint, _ = box.box.RecordFootprint(t.Context(), time.Minute, assertion.NewCommandScenario(command), "")
				assert.Contains(t, footprint, expected)
			} else {
				box.AssertFootprint(t, testenv.WriteFile(t, t.TempDir()+"/golden", footprint), command...)
			}
			made, _ := filepath.Glob(box.Dir + "/tmp.*")
			assert.Len(t, made, min(1, strings.Count(script, "mktemp")), "only the first run's effects stay")
			assert.Equal(t, strings.Count(script, "curl"), api.Hits())
		}
	}
}

const buildScript = `cat "$1/in" >copy; sed -i s/a/b/ copy; mkdir "$2/d"; mktemp; ls ~ >/dev/null; curl -s "$3"`

// newBuildBox makes a box with new paths and ports, and returns a command that uses all of them.
func newBuildBox(t testing.TB, more string) (*Box, []string) {
	box := New(t)
	in, out, api := box.ReadOnlyDir(t, fs.WithFile("in", "a")), box.AllowedDir(t), box.AllowedTLSServer(t, nil)
	box.Canary(t, "~/notes")
	return box, shellCommand(buildScript+more, "sh", in.Path, out.Path, api.URL)
}

func TestAssertFootprint(t *testing.T) {
	testenv.SkipIfShort(t)
	testmode.RequireGuard(t)
	t.Parallel()
	box, command := newBuildBox(t, "")
	assert.True(t, box.AssertFootprint(t, "build.golden", command...))
	assert.FileExists(t, box.Dir+"/copy")
	if isUpdateRequested() {
		return // The rest would overwrite the file with what it must not say.
	}

	saved := "\ufeff" + strings.ReplaceAll(strings.TrimSpace(testenv.ReadFile(t, "testdata/build.golden")), "\n", "\r\n")
	box, command = newBuildBox(t, `; touch "$1/denied"; true`)
	assert.Contains(t, recordTest(t, func(t *recorder) {
		box.AssertFootprint(t, testenv.WriteFile(t, t.TempDir()+"/saved", saved), command...)
	}).failures, "\n+denied write $DIR1/denied\n ran cat\n")

	for more, expected := range map[string]string{
		"; cat ~/notes":              "\n+read $HOME/notes\n",
		"; echo >~/notes":            "\n+wrote $HOME/notes\n",
		`; echo >"$(printf 'a\nb')"`: `+wrote $WORK/a\nb` + "\n",
		"; nosuchtool":               "the command failed (exit status 127)",
	} {
		box, command := newBuildBox(t, more)
		assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertFootprint(t, "build.golden", command...) }).failures, expected)
	}
	assert.Contains(t, recordTest(t, func(t *recorder) { box.AssertFootprint(t, "missing.golden", "true") }).failures, "go test -update writes it")
}
