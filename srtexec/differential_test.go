//go:build linux

package srtexec_test

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

// probeAll prints each file that it can read or add to, and each directory in which it can make one.
const probeAll = `for f; do
	grep -qs content "$f" && echo "read $f"
	(echo content >>"$f") 2>/dev/null && grep -qs content "$f" && echo "write $f"
	(echo "made $f" >>"${f%/*}/new") 2>/dev/null
done; true`

// A randomTree is a tree with links, and rules about it. One seed always gives the same one.
type randomTree struct {
	root  string
	files []string
	rules srtexec.Filesystem
}

func newRandomTree(t *testing.T, seed uint64) randomTree {
	random := rand.New(rand.NewPCG(seed, 1))
	one := func(from ...string) string { return from[random.IntN(len(from))] }
	dir := func() string { return one("a", "b", "secrets", "a/b", "a/secrets", "b/a", "../out", "../out/a") }
	name := func() string { return one("x.key", "y", ".env", ".bashrc") }
	w := randomTree{root: testenv.MakeTempDir(t)}
	project := filepath.Dir(testenv.WriteFile(t, w.root+"/project/y", "content\n"))
	for range 14 {
		file := dir() + "/" + name()
		testenv.WriteFile(t, filepath.Join(project, file), "content\n")
		w.files = append(w.files, file)
	}
	for range 4 {
		link, target := one(".", "a", "secrets", "b")+"/"+one("l", "m", "z.key"), one(append(w.files[:3:3], dir(), dir())...)
		if os.Symlink(filepath.Join(project, target), filepath.Join(project, link)) == nil {
			w.files = append(w.files, link+one("", "/"+name()))
		}
	}
	entries := func(most int, globs bool) (list []string) {
		for range random.IntN(most + 1) {
			choices := []string{dir(), dir() + "/**", one(w.files...), project + "/" + one("l", "m") + "/../" + one("a", "y"), one("l", "m")}
			if globs {
				choices = append(choices, "**/"+name(), "**/secrets/**", "*/*.key", dir()+"/*", "**/*.key")
			}
			list = append(list, one(choices...))
		}
		return list
	}
	w.rules = srtexec.Filesystem{DenyRead: entries(3, true), AllowRead: entries(1, true), DenyWrite: entries(2, false)}
	for range 1 + random.IntN(2) {
		if grant := one(".", ".", dir(), "../out"); isDir(filepath.Join(project, grant)) {
			w.rules.AllowWrite = append(w.rules.AllowWrite, grant)
		}
	}
	return w
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// listAllowed returns what the probe did, and what it left on the host.
func (w randomTree) listAllowed(t *testing.T, cmd *exec.Cmd) []string {
	cmd.Dir = w.root + "/project"
	out, err := cmd.Output()
	if err != nil {
		return nil // a refusal to start allows nothing
	}
	left := requireSuccess(t, exec.Command("find", w.root, "-name", "new", "-exec", "cat", "{}", "+"))
	return strings.FieldsFunc(string(out)+left, func(r rune) bool { return r == '\n' })
}

// `make stress` sets SRTKIT_SEEDS higher.
func TestWhatTheCLIDeniesIsDenied(t *testing.T) {
	t.Parallel()
	compared := 0
	seeds := getTestSize(t, "SRTKIT_SEEDS", 16)
	for seed := range uint64(seeds) {
		r := newFixtureDirs(t)
		theirs, ours := newRandomTree(t, seed), newRandomTree(t, seed)
		file := writeSettingsFile(t, r.home, srtexec.Settings{Filesystem: theirs.rules})
		cli := exec.Command(testenv.GetCLIPath(t), append([]string{"-s", file, "--", "sh", "-c", probeAll, "sh"}, theirs.files...)...)
		cli.Env = append(os.Environ(), "HOME="+r.home)
		byCLI := theirs.listAllowed(t, cli)
		bySrtkit := ours.listAllowed(t, r.withFilesystem(ours.rules).newShell(probeAll, ours.files...))
		if byCLI != nil && bySrtkit != nil {
			compared++
			looser := slices.DeleteFunc(bySrtkit, func(deed string) bool { return slices.Contains(byCLI, deed) })
			assert.Empty(t, looser, "seed %d: %+v", seed, ours.rules)
		}
	}
	require.Greater(t, compared, seeds/2)
}
