package srttest

import (
	"os"
	"strings"
	"testing"
)

// AssertMinimal fails the test, and returns false, unless the command exits with
// 0 under the box's policy, and without each of its grants in turn is denied
// something that it did with that grant. It names the grants that are not
// needed, and leaves the box as it was.
//
// The grants are the entries of the settings' allow lists, their switches such
// as AllowGitConfig, the names in [WithAllowEnv], and the fixtures whose
// constructors start with Allowed. The default policy has two: "." and "~".
func (b *Box) AssertMinimal(t testing.TB, command ...string) bool {
	t.Helper()
	return b.runAssertion(t, "AssertMinimal", func() error { return b.box.CheckMinimal(b.ctx, b.timeout, b.newCommandScenario(command)) })
}

// AssertFootprint fails the test, and returns false, unless the command exits
// with 0 and did just what a golden file in testdata says. `go test -update`
// writes that file. The command's effects stay.
//
// The file has a line for each program that ran, each file that was written or
// read in the box, the module or the real home, each host that was reached, each
// request to the box's servers, and each attempt that was denied. It uses the
// names $WORK, $HOME, $DIR1, $SERVER1 and so on, so it suits any machine.
//
// If a name may be random, the command runs a second time to find out.
func (b *Box) AssertFootprint(t testing.TB, goldenFile string, command ...string) bool {
	t.Helper()
	return b.runAssertion(t, "AssertFootprint", func() error {
		path := getGoldenPath(goldenFile)
		expected, readErr := readFootprint(path)
		actual, err := b.box.RecordFootprint(b.ctx, b.timeout, b.newCommandScenario(command), expected)
		if err != nil {
			return err
		}
		return compareGolden(path, expected, readErr, actual)
	})
}

func readFootprint(path string) (string, error) {
	saved, err := os.ReadFile(path)
	// Editors and git add a byte order mark, change the ends of lines, and add or drop the last one.
	lines := strings.FieldsFunc(strings.TrimPrefix(string(saved), "\ufeff"), func(r rune) bool { return r == '\r' || r == '\n' })
	return strings.Join(append(lines, ""), "\n"), err
}
