package journal

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srtkit/srtkit/srtexec/settings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/treestate"
)

// A command makes changes as the guard does, and records them in its journals.
type command struct {
	root, dir   string
	journals    []*Journal
	skipsCommit bool // as if the recording process had died
}

func startCommand(t *testing.T, root, store string) *command {
	dir, err := os.MkdirTemp(store, "")
	require.NoError(t, err)
	j, err := Create(dir, Header{Root: root})
	require.NoError(t, err)
	return &command{root: root, dir: dir, journals: []*Journal{j}}
}

func (c *command) applyChange(change func() error, steps ...Step) {
	for _, j := range c.journals {
		_ = j.Record(steps...)
	}
	_ = change()
	for _, j := range c.journals {
		if !c.skipsCommit {
			j.Commit("")
		}
	}
}

func (c *command) writeFile(name, content string) {
	step := Step{Operation: Replace, Path: c.root + "/" + name}
	if info, err := os.Lstat(step.Path); err == nil && !info.Mode().IsRegular() {
		return
	} else if err == nil {
		step.Operation = Write
	}
	c.applyChange(func() error { return os.WriteFile(step.Path, []byte(content), 0o644) }, step)
}

func (c *command) replacePath(name string, change func(path string) error) {
	c.applyChange(func() error { return change(c.root + "/" + name) }, Step{Operation: Replace, Path: c.root + "/" + name})
}

func (c *command) changeMetadata(name string, change func(path string) error) {
	if info, err := os.Lstat(c.root + "/" + name); err == nil && info.Mode()&os.ModeSymlink == 0 {
		c.applyChange(func() error { return change(c.root + "/" + name) }, Step{Operation: ChangeMetadata, Path: c.root + "/" + name})
	}
}

func (c *command) renamePath(from, to string, flags uint) {
	from, to = c.root+"/"+from, c.root+"/"+to
	target := Step{Operation: Replace, Path: to}
	if flags == unix.RENAME_EXCHANGE {
		target = Step{Operation: Move, Path: to, Target: from}
	}
	c.applyChange(func() error { return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, flags) }, target, Step{Operation: Move, Path: from, Target: to})
}

func (c *command) linkFile(from, to string) {
	from, to = c.root+"/"+from, c.root+"/"+to
	c.applyChange(func() error { return os.Link(from, to) }, Step{Operation: Observe, Path: from}, Step{Operation: Replace, Path: to})
}

func (c *command) applyRandomChange(random *rand.Rand) {
	names := []string{"a", "b", "c", "hardlink", "link", "d", "e", "d/a", "d/b", "d/e", "d/e/a", "e/a", "e/e", "sp ace\n\xff"}
	name, other := names[random.IntN(len(names))], names[random.IntN(len(names))]
	switch random.IntN(12) {
	case 0, 1:
		c.writeFile(name, strings.Repeat(fmt.Sprintln(random.IntN(3), string(rune(random.IntN(4)))), random.IntN(4)))
	case 2:
		c.replacePath(name, func(path string) error { return os.Mkdir(path, 0o750) })
	case 3:
		c.replacePath(name, func(path string) error { return os.Symlink("missing", path) })
	case 4:
		c.changeMetadata(name, func(path string) error { return os.Chmod(path, 0o600|os.FileMode(random.IntN(0o100))|0o100) })
	case 5:
		c.changeMetadata(name, func(path string) error { return os.Chtimes(path, time.Time{}, time.Unix(random.Int64N(1e9), 0)) })
	case 6:
		c.changeMetadata(name, func(path string) error { return unix.Setxattr(path, "user.test", []byte(other), 0) })
	case 7, 8:
		c.renamePath(name, other, []uint{0, 0, unix.RENAME_EXCHANGE}[random.IntN(3)])
	case 9:
		c.linkFile(name, other)
	default:
		c.replacePath(name, os.Remove)
	}
	if random.IntN(2) == 0 && !c.skipsCommit {
		c.journals[0].HasWriters()
	}
}

func (c *command) applyRandomChanges(random *rand.Rand) {
	for range random.IntN(40) {
		c.applyRandomChange(random)
	}
}

func makeTree(t *testing.T) string {
	root := testenv.MakeTempDir(t)
	for i, name := range []string{"a", "b", "d/a", "d/e/a"} {
		require.NoError(t, os.Chtimes(testenv.WriteFile(t, root+"/"+name, name+"\n"), time.Time{}, time.Unix(int64(i), 0)))
	}
	require.NoError(t, cmp.Or(os.Link(root+"/a", root+"/hardlink"), os.Symlink("missing/a", root+"/link")))
	return root
}

// makeStore returns a directory on the tree's filesystem, or on another.
func makeStore(t *testing.T, isOtherFilesystem bool) string {
	if !isOtherFilesystem {
		return testenv.MakeTempDir(t)
	}
	dir, err := os.MkdirTemp("/dev/shm", "journal-test")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func getSeedCount(usual int) uint64 {
	count, _ := strconv.Atoi(os.Getenv("SRTKIT_UNDO_SEEDS"))
	return uint64(cmp.Or(count, usual))
}

func forEachSeed(t *testing.T, usual int, test func(t *testing.T, random *rand.Rand, root, store string)) {
	for seed := range getSeedCount(usual) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			root, isOtherFilesystem := makeTree(t), seed%3 == 2
			if isOtherFilesystem { // a copy cannot restore a hard link to a path that the run did not touch
				require.NoError(t, os.Remove(root+"/hardlink"))
			}
			test(t, rand.New(rand.NewPCG(seed, 0)), root, makeStore(t, isOtherFilesystem))
		})
	}
}

func TestUndoRestoresConsecutiveRuns(t *testing.T) {
	forEachSeed(t, 45, func(t *testing.T, random *rand.Rand, root, store string) {
		var dirs []string
		var snapshots []map[string]string
		runCount := 3
		if strings.HasPrefix(store, "/dev/shm") { // a later run would start with hard links
			runCount = 1
		}
		for range runCount {
			snapshots = append(snapshots, treestate.Describe(t, root))
			c := startCommand(t, root, store)
			c.applyRandomChanges(random)
			c.skipsCommit = random.IntN(2) == 0
			if c.skipsCommit {
				c.applyRandomChange(random)
				require.NoError(t, unix.Close(c.journals[0].log.fd))
				require.NoError(t, Recover(c.dir))
			} else {
				c.journals[0].Finish()
			}
			dirs = append(dirs, c.dir)
		}
		for i, dir := range slices.Backward(dirs) {
			_, err := Undo(dir)
			require.NoError(t, err, "run %d", i)
			require.Equal(t, snapshots[i], treestate.Describe(t, root), "run %d", i)
		}
	})
}

const undoDirVariable, killDelayVariable = "JOURNAL_TEST_UNDO", "JOURNAL_TEST_DELAY"

func TestInterruptedUndoIsResumed(t *testing.T) {
	if dir := os.Getenv(undoDirVariable); dir != "" {
		delay, _ := time.ParseDuration(os.Getenv(killDelayVariable))
		go func() {
			for _, err := os.Stat(dir + "/" + undoingName); err != nil; _, err = os.Stat(dir + "/" + undoingName) {
				continue
			}
			for deadline := time.Now().Add(delay); time.Now().Before(deadline); {
				continue
			}
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}()
		_, err := Undo(dir)
		require.NoError(t, err)
		return
	}
	name := t.Name()
	forEachSeed(t, 15, func(t *testing.T, random *rand.Rand, root, store string) {
		expected, c := treestate.Describe(t, root), startCommand(t, root, store)
		c.applyRandomChanges(random)
		c.journals[0].Finish()
		for {
			if _, err := os.Stat(c.dir + "/" + logName); err != nil {
				break
			}
			cmd := exec.Command("/proc/self/exe", "-test.run=^"+name+"$")
			cmd.Env = append(os.Environ(), undoDirVariable+"="+c.dir, fmt.Sprintf("%s=%dus", killDelayVariable, random.IntN(1<<random.IntN(14))))
			out, _ := cmd.CombinedOutput()
			require.LessOrEqual(t, cmd.ProcessState.ExitCode(), 0, "%s", out)
		}
		require.Equal(t, expected, treestate.Describe(t, root))
	})
}

func permitAll(string, uint32) bool { return true }

func newMemoryJournal(t *testing.T, store string) *Journal {
	j := New(store, func(string, uint32) bool { return false })
	t.Cleanup(j.Close)
	return j
}

func TestRollbackIsRecordedByObservers(t *testing.T) {
	forEachSeed(t, 30, func(t *testing.T, random *rand.Rand, root, store string) {
		describeFiles := func() map[string]string { // a rollback leaves the times of directories
			tree := treestate.Describe(t, root)
			for name, state := range tree {
				if state[0] == 'd' {
					tree[name] = state[:10]
				}
			}
			return tree
		}
		initial, c := treestate.Describe(t, root), startCommand(t, root, store)
		c.applyRandomChanges(random)
		expected, inner := describeFiles(), newMemoryJournal(t, store)
		c.journals = append(c.journals, inner)
		c.applyRandomChanges(random)
		c.journals = c.journals[:1]
		require.Empty(t, inner.Rollback(permitAll, c.journals))
		require.Equal(t, expected, describeFiles())
		c.applyRandomChanges(random)
		c.journals[0].Finish()
		_, err := Undo(c.dir)
		require.NoError(t, err)
		require.Equal(t, initial, treestate.Describe(t, root))
	})
}

func TestPatchRevertsAndReapplies(t *testing.T) {
	forEachSeed(t, 15, func(t *testing.T, random *rand.Rand, root, store string) {
		runGit := func(input string, args ...string) string {
			cmd := exec.Command("git", append([]string{"--git-dir", store + "/git", "--work-tree", root}, args...)...)
			cmd.Dir, cmd.Stdin, cmd.Env = root, strings.NewReader(input), []string{"GIT_CONFIG_NOSYSTEM=1"}
			out, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s\n%s", out, input)
			return string(out)
		}
		hashTree := func() string { return runGit("", "add", "-A") + runGit("", "write-tree") }
		runGit("", "init", "-q")
		_ = os.Remove(root + "/hardlink") // a write would also change a path that the journal has not seen
		before, c := hashTree(), startCommand(t, root, store)
		c.applyRandomChanges(random)
		c.writeFile("added", "no newline")
		c.journals[0].Finish()
		var patch bytes.Buffer
		_, _, err := WriteDiff(Run{Dir: c.dir}, &patch)
		require.NoError(t, err)
		runGit(patch.String(), "apply", "--cached", "--whitespace=nowarn")
		assert.Equal(t, runGit("", "write-tree"), hashTree(), "%s", &patch)
		runGit(patch.String(), "apply", "--cached", "--whitespace=nowarn", "-R")
		assert.Equal(t, before, runGit("", "write-tree"))
	})
}

func TestUndoKeepsLaterChanges(t *testing.T) {
	writeFile := func(name string) func(root string) {
		return func(root string) { testenv.WriteFile(t, root+"/"+name, "later") }
	}
	outside := testenv.MakeTempDir(t)
	for _, row := range []struct {
		name, conflict string
		change         func(root string)
	}{
		{"edit", "a", writeFile("a")},
		{"edit through a hard link", "a", writeFile("hardlink")},
		{"edit of a created file", "new/file", writeFile("new/file")},
		{"edit of a moved file", "moved", writeFile("moved")},
		{"file in a created directory", "new/other", writeFile("new/other")},
		{"file at a removed path", "d/e/a", writeFile("d/e/a")},
		{"chmod", "a", func(root string) { _ = os.Chmod(root+"/a", 0o600) }},
		{"attribute", "a", func(root string) { _ = unix.Setxattr(root+"/a", "user.test", []byte("later"), 0) }},
		{"removal of a modified file", "a", func(root string) { _ = os.Remove(root + "/a") }},
		{"removal of a moved file", "moved", func(root string) { _ = os.Remove(root + "/moved") }},
		{"edit that keeps the size and the time", "a", func(root string) {
			info, _ := os.Stat(root + "/a")
			_ = os.Chtimes(testenv.WriteFile(t, root+"/a", "RUN"), time.Time{}, info.ModTime())
		}},
		{"symbolic link above", "d/e", func(root string) {
			require.NoError(t, cmp.Or(os.Rename(root+"/d", outside+"/d"), os.Symlink(outside+"/d", root+"/d")))
		}},
	} {
		root := makeTree(t)
		c := startCommand(t, root, t.TempDir())
		c.writeFile("a", "run")
		c.replacePath("new", func(path string) error { return os.Mkdir(path, 0o755) })
		c.writeFile("new/file", "run")
		c.renamePath("b", "moved", 0)
		c.replacePath("d/e/a", os.Remove)
		c.journals[0].Finish()
		row.change(root)
		expected := treestate.Describe(t, root)
		_, err := Undo(c.dir)
		require.ErrorIs(t, err, ErrConflict, row.name)
		assert.ErrorContains(t, err, strconv.Quote(root+"/"+row.conflict), row.name)
		assert.Equal(t, expected, treestate.Describe(t, root), row.name)
	}
	assert.NoFileExists(t, outside+"/d/e/a")
}

func TestUndoKeepsChangesMadeDuringTheRun(t *testing.T) {
	root := makeTree(t)
	c := startCommand(t, root, t.TempDir())
	c.writeFile("b", "first")
	c.writeFile("d/a", "first")
	require.False(t, c.journals[0].HasWriters())
	testenv.WriteFile(t, root+"/b", "another process")
	testenv.WriteFile(t, root+"/d/a", "another process")
	c.writeFile("b", "second")
	c.journals[0].Finish()
	_, err := Undo(c.dir)
	assert.ErrorContains(t, err, fmt.Sprintf("%q %q", root+"/b", root+"/d/a"))
}

func TestRecoveryOfAnOpenFile(t *testing.T) {
	for _, isLate := range []bool{false, true} {
		root := makeTree(t)
		c := startCommand(t, root, t.TempDir())
		c.writeFile("b", "run")
		require.NoError(t, unix.Close(c.journals[0].log.fd))
		testenv.WriteFile(t, root+"/b", "unknown writer")
		if isLate {
			require.NoError(t, os.Chtimes(c.dir+"/"+logName, time.Time{}, time.Now().Add(-time.Minute)))
			_, err := Undo(c.dir)
			assert.ErrorIs(t, err, ErrConflict)
			continue
		}
		result, err := Undo(c.dir)
		require.NoError(t, err)
		assert.Equal(t, "b\n", testenv.ReadFile(t, root+"/b"))
		copies, _ := filepath.Glob(result.Displaced + "/*-b")
		require.Len(t, copies, 1)
		assert.Equal(t, "unknown writer", testenv.ReadFile(t, copies[0]))
	}
}

func TestSummaryHasNetChanges(t *testing.T) {
	root := makeTree(t)
	require.NoError(t, os.Truncate(testenv.WriteFile(t, root+"/large", ""), MaxFileSize+1))
	require.NoError(t, os.Truncate(testenv.WriteFile(t, root+"/large-moved", ""), MaxFileSize+1))
	c := startCommand(t, root, t.TempDir())
	c.writeFile("temporary", "b\n")
	c.renamePath("temporary", "b", 0)
	c.writeFile("d/a", "d/a\n")
	c.writeFile("a", "A\n")
	c.writeFile("large", "small")
	c.renamePath("large-moved", "m", 0)
	c.journals[0].Finish()
	result, err := Undo(c.dir)
	require.NoError(t, err)
	assert.Equal(t, []settings.Change{{Path: root + "/a", Kind: settings.Modified}, {Path: root + "/large", Kind: settings.Modified}, {Path: root + "/large-moved", Kind: settings.Removed}, {Path: root + "/m", Kind: settings.Created}}, result.Changes)
	assert.Equal(t, []string{root + "/large"}, result.NotUndoable)
	assert.Equal(t, "small", testenv.ReadFile(t, root+"/large"))
	assert.Equal(t, "a\n", testenv.ReadFile(t, root+"/hardlink"))
	assert.FileExists(t, root+"/large-moved")
	assert.NoDirExists(t, c.dir)
}

func TestRollbackSkipsConflicts(t *testing.T) {
	root := testenv.MakeTempDir(t)
	c := &command{root: root, journals: []*Journal{newMemoryJournal(t, t.TempDir())}}
	for _, name := range []string{"edited", "recreated", "between", "forbidden", "untouched"} {
		testenv.WriteFile(t, root+"/"+name, "original")
		c.writeFile(name, "journaled")
		c.journals[0].Invalidate(root + "/" + name)
	}
	testenv.WriteFile(t, root+"/edited", "another's edit")
	c.replacePath("recreated", os.Remove)
	testenv.WriteFile(t, root+"/recreated", "another's edit")
	testenv.WriteFile(t, root+"/between", "another's edit")
	c.writeFile("between", "again")
	c.replacePath("dir", func(path string) error { return os.Mkdir(path, 0o755) })
	testenv.WriteFile(t, root+"/dir/added", "another's edit")

	skipped := c.journals[0].Rollback(func(path string, _ uint32) bool { return path != root+"/forbidden" }, nil)
	assert.Equal(t, []string{root + "/between", root + "/edited", root + "/forbidden", root + "/recreated"}, skipped)
	for name, expected := range map[string]string{
		"edited": "another's edit", "recreated": "another's edit", "between": "again", "dir/added": "another's edit", "forbidden": "journaled", "untouched": "original",
	} {
		assert.Equal(t, expected, testenv.ReadFile(t, root+"/"+name), name)
	}
}

func TestRollbackCopiesPrivateFiles(t *testing.T) {
	root := makeTree(t)
	j := New(t.TempDir(), func(path string, _ uint32) bool { return path == root+"/b" })
	defer j.Close()
	(&command{root: root, journals: []*Journal{j}}).renamePath("b", "moved", 0)
	writer, err := os.OpenFile(root+"/moved", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer writer.Close()
	require.Empty(t, j.Rollback(permitAll, nil))
	_, _ = writer.WriteString("planted")
	assert.Equal(t, "b\n", testenv.ReadFile(t, root+"/b"))
}

func TestUnusableBackupDirectory(t *testing.T) {
	root := makeTree(t)
	j := New(root+"/missing", func(string, uint32) bool { return false })
	require.ErrorContains(t, j.Record(Step{Operation: Write, Path: root + "/d/a"}), "save a backup of "+root+"/d/a")
	(&command{root: root, journals: []*Journal{j}}).replacePath("b", os.Remove)
	assert.Empty(t, j.Rollback(permitAll, nil))
	assert.Equal(t, "b\n", testenv.ReadFile(t, root+"/b"), "a descriptor keeps a removed file")
	j.Close()
	assert.Zero(t, descriptorCount.Load())
}

// mountSmallFilesystem returns "" after it has run the test again in a mount namespace.
func mountSmallFilesystem(t *testing.T) string {
	const mountVariable = "JOURNAL_TEST_MOUNT"
	if root := os.Getenv(mountVariable); root != "" {
		require.NoError(t, syscall.Mount("none", root, "tmpfs", 0, "size=256k"))
		return root
	}
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), mountVariable+"="+testenv.MakeTempDir(t))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return ""
}

func TestRollbackOnAFullDisk(t *testing.T) {
	root := mountSmallFilesystem(t)
	if root == "" {
		return
	}
	c := &command{root: root, journals: []*Journal{newMemoryJournal(t, t.TempDir())}}
	for _, name := range []string{"a", "b"} {
		testenv.WriteFile(t, root+"/"+name, "the user's edit")
		c.replacePath(name, os.Remove)
		c.writeFile(name, "")
	}
	require.ErrorIs(t, os.WriteFile(root+"/filler", make([]byte, 1<<20), 0o644), syscall.ENOSPC)
	assert.Empty(t, c.journals[0].Rollback(permitAll, nil))
	assert.Equal(t, "the user's editthe user's edit", testenv.ReadFile(t, root+"/a")+testenv.ReadFile(t, root+"/b"))
}

func TestUndoOnAFullDisk(t *testing.T) {
	disk := mountSmallFilesystem(t)
	if disk == "" {
		return
	}
	root := disk + "/project"
	for _, name := range []string{"early", "removed", "late"} {
		testenv.WriteFile(t, root+"/"+name, name)
	}
	c := startCommand(t, root, disk)
	c.writeFile("early", "run")
	c.writeFile("filler", strings.Repeat("x", 1<<20))
	c.replacePath("removed", os.Remove)
	c.writeFile("late", "run")
	c.journals[0].Finish()
	result, err := Undo(c.dir)
	require.NoError(t, err)
	assert.Equal(t, []string{root + "/late"}, result.NotUndoable)
	assert.Equal(t, "earlyremoved", testenv.ReadFile(t, root+"/early")+testenv.ReadFile(t, root+"/removed"))
	assert.NoFileExists(t, root+"/filler")

	require.Error(t, os.WriteFile(disk+"/filler", make([]byte, 1<<20), 0o644))
	c = startCommand(t, root, disk)
	c.replacePath("removed", os.Remove)
	c.journals[0].Finish()
	summary, err := Read(c.dir, nil)
	require.NoError(t, err)
	assert.ErrorIs(t, summary.CheckUndoable(), ErrNotUndoable, "a log that could not be written is reported")
}

// format1 must stay readable.
const format1 = `srtkit-journal 1 "/project" "sh -c job"

file 1 1 2049 12 0 33188 0 0 5 100 7 "" 33188 0 0 5 100 7 "" ""
path "/project/old\xff" 1 0 0
file 2 4 2049 13 77 0 0 0 0 0 0 "" 33188 0 0 3 200 0 "" ""
path "/project/new" 0 2 0

path "/project/torn" 0 `

func TestParseLog(t *testing.T) {
	s := storedJournal{Journal: newJournal("/missing"), dir: "/missing"}
	header, _, err := s.parseLog([]byte(format1))
	require.NoError(t, err)
	assert.Equal(t, Header{"/project", "sh -c job"}, header)
	assert.Equal(t, []settings.Change{{Path: "/project/new", Kind: settings.Created}, {Path: "/project/old\xff", Kind: settings.Removed}}, s.summarize().Changes)
	for _, row := range [][3]string{
		{"journal 1", "journal 2", "needs a newer srtkit"}, {`"/project/new"`, `"/project/../new"`, "not absolute and clean"},
		{" 0 2 0", " 0 3 0", "file 3 is not defined"}, {"file 2", "line 2", "line 5 of the log"},
	} {
		_, _, err := newJournal("").parseLog([]byte(strings.Replace(format1, row[0], row[1], 1)))
		assert.ErrorContains(t, err, row[2])
	}
}

func FuzzParseLog(f *testing.F) {
	f.Add(format1)
	f.Fuzz(func(t *testing.T, text string) {
		j := newJournal("")
		if _, _, err := j.parseLog([]byte(text)); err != nil {
			return
		}
		encodeLog := func(j *Journal) []byte {
			log := appendHeader(nil, Header{})
			for _, f := range j.files {
				log = appendFile(log, f)
			}
			for _, name := range j.ListPaths() {
				log = appendEntry(log, j.entries[name])
			}
			return append(log, '\n')
		}
		decoded := newJournal("")
		_, _, err := decoded.parseLog(encodeLog(j))
		require.NoError(t, err)
		require.Equal(t, string(encodeLog(j)), string(encodeLog(decoded)))
	})
}

func TestWriteAfterRemovalOfOneHardLink(t *testing.T) {
	root := makeTree(t)
	expected, c := treestate.Describe(t, root), startCommand(t, root, t.TempDir())
	var writer *os.File
	c.applyChange(func() (err error) { writer, err = os.OpenFile(root+"/hardlink", os.O_WRONLY, 0); return err }, Step{Operation: Write, Path: root + "/hardlink"})
	c.replacePath("hardlink", os.Remove)
	assert.True(t, c.journals[0].HasWriters())
	_, _ = writer.WriteString("written late")
	require.NoError(t, writer.Close())
	c.changeMetadata("a", func(path string) error { return os.Chmod(path, 0o600) })
	c.journals[0].Finish()
	_, err := Undo(c.dir)
	require.NoError(t, err)
	assert.Equal(t, expected, treestate.Describe(t, root))
}
