//go:build linux

package srtexec_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/internal/testutil/treestate"
	"github.com/srtkit/srtkit/srtexec"
)

// forEachFileGrant calls test with a granted file in a visible directory, at the top of the home, and in its hidden part.
func forEachFileGrant(t *testing.T, test func(t *testing.T, r *fixture, file string)) {
	testmode.RequireGuard(t)
	for _, name := range []string{"visible/data.txt", "data.txt", ".config/tool/data.txt"} {
		t.Run(name, func(t *testing.T) {
			r := newFixtureDirs(t)
			file := testenv.WriteFile(t, filepath.Join(r.home, name), "")
			test(t, r.withConfig(srtexec.Config{Monitor: true, Journal: true, Settings: srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{file}}}}), file)
		})
	}
}

func TestGrantedFileIsSavedThroughASibling(t *testing.T) {
	forEachFileGrant(t, func(t *testing.T, r *fixture, file string) {
		for _, script := range []string{
			`sed -i s/old/newer/ "$1"`,
			`echo newer >"$1.tmp" && grep -q newer "$1.tmp" && mv "$1.tmp" "$1"`,
			`t=$(mktemp "$1.XXXXXX") && cp "$1" "$t" && chmod 644 "$t" && sed -i s/old/newer/ "$t" && mv "$t" "$1"`,
			`mv "$1" "$1~" && ! test -e "$1" && sed s/old/newer/ "$1~" >"$1" && rm "$1~"`,
			`python3 -c 'import os, sys, tempfile; fd, name = tempfile.mkstemp(dir=os.path.dirname(sys.argv[1])); os.write(fd, b"newer\n"); os.replace(name, sys.argv[1])' "$1"`,
			`echo newer >$TMPDIR/file && perl -e 'rename($ARGV[0], $ARGV[1]) or die $!' $TMPDIR/file "$1"`,
		} {
			testenv.WriteFile(t, file, "old\n")
			names, expected := listNames(t, filepath.Dir(file)), treestate.Describe(t, r.home)
			cmd := r.newShell(script+` && cat "$1" && stat -c %s "$1"`, file)
			assert.Equal(t, "newer\n6\n", requireSuccess(t, cmd), script)
			assert.Equal(t, "newer\n", testenv.ReadFile(t, file), script)
			assert.Equal(t, names, listNames(t, filepath.Dir(file)), script)
			assert.Empty(t, srtexec.Inspect(cmd).Violations, script)
			require.NoError(t, srtexec.Inspect(cmd).Journal.Undo(), script)
			assert.Equal(t, expected, treestate.Describe(t, r.home), script)
		}
	})
}

func TestFileGrantLeavesNoOtherSibling(t *testing.T) {
	forEachFileGrant(t, func(t *testing.T, r *fixture, file string) {
		testenv.WriteFile(t, file, "content")
		testenv.WriteFile(t, file+".bak", "the user's")
		testenv.WriteFile(t, filepath.Dir(file)+"/other", "the user's")
		names := listNames(t, filepath.Dir(file))
		for _, script := range []string{
			`set -C; : >"${1%/*}/Makefile"`, `: >"$1.py"`, `: >"$1.bak"`, `rm "$1.bak"`, `mv "$1" "$1.bak"`, `mkdir "$1.tmp"`, `ln -s / "$1.tmp"`, `mkfifo "$1.tmp"`,
			`: >"$1.tmp"; mv "$1.tmp" "${1%/*}/other"`,
		} {
			requireFailure(t, r.newShell(script, file))
		}
		cmd := r.newShell(`: >"$1.new"; : >"$1-wal"; mv "$1" "$1.old"`, file)
		requireSuccess(t, cmd)
		assert.Len(t, srtexec.Inspect(cmd).Violations, 3)
		assert.Equal(t, names, listNames(t, filepath.Dir(file)))
		assert.Equal(t, "content"+"the user's", testenv.ReadFile(t, file)+testenv.ReadFile(t, file+".bak"))
		if strings.Contains(file, ".config") {
			requireFailure(t, r.newShell(`cat "$1.bak" || stat "$1.bak"`, file))
		}
	})
}

func TestGrantedDatabaseKeepsItsJournal(t *testing.T) {
	const script = `import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1]); db.execute("pragma journal_mode=" + sys.argv[2])
db.execute("create table if not exists t(a)"); db.execute("insert into t values(1)"); db.commit()
print(db.execute("select count(*) from t").fetchone()[0], flush=True)
db.close() if sys.argv[3] == "close" else os._exit(0)`
	forEachFileGrant(t, func(t *testing.T, r *fixture, file string) {
		names := listNames(t, filepath.Dir(file))
		for i, args := range [][2]string{{"delete", "close"}, {"wal", "exit"}, {"wal", "close"}} {
			assert.Equal(t, strconv.Itoa(i+1)+"\n", requireSuccess(t, r.newCommand("python3", "-c", script, file, args[0], args[1])))
		}
		assert.Equal(t, names, listNames(t, filepath.Dir(file)))
	})
}

func TestRenameFromTempDir(t *testing.T) {
	r := newJournalFixture(t)
	expected := treestate.Describe(t, r.dir)
	const script = `move() { perl -e 'rename($ARGV[0], $ARGV[1]) or die "$ARGV[0]: " . ($! + 0) . "\n"' "$1" "$OLDPWD/$2"; }
		cd $TMPDIR; mkdir -p tree/sub repository/.git bare/objects bare/refs; touch file settings bare/HEAD; echo a >tree/sub/a; ln -s a tree/sub/link
		exec 3>>file; move file file; echo late >&3
		move settings .mcp.json; move repository repository; move bare bare
		(cd tree/sub && OLDPWD=$1 && move $TMPDIR/tree tree && ! touch .envrc 2>/dev/null) && ls`
	cmd := r.newShell(script, r.dir)
	assert.Equal(t, "settings: 18\nrepository: 18\nbare: 18\nbare\nrepository\nsettings\n", requireSuccess(t, cmd))
	assert.Equal(t, []string{"file", "tree"}, listNames(t, r.dir))
	assert.Equal(t, []string{"a", "link"}, listNames(t, r.dir+"/tree/sub"), "a descriptor of the old directory does not reach the new one")
	assert.Equal(t, "late\na\n", testenv.ReadFile(t, r.dir+"/file")+testenv.ReadFile(t, r.dir+"/tree/sub/link"))
	require.NoError(t, srtexec.Inspect(cmd).Journal.Undo())
	assert.Equal(t, expected, treestate.Describe(t, r.dir))
}

func TestReplacedFileKeepsItsGroup(t *testing.T) {
	testmode.RequireGuard(t)
	if os.Geteuid() != 0 || !runIsolated(t) { // only root can give itself a second group
		return
	}
	const group = 4242
	require.NoError(t, syscall.Setgroups([]int{group}))
	r := newIsolatedFixture(t, srtexec.Settings{Filesystem: writableWorkDir})
	for gid, expected := range map[int]uint32{group: group, group + 1: 0} {
		file := r.writeFile("file", "old")
		require.NoError(t, os.Chown(file, -1, gid))
		requireSuccess(t, r.newCommand("sed", "-i", "s/old/new/", "file"))
		info, err := os.Stat(file)
		require.NoError(t, err)
		assert.Equal(t, expected, info.Sys().(*syscall.Stat_t).Gid)
	}
}
