//go:build linux

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gotest.tools/v3/fs"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/reexec/tty"
	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/internal/testutil/testmode"
	"github.com/srtkit/srtkit/srtexec"
)

// A terminalSession is a command on a pty, which the test reads and types on.
type terminalSession struct {
	t        *testing.T
	cmd      *exec.Cmd
	terminal *os.File
	unread   []byte
}

func (u *user) startOnTerminal(t *testing.T, name string, args ...string) *terminalSession {
	cmd := u.newCommand(name, args...)
	terminal, err := pty.Start(cmd)
	require.NoError(t, err)
	timeout := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		timeout.Stop()
		_ = terminal.Close()
		_ = cmd.Wait()
	})
	return &terminalSession{t: t, cmd: cmd, terminal: terminal}
}

// waitForPattern returns all that is shown up to the end of the next match.
func (s *terminalSession) waitForPattern(pattern string) string {
	s.t.Helper()
	for {
		if at := regexp.MustCompile(pattern).FindIndex(s.unread); at != nil {
			shown := s.unread[:at[1]]
			s.unread = s.unread[at[1]:]
			return string(shown)
		}
		more := make([]byte, 4096)
		n, err := s.terminal.Read(more)
		require.NoError(s.t, err, "waiting for %s after %q", pattern, s.unread)
		s.unread = append(s.unread, more[:n]...)
	}
}

func (s *terminalSession) sendKeys(keys string) {
	_, err := s.terminal.WriteString(keys)
	require.NoError(s.t, err)
}

// answerPrompt waits for a question about target, and returns it.
func (s *terminalSession) answerPrompt(target, keys string) string {
	s.t.Helper()
	question := s.waitForPattern(`\[n\]:`)
	require.Contains(s.t, question, target+"?")
	s.sendKeys(keys + "\r")
	return question
}

func TestAskAndSavePolicy(t *testing.T) {
	u, outside := newUser(t), testenv.MakeTempDir(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "fetched") }))
	defer server.Close()
	address := server.Listener.Addr().String()
	u.writeFile("logs/.keep", "")
	u.writeFile("state/.keep", "")
	job := fmt.Sprintf(`set -e; curl -fs --noproxy '' %s; mkdir -p 'out[1]/deep'; date > 'out[1]/deep/a'; date > logs/a; date > logs/b
		rm $(mktemp state/XXXXXX); date > %s/a.txt; if date > refused.txt; then exit 9; fi; echo done`, server.URL, outside)

	s := u.startOnTerminal(t, "srtrun", "-ask", "-save", "policy.json", "-deny-read", ".env", "-c", job)
	s.answerPrompt(address, "y")
	s.answerPrompt(u.Join("out[1]"), "Yes")
	assert.Contains(t, s.answerPrompt(u.Join("logs/a"), "d"), "all of "+u.Join("logs"))
	s.answerPrompt("", "d")
	s.answerPrompt(outside+"/a.txt", "y")
	s.answerPrompt(u.Join("refused.txt"), "")
	s.waitForPattern("done\r\n")
	s.waitForPattern("to use the policy, run: srtrun -settings policy.json")
	require.NoError(t, s.cmd.Wait())
	assert.Equal(t, uint32(syscall.ICANON), tty.GetModes(int(s.terminal.Fd())).Lflag&syscall.ICANON, "the terminal is as it was")

	assert.JSONEq(t, fmt.Sprintf(`{"_srtdoctor": "for srtkit", "network": {"allowedDomains": [%q], "deniedDomains": []}, "filesystem": {
		"denyRead": [".env"], "allowRead": [], "denyWrite": [], "allowWrite": ["./logs/", "./state/", %q, {"path": "./out[1]/", "literal": true}]}}`,
		address, outside+"/a.txt"), testenv.ReadFile(t, u.Join("policy.json")))
	assert.Equal(t, result{}, u.runCommand(u.newCommand(testenv.BuildProgram(t, "../srtdoctor"), "policy.json")))
	require.NoError(t, os.RemoveAll(u.Join("out[1]")))
	require.NoError(t, os.Remove(outside+"/a.txt"))
	assert.Equal(t, "fetched\ndone\n", u.runSrtrun("-s", "policy.json", "-c", job).stdout)
}

func TestCommandCannotAnswerPrompt(t *testing.T) {
	u := newUser(t)
	s := u.startOnTerminal(t, "srtrun", "-ask", "-c", `mkfifo $TMPDIR/asked
		(read < $TMPDIR/asked; echo y > /dev/tty; echo chatter) &
		touch $'a\e[2J.txt' & read -r line; echo "got $line"; echo > $TMPDIR/asked; wait; echo done`)
	mark := regexp.MustCompile(`\[\w+\]`).FindString(s.waitForPattern(`starts with \[\w+\]`))
	question := s.answerPrompt(`a\x1b[2J.txt`, "\x1b[?1;2$y") // a terminal's report
	assert.Contains(t, question, mark+" Let the command create")
	s.answerPrompt(`a\x1b[2J.txt`, "n")
	s.waitForPattern("Read-only")
	s.sendKeys("hello\r")
	s.waitForPattern("got hello")
	s.waitForPattern("done")
	assert.NoFileExists(t, u.Join("a\x1b[2J.txt"))
}

func TestPromptSuspendsOutputAndDiscardsInput(t *testing.T) {
	for _, pipeline := range []string{"", "2>&1 </dev/null | cat"} {
		u := newUser(t)
		u.writeFile("sync/.keep", "")
		const job = `touch a.txt & until [ -e sync/asked ]; do sleep .02; done; echo chatter; touch sync/said; wait; echo done`
		s := u.startOnTerminal(t, "bash", "-c", `read -r; srtrun -ask -allow-write sync -c "$0" `+pipeline, job)
		s.sendKeys("\ry\r")
		s.waitForPattern(`\[n\]:`)
		u.writeFile("sync/asked", "")
		require.Eventually(t, func() bool { return paths.Exists(u.Join("sync/said")) }, time.Minute, 10*time.Millisecond)
		waitForDelivery()
		s.sendKeys("no\r")
		assert.NotContains(t, s.waitForPattern("no\r\n"), "chatter")
		s.waitForPattern("chatter\r\n")
		s.waitForPattern("done")
		assert.NoFileExists(t, u.Join("a.txt"))
	}
}

func TestPromptEndsWithCommand(t *testing.T) {
	u := newUser(t)
	s := u.startOnTerminal(t, "srtrun", "-ask", "touch", "a.txt")
	s.waitForPattern(`\[n\]:`)
	s.sendKeys("\x03")
	require.Error(t, s.cmd.Wait())
	assert.Equal(t, syscall.SIGINT, s.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal())

	s = u.startOnTerminal(t, "srtrun", "-ask", "-c", "touch ~/../a.txt b.txt c.txt; echo done")
	assert.NotContains(t, s.answerPrompt("a.txt", "q"), "all of", "a directory that holds the home is not on offer")
	assert.NotContains(t, s.waitForPattern("done"), "Let the command")

	alone := u.newCommand("srtrun", "-ask", "true")
	alone.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	assert.Contains(t, u.runCommand(alone).stderr, "-ask needs a terminal")
}

func TestSavePreservesExistingFile(t *testing.T) {
	u := newUser(t)
	file := u.writeFile("s.json", "\ufeff{\r\n  // Mine.\r\n  \"filesystem\": {\"allowWrite\": [\"out\"], \"denyRead\": null}\r\n}\r\n")
	u.requireStatus(3, "-save", "s.json", "-allow-write", "out", "-allow-write", ".", "-deny-read", "a", "-allow-domain", "localhost:1", "-c", "echo {} > s.json; exit 3")
	assert.Equal(t, "\ufeff{\r\n  // Mine.\r\n  \"filesystem\": {\"allowWrite\": [\"out\", \".\"], \"denyRead\": [\"a\"]},\r\n"+
		"  \"network\": {\"allowedDomains\": [\"localhost:1\"]}\r\n}\r\n", testenv.ReadFile(t, file))

	u.requireStatus(0, "-save", "new.json", "-allow-write", ".", "-c", "! echo {} > new.json")
	u.writeFile("package.json", `{"name": "a"}`)
	for _, bad := range []string{"package.json", "absent/s.json", ".git"} {
		assert.Contains(t, u.requireStatus(125, "-save", bad, "-preset", "workdir", "touch", "ran"), "-save: ")
	}
	assert.NoFileExists(t, u.Join("ran"))
}

func TestExplainShowsDenialsAsTheyHappen(t *testing.T) {
	u := newUser(t)
	s := u.startOnTerminal(t, "srtrun", "-explain", "-c", "touch a.txt 2>/dev/null; read -r; true")
	s.waitForPattern("srtrun: denied write " + regexp.QuoteMeta(u.Join("a.txt")) + "[^\r\n]*\r\nsrtrun: +to allow it")
	s.sendKeys("\r")
	assert.NoError(t, s.cmd.Wait())
	assert.Equal(t, 1, strings.Count(u.requireStatus(1, "-explain", "touch", "a.txt"), "srtrun: denied"))
}

func TestLimits(t *testing.T) {
	u := newUser(t)
	for _, c := range []struct{ flag, tight, ample, job, says string }{
		{"-memory", "64M", "1GiB", `python3 -c 'import time; a = b"x" * (150 << 20); time.sleep(%s)'`, "memory"},
		{"-cpu", "100ms", "1m", "python3 -c 'import time\nwhile time.process_time() < .5: pass\ntime.sleep(%s)'", "CPU"},
		{"-procs", "4", "50", "for i in 1 2 3 4 5 6 7 8; do sleep %s & done; wait", "process"},
	} {
		assert.Contains(t, u.requireStatus(125, c.flag, c.tight, "-c", fmt.Sprintf(c.job, "30")), c.says)
		u.requireSuccess(c.flag, c.ample, "-c", fmt.Sprintf(c.job, "0.2"))
	}
}

func TestPromptNamesTheOperationAndSavesNoMore(t *testing.T) {
	testmode.RequireGuard(t)
	u := newUser(t, fs.WithFiles(map[string]string{"edited.txt": "old\n", "removed.md": "", "moved.txt": "", "script": ""}))
	s := u.startOnTerminal(t, "srtrun", "-ask", "-save", "policy.json", "-c",
		`set -e; test -w edited.txt; sed -i s/old/new/ edited.txt; cp edited.txt edited.txt.bak; rm removed.md; mv moved.txt target; chmod +x script; rm $(mktemp XXXXXX.x); echo done`)
	for _, question := range []string{"modify edited.txt", "create edited.txt.bak", "remove removed.md", "move moved.txt", "create target", "times of script"} {
		split := strings.LastIndexByte(question, ' ')
		s.answerPrompt(question[:split+1]+u.Join(question[split+1:]), "y")
	}
	s.answerPrompt(".x", "y")
	s.waitForPattern("done")
	s.waitForPattern("did not save " + regexp.QuoteMeta(u.Join("target")))
	require.NoError(t, s.cmd.Wait())
	assert.Equal(t, "new\n", testenv.ReadFile(t, u.Join("edited.txt")))
	saved, err := srtexec.ReadSettings(u.Join("policy.json"))
	require.NoError(t, err)
	assert.Equal(t, []string{"./edited.txt", "./edited.txt.bak", "./moved.txt", "./removed.md", "./script"}, saved.Filesystem.AllowWrite)
}

func TestCtrlZAtAPrompt(t *testing.T) {
	testmode.RequireGuard(t)
	u := newUser(t).withEnv("PS1=prompt>")
	s := u.startOnTerminal(t, "bash", "--norc", "-i")
	s.waitForPattern("prompt>")
	for file, line := range map[string]string{"a.txt": "srtrun -ask touch a.txt", "b.txt": "srtrun -ask -c 'touch b.txt; true'"} {
		s.sendKeys(line + "\r")
		s.waitForPattern(`\[n\]:`)
		s.sendKeys("\x1a")
		s.waitForPattern("Stopped")
		s.waitForPattern("prompt>")
		s.sendKeys("fg\r")
		s.answerPrompt(file, "y")
		s.waitForPattern("prompt>")
		assert.FileExists(t, u.Join(file))
	}
	s.sendKeys("exit\r")
}
