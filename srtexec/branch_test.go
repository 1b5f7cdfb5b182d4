//go:build linux

package srtexec_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gotest.tools/v3/fs"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srttest"
)

const commitOnBranch = "; git add -A; git commit -qm work"

// openBranchAndRun opens a branch, and runs a script on it.
func openBranchAndRun(t *testing.T, config srtexec.Config, name, script string) (*srtexec.Branch, string) {
	t.Helper()
	requireSandbox(t)
	b, err := srtexec.OpenBranch(t.Context(), config, name)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	out, err := b.Command("sh", "-ec", script).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return b, strings.TrimSpace(string(out))
}

func TestBranchImportsOnlyItsCommits(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile(".mcp.json", "{}"), fs.WithDir("sub", fs.WithFile("a", "old")))
	repo.Git(t, "tag", "v1")
	start := repo.Git(t, "rev-parse", "main")
	config := repo.Config()
	config.Dir = repo.Join("sub")
	b, stray := openBranchAndRun(t, config, "agent/x", "test -s ../.mcp.json; echo new > a"+commitOnBranch+
		"; git branch -f main; git tag -f v1 >/dev/null; git tag v2; echo stray | git hash-object -w --stdin")
	landing, err := b.Land(t.Context())
	require.NoError(t, err)
	tip := repo.Git(t, "rev-parse", "agent/x")
	assert.Equal(t, srtexec.Landing{Branch: "agent/x", Commit: tip}, landing)
	assert.Equal(t, tip+" agent/x\n"+start+" main\n"+start+" v1", repo.Git(t, "for-each-ref", "--format=%(objectname) %(refname:short)"))
	assert.Equal(t, "sub/a", repo.Git(t, "diff", "--name-only", "main", "agent/x"))
	assert.Equal(t, "old", testenv.ReadFile(t, repo.Join("sub/a")))
	assert.NotContains(t, repo.Git(t, "cat-file", "--batch-all-objects", "--batch-check"), stray)
	assert.Empty(t, repo.Git(t, "fsck", "--strict"))
	assert.NoDirExists(t, b.Dir)

	_, err = b.Land(t.Context())
	assert.ErrorIs(t, err, srtexec.ErrClosed)
	_, out := openBranchAndRun(t, config, "agent/x", "cat a")
	assert.Equal(t, "new", out, "an existing branch goes on from its tip")
}

func TestBranchCannotTouchTheRepository(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile("a", ""))
	around := filepath.Dir(repo.Path)
	repo.Git(t, "worktree", "add", "-q", around+"/linked")
	config := repo.Config()
	config.Settings.Filesystem.AllowWrite = []string{around, ".", repo.Join(".git")}
	targets := "repo/a repo/.git/refs/heads/main repo/.git/objects/tmp_x repo/.git/HEAD linked/a"
	script := "cd " + around + "; for f in " + targets + " beside; do if touch $f 2>/dev/null; then echo $f; fi; done"
	_, out := openBranchAndRun(t, config, "work", script)
	assert.Equal(t, "beside", out)
	config.Dir = repo.Home
	assert.Equal(t, strings.Fields(targets+" beside"), strings.Fields(assertPresetWorks(t, config, script)), "the control")
}

func TestBranchRulesCoverBothCopies(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFiles(map[string]string{"relative": "x", "absolute": "x", "a.key": "x", "frozen": "x"}))
	script := "for f in relative absolute a.key; do cat $f " + repo.Path + "/$f || true; done 2>/dev/null; if touch frozen 2>/dev/null; then echo w; fi"
	config := repo.Config()
	_, out := openBranchAndRun(t, config, "control", script)
	assert.Equal(t, "xxxxxxw", out)
	config.Settings.Filesystem = srtexec.Filesystem{DenyRead: []string{"relative", repo.Join("absolute"), "**/*.key"}, DenyWrite: []string{"frozen"}}
	_, out = openBranchAndRun(t, config, "work", script)
	assert.Empty(t, out)
}

func TestBranchWorksUnderAHiddenHome(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile("a", ""))
	config := repo.Config()
	config.Settings.Filesystem = srtexec.Filesystem{DenyRead: []string{filepath.Dir(repo.Path)}, AllowRead: []string{"."}}
	b, _ := openBranchAndRun(t, config, "", "echo new > a"+commitOnBranch)
	_, err := b.Merge(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "new\n", testenv.ReadFile(t, repo.Join("a")))
}

func TestBranchNeverRunsTheCheckoutsProgramsOnTheHost(t *testing.T) {
	repo, mark := srttest.NewRepo(t), testenv.MakeTempDir(t)+"/ran"
	config := repo.Config()
	config.Settings.Filesystem.AllowGitConfig = true
	b, _ := openBranchAndRun(t, config, "work", "echo '* filter=x' > .gitattributes; echo 1 > a"+commitOnBranch+
		"; git config filter.x.clean 'touch "+mark+"; cat'; echo 2 > a")
	landing, err := b.Land(t.Context())
	require.NoError(t, err)
	assert.NoFileExists(t, mark)
	repo.Git(t, "-C", landing.Kept, "status")
	assert.FileExists(t, mark, "the control")
}

func TestBranchRefusesABadCommit(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile("a", ""))
	b, _ := openBranchAndRun(t, repo.Config(), "work", `tree=$(printf '040000 tree %s\t.git\n' $(git rev-parse HEAD:) | git mktree)
		git update-ref HEAD $(git commit-tree -p HEAD -m bad $tree)`)
	before := repo.Git(t, "count-objects", "-v")
	landing, err := b.Land(t.Context())
	assert.ErrorContains(t, err, "hasDotgit")
	assert.DirExists(t, landing.Kept)
	assert.Equal(t, before, repo.Git(t, "count-objects", "-v"))
	assert.Empty(t, repo.Git(t, "branch", "--list", "work"))
}

func TestBranchKeepsWhatIsNotOnIt(t *testing.T) {
	for script, why := range map[string]string{
		"echo new > a":            "uncommitted changes",
		"touch untracked":         "uncommitted changes",
		"echo new > a; git stash": "stash",
		"git checkout -b other; touch b" + commitOnBranch:  "other branches",
		"git checkout --detach; touch b" + commitOnBranch:  "other branches",
		"git clone -q . nested" + commitOnBranch + " 2>&1": "nested repositories",
	} {
		repo := srttest.NewRepo(t, fs.WithFile("a", ""))
		b, _ := openBranchAndRun(t, repo.Config(), "work", script)
		landing, err := b.Merge(t.Context())
		assert.ErrorContains(t, err, why, script)
		assert.DirExists(t, landing.Kept, script)
		assert.Equal(t, "Start", repo.Git(t, "log", "--format=%s"))
	}
}

func TestBranchMergePreservesUserFiles(t *testing.T) {
	testenv.SkipIfShort(t)
	const smuggle = `git update-index --add --cacheinfo 100644,$(echo x | git hash-object -w --stdin),$f; git update-index --skip-worktree $f; git commit -qm work`
	for name, c := range map[string]struct {
		script, says string
		meanwhile    []string // git's arguments, once the file a has changed
	}{
		"conflict":       {"echo theirs > a" + commitOnBranch, `conflicts with main in "a"`, []string{"commit", "-am", "mine"}},
		"local change":   {"echo theirs > a" + commitOnBranch, "would be overwritten", []string{"config", "merge.autoStash", "true"}},
		"ignored file":   {"echo theirs > local; git add -f local" + commitOnBranch, "would be overwritten", []string{"status"}},
		"other branch":   {"touch b" + commitOnBranch, "no longer checked out", []string{"checkout", "-b", "other"}},
		"srt's own list": {"f=deep/.mcp.json; " + smuggle, "may not write", []string{"status"}},
		"configuration":  {"f=.srtkit.json; " + smuggle, "may not write", []string{"status"}},
		"denyWrite glob": {"f=ci/x.lock; " + smuggle, "may not write", []string{"status"}},
		"hooks":          {"f=hooks/pre-commit; " + smuggle, "may not write", []string{"config", "core.hooksPath", "hooks"}},
		"the control":    {"f=ci/x.txt; " + smuggle, "", []string{"status"}},
	} {
		t.Run(name, func(t *testing.T) {
			repo := srttest.NewRepo(t, fs.WithFiles(map[string]string{"a": "", ".gitignore": "local", "local": "mine"}))
			config := repo.Config()
			config.Settings.Filesystem.DenyWrite = []string{"**/*.lock"}
			b, _ := openBranchAndRun(t, config, "", c.script)
			testenv.WriteFile(t, repo.Join("a"), "mine")
			repo.Git(t, c.meanwhile...)
			before := repo.Git(t, "status", "--porcelain=v2", "--branch")
			landing, err := b.Merge(t.Context())
			assert.Equal(t, "minemine", testenv.ReadFile(t, repo.Join("a"))+testenv.ReadFile(t, repo.Join("local")))
			if c.says == "" {
				assert.NoError(t, err)
				assert.FileExists(t, repo.Join("ci/x.txt"))
				return
			}
			assert.ErrorContains(t, err, c.says)
			assert.Equal(t, before, repo.Git(t, "status", "--porcelain=v2", "--branch"))
			assert.Equal(t, "work", repo.Git(t, "log", "-1", "--format=%s", landing.Branch))
		})
	}
}

func TestBranchNeverDropsCommits(t *testing.T) {
	repo := srttest.NewRepo(t)
	repo.Git(t, "branch", "rewritten")
	rewritten, _ := openBranchAndRun(t, repo.Config(), "rewritten", "git commit -q --amend --allow-empty -m work")
	overtaken, _ := openBranchAndRun(t, repo.Config(), "overtaken", "touch a"+commitOnBranch)
	repo.Git(t, "branch", "overtaken")
	for _, b := range []*srtexec.Branch{rewritten, overtaken} {
		landing, err := b.Land(t.Context())
		assert.ErrorContains(t, err, "cannot move branch "+b.Name)
		assert.Equal(t, "Start", repo.Git(t, "log", "--format=%s", b.Name))
		assert.Equal(t, "work", repo.Git(t, "log", "-1", "--format=%s", landing.Branch))
	}
}

func TestBranchesRunInParallel(t *testing.T) {
	requireSandbox(t)
	repo := srttest.NewRepo(t)
	var all sync.WaitGroup
	for i := range 6 {
		all.Go(func() {
			b, err := srtexec.OpenBranch(t.Context(), repo.Config(), "")
			if assert.NoError(t, err) {
				assert.NoError(t, b.Command("sh", "-ec", fmt.Sprint("touch ", i, commitOnBranch)).Run())
				_, err = b.Merge(t.Context())
				assert.NoError(t, err)
			}
		})
	}
	all.Wait()
	assert.Equal(t, "0\n1\n2\n3\n4\n5", repo.Git(t, "ls-files"))
	assert.Equal(t, "## main", repo.Git(t, "status", "-sb"))
	assert.Equal(t, "* main", repo.Git(t, "branch"))
}

func TestBranchResumesAfterClose(t *testing.T) {
	repo := srttest.NewRepo(t)
	first, _ := openBranchAndRun(t, repo.Config(), "work", "echo draft > a")
	_, err := srtexec.OpenBranch(t.Context(), repo.Config(), "work")
	assert.ErrorContains(t, err, "another run is working on branch work")
	require.NoError(t, first.Close())
	second, out := openBranchAndRun(t, repo.Config(), "work", "cat a")
	assert.True(t, second.Resumed)
	assert.Equal(t, "draft", out)
}

func TestBranchWithoutCommitsIsNotMade(t *testing.T) {
	repo := srttest.NewRepo(t)
	b, _ := openBranchAndRun(t, repo.Config(), "idle", "true")
	landing, err := b.Land(t.Context())
	require.NoError(t, err)
	assert.Zero(t, landing)
	assert.Equal(t, "* main", repo.Git(t, "branch"))
}

func TestBranchIsRecreatedAfterDiscard(t *testing.T) {
	for _, discard := range [][]string{{"branch", "-D", "work"}, {"branch", "-f", "work", "main"}} {
		repo := srttest.NewRepo(t)
		first, _ := openBranchAndRun(t, repo.Config(), "work", "touch committed"+commitOnBranch+"; touch draft")
		_, err := first.Land(t.Context())
		require.NoError(t, err)
		repo.Git(t, discard...)
		second, files := openBranchAndRun(t, repo.Config(), "work", "ls")
		assert.False(t, second.Resumed)
		assert.Empty(t, files)

		old, _ := openBranchAndRun(t, repo.Config(), second.SetAside, "test -e draft"+commitOnBranch)
		_, err = old.Land(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "committed\ndraft", repo.Git(t, "ls-tree", "--name-only", second.SetAside))
	}
}

func TestBranchHasItsOwnCopyOfDependencies(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile(".gitignore", ".env\nout\n"), fs.WithDir("lib", fs.WithFile("index.js", "module.exports = 'old'")))
	repo.Git(t, "branch", "work") // from before they were ignored
	for name, content := range map[string]string{
		".gitignore": ".env\nout\nnode_modules/\n", ".env": "secret", "out/built": "",
		"node_modules/d/index.js": "module.exports = 'd'", "node_modules/d/.vscode/a": "", "lib/node_modules/e/index.js": "",
	} {
		testenv.WriteFile(t, repo.Join(name), content)
	}
	require.NoError(t, os.Symlink("../lib", repo.Join("node_modules/lib")))
	require.NoError(t, os.Symlink(repo.Join("lib"), repo.Join("node_modules/linked")))
	out, err := exec.Command("python3", "-m", "venv", "--without-pip", repo.Join("env")).CombinedOutput()
	require.NoError(t, err, "%s", out)
	testenv.WriteFile(t, repo.Join("env/.gitignore"), "*")
	testenv.WriteScript(t, repo.Join("env/bin/tool"), "#!"+repo.Join("env/bin/python")+"\nimport sys; print(sys.prefix)\n")

	b, printed := openBranchAndRun(t, repo.Config(), "work", `echo "module.exports = 'new'" > lib/index.js
		node -p '["d", "lib", "linked"].map(require).join()'; env/bin/tool
		test -e lib/node_modules/e; test ! -e .env; test ! -e out; echo changed > node_modules/d/index.js`+commitOnBranch)
	assert.Equal(t, "d,new,new\n"+b.Root+"/env", printed)
	landing, err := b.Salvage(t.Context())
	require.NoError(t, err)
	assert.Empty(t, landing.Kept, "the copies are not work")
	assert.Equal(t, "lib/index.js", repo.Git(t, "diff", "--name-only", "main", "work"))
	assert.Equal(t, "module.exports = 'd'", testenv.ReadFile(t, repo.Join("node_modules/d/index.js")))

	config := repo.Config()
	config.Settings.Filesystem.DenyRead = []string{"node_modules/d"}
	openBranchAndRun(t, config, "hidden", "test -e node_modules/lib; test ! -e node_modules/d/index.js")
}

func TestBranchHasTheSubmodules(t *testing.T) {
	inner, outer, repo := srttest.NewRepo(t, fs.WithFile("i", "inner")), srttest.NewRepo(t, fs.WithFile("o", "outer ")), srttest.NewRepo(t)
	add := func(to, sub *srttest.Repo, path string) {
		to.Git(t, "-c", "protocol.file.allow=always", "submodule", "add", "-q", sub.Path, path)
		to.Git(t, "-c", "protocol.file.allow=always", "submodule", "update", "-q", "--init", "--recursive")
		to.Git(t, "commit", "-qm", "add")
	}
	add(outer, inner, "in")
	add(repo, outer, "third party/out")
	add(repo, inner, "unused")
	repo.Git(t, "submodule", "deinit", "-q", "unused")
	const enter = "cd 'third party/out'; "

	b, out := openBranchAndRun(t, repo.Config(), "", "git submodule update --init 'third party/out'; touch new"+commitOnBranch+"; "+enter+"cat o in/i")
	assert.Equal(t, "outer inner", out)
	landing, err := b.Merge(t.Context())
	require.NoError(t, err)
	assert.Empty(t, landing.Kept)

	const commit = "git -c user.name=a -c user.email=a@localhost commit -qam work"
	for script, why := range map[string]string{
		enter + "echo draft > in/i": "uncommitted",
		enter + "cd in; echo new > i; " + commit + "; git branch saved; git checkout -q HEAD^": "nested repositories",
	} {
		b, _ = openBranchAndRun(t, repo.Config(), "", script)
		landing, err = b.Land(t.Context())
		require.NoError(t, err)
		assert.Contains(t, landing.Why, why)
		assert.Equal(t, "inner", testenv.ReadFile(t, repo.Join("third party/out/in/i")))
	}
}

func TestBranchOfAPartialClone(t *testing.T) {
	origin := srttest.NewRepo(t, fs.WithFile("a", "first"), fs.WithDir("dir", fs.WithFile("b", "first b")))
	origin.Git(t, "config", "uploadpack.allowFilter", "true")
	origin.Git(t, "branch", "old")
	testenv.WriteFile(t, origin.Join("a"), "second")
	testenv.WriteFile(t, origin.Join("dir/b"), "second b")
	origin.Git(t, "commit", "-qam", "second")
	for _, filter := range []string{"blob:none", "tree:0"} {
		clone := &srttest.Repo{Path: testenv.MakeTempDir(t) + "/clone", Home: origin.Home}
		origin.Git(t, "clone", "-q", "--filter="+filter, "-c", "user.name=a", "-c", "user.email=a@localhost", "file://"+origin.Path, clone.Path)
		b, _ := openBranchAndRun(t, clone.Config(), "", "git log; echo third > a"+commitOnBranch)
		_, err := b.Merge(t.Context())
		require.NoError(t, err, filter)
		assert.Equal(t, "third\n", testenv.ReadFile(t, clone.Join("a")))

		clone.Git(t, "branch", "old", "origin/old")
		b, out := openBranchAndRun(t, clone.Config(), "old", "cat dir/b; touch new"+commitOnBranch)
		assert.Equal(t, "first b", out)
		_, err = b.Land(t.Context())
		require.NoError(t, err, filter)
		clone.Git(t, "fsck", "--strict")
	}
}

func TestBranchOfOtherKindsOfRepository(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile("a", ""))
	repo.Git(t, "commit", "--allow-empty", "-m", "second")
	for name, args := range map[string][]string{
		"linked": {"worktree", "add"}, "shallow [é] *": {"clone", "--depth=1", "file://" + repo.Path}, "sha256": {"init", "--object-format=sha256"},
	} {
		other := &srttest.Repo{Path: filepath.Join(testenv.MakeTempDir(t), name), Home: repo.Home}
		repo.Git(t, append(args, other.Path)...)
		other.Git(t, "config", "user.name", `a "quoted" \ name`)
		other.Git(t, "config", "user.email", "a@example.invalid")
		other.Git(t, "commit", "--allow-empty", "-m", "own")
		b, _ := openBranchAndRun(t, other.Config(), "", "git log; touch new"+commitOnBranch)
		_, err := b.Merge(t.Context())
		assert.NoError(t, err, name)
		assert.FileExists(t, other.Join("new"))
	}
}

func TestBranchRefusesBadInput(t *testing.T) {
	requireSandbox(t)
	repo := srttest.NewRepo(t)
	for name, says := range map[string]string{
		"--force": "not a valid name", "a..b": "not a valid name", "../../x": "not a valid name", "@{-1}": "not a valid name",
		"HEAD": "not a valid name", "a\x1b[2J": `"a\x1b[2J" is not a valid name`, "main": "checked out", "main/x": "beside main",
	} {
		_, err := srtexec.OpenBranch(t.Context(), repo.Config(), name)
		assert.ErrorContains(t, err, says)
	}
	config := srtexec.Config{Dir: testenv.MakeTempDir(t), Home: repo.Home}
	_, err := srtexec.OpenBranch(t.Context(), config, "work")
	assert.ErrorContains(t, err, "not in a git repository")
	repo.Git(t, "init", config.Dir)
	_, err = srtexec.OpenBranch(t.Context(), config, "work")
	assert.ErrorContains(t, err, "has no commit")
}

// BenchmarkBranchSetUp times a checkout of 20,000 files, up to the end of a first command.
func BenchmarkBranchSetUp(b *testing.B) {
	srttest.Require(b)
	repo := srttest.NewRepo(b)
	for i := range 20_000 {
		testenv.WriteFile(b, repo.Join(fmt.Sprint(i/100), fmt.Sprint(i)), strings.Repeat(fmt.Sprintln("line", i), 100))
	}
	repo.Git(b, "add", "-A")
	repo.Git(b, "commit", "-qm", "files")
	repo.Git(b, "gc", "-q")
	sandbox, err := srtexec.New(repo.Config())
	require.NoError(b, err)
	defer sandbox.Close()
	timed := func(name string, setUp func(b *testing.B) (dir string)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				dir := setUp(b)
				b.StopTimer()
				require.NoError(b, os.RemoveAll(dir))
				b.StartTimer()
			}
		})
	}
	timed("git-worktree-add", func(b *testing.B) string {
		dir := b.TempDir()
		repo.Git(b, "worktree", "add", "-q", "--detach", dir)
		return dir
	})
	timed("OpenBranch", func(b *testing.B) string {
		branch, err := srtexec.OpenBranch(b.Context(), repo.Config(), "")
		require.NoError(b, err)
		require.NoError(b, branch.Command("true").Run())
		require.NoError(b, branch.Close())
		return branch.Dir
	})
}

func TestBranchKeepsIgnoredOutput(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile(".gitignore", "results\n__pycache__\n.cache\n"))
	b, _ := openBranchAndRun(t, repo.Config(), "", "mkdir -p a/__pycache__ .cache; touch a/__pycache__/b.pyc .cache/c")
	landing, err := b.Land(t.Context())
	require.NoError(t, err)
	assert.Empty(t, landing.Kept, "caches are not output")

	b, _ = openBranchAndRun(t, repo.Config(), "", "mkdir results; echo 42 >results/score; touch merged"+commitOnBranch)
	landing, err = b.Merge(t.Context())
	require.NoError(t, err)
	assert.FileExists(t, repo.Join("merged"))
	assert.Equal(t, "files that git ignores", landing.Why)
	_, out := openBranchAndRun(t, repo.Config(), b.Name, "cat results/score")
	assert.Equal(t, "42", out)
}

func TestBranchResumesAtTheBranchsNewTip(t *testing.T) {
	repo := srttest.NewRepo(t, fs.WithFile(".gitignore", "results\n"))
	b, _ := openBranchAndRun(t, repo.Config(), "work", "touch results first"+commitOnBranch)
	_, err := b.Land(t.Context())
	require.NoError(t, err)
	repo.Git(t, "branch", "-f", "work", repo.Git(t, "commit-tree", "-p", "work", "-m", "by the user", "work^{tree}"))
	b, _ = openBranchAndRun(t, repo.Config(), "work", "test -e results; touch second"+commitOnBranch)
	_, err = b.Land(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "work\nby the user\nwork\nStart", repo.Git(t, "log", "--format=%s", "work"))
}

func TestBranchWritesNoTemporaryFileInTheRepository(t *testing.T) {
	repo, bin := srttest.NewRepo(t), testenv.MakeTempDir(t)
	b, _ := openBranchAndRun(t, repo.Config(), "work", "touch a"+commitOnBranch)
	// Whatever is there when a git starts would stay if the caller were killed then.
	program, err := exec.LookPath("git")
	require.NoError(t, err)
	testenv.WriteScript(t, bin+"/git", fmt.Sprintf("#!/bin/sh\nfind '%s' -name 'tmp_*' -o -name pack >>'%s/seen'\nexec '%s' \"$@\"\n", repo.Join(".git"), bin, program))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	_, err = b.Merge(t.Context())
	require.NoError(t, err)
	assert.Contains(t, testenv.ReadFile(t, bin+"/seen"), "objects/pack")
	assert.NotContains(t, testenv.ReadFile(t, bin+"/seen"), "tmp_")
}
