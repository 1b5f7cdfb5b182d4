package hermetic

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/violation"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Each letter of a test's name is something that it does: write, read a variable, set it, or panic.
func TestBisection(t *testing.T) {
	for _, c := range []struct {
		tests, expected string
		setUpWrites     bool
	}{
		{"a b c", "", false},
		{"a w c d ww", "w ww", false},
		{"s v a", "v", false},
		{"s sv v w", "v w", false},
		{"a w p ww", "w", false},
		{"a b", "TestMain", true},
		{"a w b", "TestMain w", true},
		{"", "TestMain", true},
	} {
		repeats := 0
		q := bisection{rerun: func(without []string) (seen observation, _ error) {
			repeats++
			if c.setUpWrites {
				seen.denials = []settings.Violation{{Target: fmt.Sprint("random", repeats)}}
			}
			for _, test := range strings.Fields(c.tests) {
				if slices.Contains(without, test) {
					continue
				}
				seen.tests = append(seen.tests, test)
				if strings.Contains(test, "w") {
					seen.denials = append(seen.denials, settings.Violation{Target: test})
				}
				if strings.Contains(test, "v") {
					seen.variables = []string{"V"}
				}
				if strings.Contains(test, "p") {
					break
				}
			}
			return seen, nil
		}}
		q.listAssigned = func(test string) []string { return []string{strings.Replace(test, "sv", "V", 1)} }
		require.NoError(t, q.attributeFailures())
		var attributed []string
		for _, f := range q.findings {
			attributed = append(attributed, f.test)
		}
		assert.Equal(t, c.expected, strings.Join(attributed, " "), c.tests)
	}
}

func FuzzParseTestNames(f *testing.F) {
	f.Add("=== RUN   TestA\n=== RUN   TestA/b\n    --- SKIP: TestA/b (0.00s)\nBenchmarkB\n")
	f.Fuzz(func(t *testing.T, output string) {
		// A name goes into a pattern as it is.
		for _, name := range parseTestNames(output).tests {
			require.False(t, name == "" || strings.ContainsAny(name, `/|()[]\.*+?^$ `), name)
		}
	})
}

func TestDenials(t *testing.T) {
	for v, counts := range map[settings.Violation]bool{
		{Kind: settings.DeniedWrite, Target: "/a"}:                                 true,
		{Kind: settings.DeniedRead, Target: "/a"}:                                  false,
		{Kind: settings.DeniedRead, Target: "/token"}:                              true,
		{Kind: settings.DeniedRead, Target: "/a", Code: violation.CredentialStore}: true,
		{Kind: settings.DeniedWrite, Target: "/no-home"}:                           false,
		{Kind: settings.DeniedConnect, Target: "127.0.0.1:1"}:                      true,
		{Kind: settings.DeniedConnect, Target: "[::1]:2"}:                          false,
		{Kind: settings.DeniedConnect, Target: "192.0.2.1:2"}:                      true,
		{Kind: settings.DeniedConnect, Target: "/a.sock"}:                          true,
	} {
		denials := newDenials(func() map[uint16]bool { return map[uint16]bool{1: true} }, []string{"/token"})
		denials.Add(nil, v)
		denials.Add(nil, v)
		assert.Equal(t, counts, len(denials.List()) == 1, v)
	}
}

func TestListWithheld(t *testing.T) {
	denied := settings.Credentials{EnvVars: []settings.CredentialEnvVar{{Name: "TOKEN", Mode: "deny"}}}
	assert.Equal(t, []string{"DB"}, listWithheld([]string{"DB=1", "TOKEN=a", "PATH=/a", "https_proxy=a", "TMPDIR=/a"}, []string{"PATH=/a"}, denied))
}

func TestListUpdateVariables(t *testing.T) {
	env := []string{"UPDATE_SNAPS=true", "GOLDEN_UPDATE=1", "UPDATE_FIXTURES=1", "NO_UPDATE_NOTIFIER=1"}
	assert.Equal(t, env[:2], listUpdateVariables(env, nil))
	assert.Equal(t, env[:3], listUpdateVariables(env, []string{"UPDATE_FIXTURES"}))
}

func TestFindEarlyReads(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/a_test.go", []byte(`package a
		const b, unused = "B", "F"
		var a, table, lazy = os.Getenv("A"), []string{"G"}, func() { os.Getenv("H") }
		func init() { envOr(b, ""); setUp(); log.Print("I"); func() { lookUp("K") }() }
		func setUp() { os.Getenv("J"); setUp() }
		func lookUp(name string) string { return os.Getenv(name) }
		func TestMain(*testing.M) { os.LookupEnv("C"); os.Getenv("UNSET"); os.Setenv("L", ""); os.Getenv("L") }
		func TestLate(*testing.T) { os.Getenv("E") }`), 0o644))
	assert.Equal(t, strings.Fields("A B C J K"), findEarlyReads(dir, strings.Fields("A B C D E F G H I J K L")))
}
