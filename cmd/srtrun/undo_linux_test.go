package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"gotest.tools/v3/fs"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/internal/testutil/treestate"
)

func newRecordingUser(t *testing.T, files ...fs.PathOp) *user {
	testmode.RequireGuard(t)
	return newUser(t, append(files, fs.WithFile("notes", "notes\n"))...)
}

func (u *user) runInProject(script string) {
	u.t.Helper()
	u.requireSuccess("-allow-write", ".", "-preset", "git", "-c", script)
}

func (u *user) getJournalStore() string { return u.home + "/.local/state/srtkit/journal" }

func TestUndoOfConsecutiveRuns(t *testing.T) {
	u := newRecordingUser(t, fs.WithFile(".gitignore", ".env\n"), fs.WithDir("src", fs.WithFile("main.go", "package main\n")))
	u.writeFile(".env", "TOKEN=1\n")
	u.writeFile("notes", "an uncommitted edit\n")
	var snapshots []map[string]string
	for _, script := range []string{
		"git reset -q --hard && git clean -qfdx",
		"git mv src lib && echo more >>notes && git commit -qam move && git checkout -qb other",
		"git gc -q && rm -r lib && mkdir -p a/b && touch a/b/c && chmod 555 a/b && chmod 0 a",
	} {
		snapshots = append(snapshots, treestate.Describe(t, u.Path))
		u.runInProject(script)
	}
	u.runInProject("cat notes >/dev/null")
	assert.Len(t, regexp.MustCompile(`(?m)^run +\d+ KiB +`+u.Path+` .* bash -c 'git `).FindAllString(u.requireSuccess("-list"), -1), 3)
	for _, expected := range slices.Backward(snapshots) {
		assert.Contains(t, u.requireStatus(0, "-undo"), "undid")
		require.Equal(t, expected, treestate.Describe(t, u.Path))
	}
	assert.Contains(t, u.requireStatus(125, "-undo"), "there is no journal")
	assert.NotContains(t, u.requireSuccess("-list"), "\nrun")
}

func TestDiffIsAPatch(t *testing.T) {
	u := newRecordingUser(t, fs.WithDir("src", fs.WithFile("main.go", "package main\n")))
	u.withDir(u.Join("src")).requireSuccess("-allow-write", "..", "-c", `echo more >>../notes; printf '\0\1' >data; ln -s main.go link; chmod +x main.go; touch temporary; rm temporary`)
	patch := u.requireSuccess("-diff")
	assert.NotContains(t, patch, "temporary")
	u.Git(t, "apply", "-R", testenv.WriteFile(t, u.home+"/patch", patch))
	assert.Empty(t, u.Git(t, "status", "-s"))
}

func TestUndoRefusesLaterChanges(t *testing.T) {
	u := newRecordingUser(t)
	u.runInProject("echo run >>notes; echo run >added; git add added")
	u.writeFile("notes", "later\n")
	assert.Contains(t, u.requireStatus(125, "-undo"), u.Join("notes"))
	assert.FileExists(t, u.Join("added"))
	diff := u.runSrtrun("-diff")
	assert.Equal(t, 125, diff.code)
	assert.Contains(t, diff.stdout, "+run")
	assert.NotContains(t, diff.stdout, "later")

	u.Git(t, "checkout", "notes")
	u.writeFile("staged", "")
	u.Git(t, "add", "staged")
	assert.Contains(t, u.requireStatus(125, "-undo"), ".git/index")
	u.Git(t, "rm", "-qf", "staged") // the index is a new file, with the entries that the run left
	u.requireStatus(0, "-undo")
	assert.Empty(t, u.Git(t, "status", "-s"))
}

func TestUndoRefusesChangesDuringTheRun(t *testing.T) {
	u := newRecordingUser(t)
	r := u.startSrtrun("-allow-write", ".", "-c", "echo run >>notes; sleep 0.3; echo ready; sleep 600")
	u.writeFile("notes", "the user's edit\n")
	require.NoError(t, r.Process.Signal(syscall.SIGTERM))
	r.waitForExit()
	assert.Contains(t, u.requireStatus(125, "-undo"), u.Join("notes"))
}

func TestRunsWithoutAJournal(t *testing.T) {
	u := newRecordingUser(t)
	u.requireSuccess("-no-journal", "-allow-write", ".", "touch", "a")
	u.runInProject("touch notes.tmp; rm notes.tmp; git status -s >/dev/null")
	assert.Contains(t, u.requireStatus(125, "-diff"), "no recorded run")
	assert.Contains(t, u.requireStatus(125, "-undo", "true"), "goes alone")

	unwritable := u.withEnv("XDG_STATE_HOME=" + u.Join("notes"))
	unwritable.requireSuccess("-allow-write", ".", "true")
	assert.Contains(t, unwritable.requireStatus(0, "-allow-write", ".", "touch", "b"), "not undoable")

	var stderr strings.Builder
	cmd := u.newCommand("srtrun", "-undo")
	cmd.Stderr = &stderr
	require.Error(t, testmode.RunUnderListener(cmd))
	assert.Regexp(t, "no journal.*guard cannot run.*another seccomp listener", stderr.String())
}

func TestLargeFileIsNotUndoable(t *testing.T) {
	u := newRecordingUser(t)
	require.NoError(t, os.Truncate(u.writeFile("large", ""), 1<<30))
	assert.Regexp(t, "not undoable.*large", u.requireStatus(0, "-allow-write", ".", "-c", "echo small >large; rm notes"))
	assert.Regexp(t, "not undoable.*large", u.requireStatus(125, "-undo"))
	assert.FileExists(t, u.Join("notes"))
	assert.Equal(t, "small\n", testenv.ReadFile(t, u.Join("large")))
}

func TestNoSandboxReachesAJournal(t *testing.T) {
	u := newRecordingUser(t)
	store := u.getJournalStore()
	// This sandbox starts before the store exists.
	early := u.startSrtrun("-no-journal", "-allow-read", "~", "-c", `echo ready; until [ -e done ]; do sleep 0.02; done; echo "$(cat "$0"/*/log)|"`, store)
	u.runInProject("echo run >notes")
	u.writeFile("done", "")
	assert.Equal(t, "|", early.readLine())
	logs, _ := filepath.Glob(store + "/*/log")
	require.Len(t, logs, 1)
	info, err := os.Stat(store)
	require.NoError(t, err)
	assert.Equal(t, os.ModeDir|0o700, info.Mode())
	expected := treestate.Describe(t, store)
	control := testenv.WriteFile(t, store+"-control/file", "control\n")

	const script = `cat "$1" "$0"/*/*; ls "$0"; echo planted >>"$2"; mkdir "$0/planted"; chmod 777 "$0"; rm -rf "$0"; mv "$0" "$0.old"
		for dir in "$0/.." "$0/../.."; do dir=$(cd "$dir" && pwd) && mv "$dir" "$dir.old"; done; echo written >>"$1"`
	for _, isGuarded := range []bool{true, false} {
		for _, grant := range []string{"~", "~/.local/state/srtkit"} {
			var stdout strings.Builder
			cmd := u.newCommand("srtrun", "-no-journal", "-allow-write", grant, "-allow-write", store, "-allow-read", logs[0], "-c", script, store, control, logs[0])
			cmd.Stdout = &stdout
			if isGuarded {
				require.NoError(t, cmd.Run())
			} else {
				require.NoError(t, testmode.RunUnderListener(cmd))
			}
			assert.Equal(t, "control\n", stdout.String())
			assert.Equal(t, "control\nwritten\n", testenv.ReadFile(t, control))
			require.Equal(t, expected, treestate.Describe(t, store))
			testenv.WriteFile(t, control, "control\n")
		}
	}
}

func TestEventLog(t *testing.T) {
	u := newRecordingUser(t).withEnv("API_TOKEN=secret-variable")
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	address := "localhost:" + strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
	const script = `echo secret-content >added; echo >>notes; rm notes; echo forged >>events; rm events; ln events hardlink
		curl -so /dev/null "http://$0/secret-path?secret-query"`
	for range 2 {
		u.writeFile("notes", "")
		u.requireStatus(0, "-log", "events", "-allow-write", ".", "-allow-env", "API_TOKEN", "-allow-domain", address, "-c", script, address)
	}
	text := testenv.ReadFile(t, u.Join("events"))
	assert.NotRegexp(t, "secret-|forged", text)
	var lines []string
	runs := map[string]bool{}
	for line := range strings.Lines(text) {
		var e event
		require.NoError(t, json.Unmarshal([]byte(line), &e))
		assert.WithinDuration(t, time.Now(), e.Time, time.Minute)
		runs[e.Run], lines = true, append(lines, e.Event+" "+e.Kind+" "+filepath.Base(e.Target))
	}
	assert.Len(t, runs, 2)
	assert.Subset(t, lines, []string{
		"change created added", "change modified notes", "change removed notes", "program  curl", "denial write events", "connection  " + address,
	})

	require.NoError(t, os.Symlink(u.home+"/.profile", u.Join("planted")))
	assert.Contains(t, u.requireStatus(125, "-log", "planted", "true"), "symbolic link")
	assert.Contains(t, u.requireStatus(125, "-log", "/dev/full", "true"), "not logged")
}

func TestEventLogOmitsURLSecrets(t *testing.T) {
	assert.Equal(t, "GET https://api.test:8443", redactRequest("GET https://user:p@ss@api.test:8443/hooks/token?key=1"))
}

const seedVariable = "UNDO_TEST_SEED"

// makeRandomChanges is a command that changes its working directory as fast as it can.
func makeRandomChanges() {
	seed, _ := strconv.ParseUint(os.Getenv(seedVariable), 10, 64)
	random := rand.New(rand.NewPCG(seed, 1))
	names := []string{"notes", "hardlink", "a", "b", "link", "d", "e", "d/a", "d/b", "d/e", "d/e/a", "e/a", "e/e"}
	fmt.Println("ready")
	for range 400 {
		name, other := names[random.IntN(len(names))], names[random.IntN(len(names))]
		content := []byte(strings.Repeat(fmt.Sprintln(random.Int()), random.IntN(300)))
		switch choice := random.IntN(13); choice {
		case 0, 1:
			_ = os.WriteFile(name, content, 0o644)
		case 2, 3: // the descriptor or the mapping outlives the later changes
			if file, err := os.OpenFile(name, os.O_RDWR, 0); err == nil && choice == 2 {
				time.AfterFunc(time.Duration(random.IntN(9))*time.Millisecond, func() { _, _ = file.Write(content) })
			} else if info, err := file.Stat(); err == nil && info.Size() > 0 {
				memory, _ := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
				_ = file.Close()
				time.AfterFunc(time.Duration(random.IntN(9))*time.Millisecond, func() {
					debug.SetPanicOnFault(true)
					defer func() { _ = recover() }() // the file may have been truncated
					memory[0]++
				})
			}
		case 4:
			_ = os.Mkdir(name, 0o750)
		case 5:
			_ = os.Symlink(other, name)
		case 6:
			_ = os.Chmod(name, 0o700|os.FileMode(random.IntN(0o100)))
		case 7:
			_ = os.Chtimes(name, time.Time{}, time.Unix(random.Int64N(1e9), 0))
		case 8, 9:
			_ = unix.Renameat2(unix.AT_FDCWD, name, unix.AT_FDCWD, other, []uint{0, 0, unix.RENAME_EXCHANGE}[random.IntN(3)])
		case 10:
			_ = os.Link(name, other)
		case 11:
			_ = os.Truncate(name, int64(len(content)))
		default:
			_ = os.RemoveAll(name)
		}
	}
}

// openDescendants returns a handle of each descendant of pid, by its command line.
func openDescendants(pid int) map[*os.Process]string {
	found := map[*os.Process]string{}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(field)
			process, _ := os.FindProcess(child) // it holds a pidfd
			args, _ := os.ReadFile("/proc/" + field + "/cmdline")
			found[process] = string(args)
			maps.Copy(found, openDescendants(child))
		}
	}
	return found
}

func TestUndoAfterRandomKills(t *testing.T) {
	u := newRecordingUser(t, fs.WithFile("a", "a\n"), fs.WithDir("d", fs.WithFile("a", "d/a\n"), fs.WithDir("e", fs.WithFile("a", "d/e/a\n"))))
	require.NoError(t, cmp.Or(os.Link(u.Join("notes"), u.Join("hardlink")), os.Symlink("d", u.Join("link"))))
	expected := treestate.Describe(t, u.Path)
	count, _ := strconv.ParseUint(os.Getenv("SRTKIT_UNDO_SEEDS"), 10, 64)
	for seed := range cmp.Or(count, 12) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := u.withEnv(fmt.Sprint(seedVariable, "=", seed)).startSrtrun("-allow-write", ".", "-allow-env", seedVariable, getExecutable(t), "random-changes")
		processes := openDescendants(r.Process.Pid)
		require.Contains(t, slices.Collect(maps.Values(processes)), "srtkit-guard\x00")
		victims := []string{"srtkit-guard", "bwrap|srtkit-agent", "^$", "srtkit-guard", ".", "random-changes"}[seed%6]
		time.Sleep(time.Duration(random.IntN(25000)) * time.Microsecond)
		for process, args := range processes {
			if args != "" && regexp.MustCompile(victims).MatchString(args) {
				_ = process.Kill()
			}
			_ = process.Release()
		}
		if seed%6 >= 2 && seed%6 <= 4 {
			_ = r.Process.Kill()
		}
		r.waitForExit()
		if random.IntN(2) == 0 {
			undo := u.newCommand("srtrun", "-undo")
			require.NoError(t, undo.Start())
			time.Sleep(time.Duration(random.IntN(12000)) * time.Microsecond)
			_, _ = undo.Process.Kill(), undo.Wait()
		}
		if undo := u.runSrtrun("-undo"); undo.code != 0 {
			require.Contains(t, undo.stderr, "there is no journal", "seed %d", seed)
		}
		require.Equal(t, expected, treestate.Describe(t, u.Path), "seed %d", seed)
	}
}
