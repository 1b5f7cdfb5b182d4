//go:build linux

package scan

import (
	"encoding/json"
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
)

func makeRandomTree(t *testing.T, random *rand.Rand, names []string) string {
	root := testenv.MakeTempDir(t)
	for range 300 {
		path := root
		for range 1 + random.IntN(5) {
			path = filepath.Join(path, names[random.IntN(len(names))])
		}
		// A name may already be taken by a file, or by a directory.
		if _ = os.MkdirAll(filepath.Dir(path), 0o755); strings.Count(path[len(root):], "/") == 1 && random.IntN(4) > 0 {
			continue
		}
		if random.IntN(20) == 0 {
			_ = os.Symlink("nowhere", path)
		} else if f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			require.NoError(t, f.Close())
		}
	}
	return root
}

func TestGlobsMatchWhatSrtMatches(t *testing.T) {
	root := makeRandomTree(t, rand.New(rand.NewPCG(1, 0)), strings.Fields(`a b ab .env a.key {a,b} [a] ! a\b é`))
	patterns := strings.Fields(`*.key **/.env **.key a/** a** **/a/*/b ?b ? */[ab] [a-b]* [!a] [^a] [b-a] [a */[]a] {a,b} a\b* a/**/b **/*.k?y ***/b a**/b`)
	cli, err := filepath.EvalSymlinks(testenv.GetCLIPath(t))
	require.NoError(t, err)
	out, err := exec.Command("node", append([]string{"--input-type=module", "-e", `
		const [module, root, ...patterns] = process.argv.slice(1)
		const { expandGlobPattern } = await import(module)
		console.log(JSON.stringify(patterns.map(p => expandGlobPattern(root + '/' + p, { anchor: root }))))`,
		filepath.Dir(cli) + "/sandbox/sandbox-utils.js", root}, patterns...)...).Output()
	require.NoError(t, err)
	var want [][]string
	require.NoError(t, json.Unmarshal(out, &want))
	require.NotEmpty(t, slices.Concat(want...))
	for i, pattern := range patterns {
		assert.ElementsMatch(t, want[i], new(Disk).Find(root, []Glob{CompileGlob(pattern)}).Matches, pattern)
	}
}

func FuzzGlob(f *testing.F) {
	f.Add("**/a*[b-c]?", "x/", "aabz")
	f.Fuzz(func(t *testing.T, pattern, dir, name string) {
		if strings.Contains(name, "/") || dir != "" && !strings.HasSuffix(dir, "/") {
			return
		}
		pattern, dir, name = strings.ToValidUTF8(pattern, ""), strings.ToValidUTF8(dir, ""), strings.ToValidUTF8(name, "")
		g := CompileGlob(pattern)
		whole := slices.Contains(g.consumeText(g.getStartState(), dir+name), len(g.steps))
		require.Equal(t, whole, g.Match(dir, name), "the shortcut changed the answer")
	})
}
