//go:build linux

package srtexec_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

type constructor func(ctx context.Context, name string, arg ...string) *exec.Cmd

// A way is one way to make commands: os/exec, a Sandbox or an Instance.
type commandMode struct {
	*testing.T
	make constructor
	dir  string
}

func (w commandMode) newCommand(line ...string) *exec.Cmd {
	return w.make(context.Background(), line[0], line[1:]...)
}

func (w commandMode) newShell(script string) *exec.Cmd { return w.newCommand("sh", "-c", script) }

// outcome is all that a caller can see of a command.
func outcome(cmd *exec.Cmd) string {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	return fmt.Sprintf("stdout=%q stderr=%q %s", &stdout, &stderr, describeExit(cmd, err))
}

func describeExit(cmd *exec.Cmd, err error) string {
	// Whether a core is dumped depends on the machine.
	text := strings.ReplaceAll(fmt.Sprintf("err=%v (%[1]T) state=%v", err, cmd.ProcessState), " (core dumped)", "")
	if cmd.ProcessState != nil {
		status := cmd.ProcessState.Sys().(syscall.WaitStatus)
		text += fmt.Sprintf(" code=%d signal=%d", cmd.ProcessState.ExitCode(), status.Signal())
	}
	return text
}

// getOwnEnv leaves out of env what srt adds, which is every name not in given.
func getOwnEnv(env [][]byte, given []string) (kept []string) {
	for _, entry := range env {
		name, _, _ := strings.Cut(string(entry), "=")
		if slices.ContainsFunc(given, func(g string) bool { return g == name || strings.HasPrefix(g, name+"=") }) {
			kept = append(kept, string(entry))
		}
	}
	return kept
}

func readDump(t require.TestingT, cmd *exec.Cmd) string {
	given := cmd.Env
	out, err := cmd.Output()
	require.NoError(t, err)
	require.Equal(t, given, cmd.Env, "Start must leave Env as it was")
	var d dump
	require.NoError(t, json.Unmarshal(out, &d))
	return fmt.Sprintf("args=%q env=%q", d.Args, getOwnEnv(d.Env, given))
}

type parityCase struct {
	name     string
	expected string // part of the result, so that both cannot fail alike
	run      func(w commandMode) string
}

func newSimpleCase(name, expected string, line ...string) parityCase {
	return parityCase{name, expected, func(w commandMode) string { return outcome(w.newCommand(line...)) }}
}

func newEditedCase(name, expected string, edit func(w commandMode, cmd *exec.Cmd), line ...string) parityCase {
	return parityCase{name, expected, func(w commandMode) string {
		cmd := w.newCommand(line...)
		edit(w, cmd)
		return outcome(cmd)
	}}
}

func inDir(w commandMode, cmd *exec.Cmd) { cmd.Dir = w.dir }

func withEnv(env ...string) func(commandMode, *exec.Cmd) {
	return func(w commandMode, cmd *exec.Cmd) { cmd.Dir, cmd.Env = w.dir, append(cmd.Environ(), env...) }
}

var startCases = []parityCase{
	newSimpleCase("both streams", `stdout="a\n" stderr="b\n"`, "sh", "-c", "echo a; echo b >&2"),
	newSimpleCase("arguments that are not UTF-8", `\xff\xfe`, "printf", "%s", "\xff\xfe"),
	newSimpleCase("empty and odd arguments", `[][ ][$HOME][\n]`, "printf", "[%s]", "", " ", "$HOME", "\n"),
	newSimpleCase("200 KiB of arguments", "204800", "sh", "-c", `echo $((${#0} + ${#1}))`, strings.Repeat("a", 100<<10), strings.Repeat("b", 100<<10)),
	newSimpleCase("one argument over the limit", "too long", "echo", strings.Repeat("a", 200<<10)),
	newSimpleCase("all arguments over the limit", "too long", append([]string{"echo"}, slices.Repeat([]string{strings.Repeat("a", 100<<10)}, 70)...)...),
	{"each SysProcAttr that fails the fork", "operation not permitted", func(w commandMode) (all string) {
		for _, attr := range []syscall.SysProcAttr{
			{Setsid: true, Setpgid: true}, {Setpgid: true, Pgid: 1 << 30}, {Setpgid: true, Pgid: -1}, {Noctty: true},
			{Setsid: true, Setctty: true}, {Setsid: true, Setctty: true, Ctty: 3}, {Setctty: true, Foreground: true},
		} {
			cmd := w.newCommand("true")
			cmd.Env, cmd.SysProcAttr = []string{"A=1"}, &attr
			all += fmt.Sprintln(outcome(cmd), cmd.Env)
		}
		return all
	}},
	newSimpleCase("1,100 single quotes", "1100", "sh", "-c", `echo ${#0}`, strings.Repeat("'", 1100)),
	newSimpleCase("a NUL in an argument", "invalid argument", "echo", "a\x00b"),
	newSimpleCase("echo is the program", "Usage", "echo", "--help"),
	newSimpleCase("cd is not a program", "not found", "cd", "/"),
	newSimpleCase("srt's own flags", "-c -d -s --version", "echo", "-c", "-d", "-s", "--version"),
	newSimpleCase("argv[0] is the name", `stdout="sh\n"`, "sh", "-c", "echo $0"),
	newSimpleCase("not found on PATH", "*exec.Error", "no-such-program-anywhere"),
	newSimpleCase("no such file", "no such file", "/no/such/program"),
	newSimpleCase("a directory as the program", "permission denied", "/usr"),
	newEditedCase("no permission", "permission denied", inDir, "./plain.txt"),
	newEditedCase("no known format", "exec format error", inDir, "./no-shebang"),
	newEditedCase("a missing interpreter", "no such file", inDir, "./bad-shebang"),
	newEditedCase("a program relative to Dir", "script ran", inDir, "./script"),
	newEditedCase("Dir", "plain.txt", inDir, "ls", "plain.txt"),
	newEditedCase("Dir through a link", "/sub", func(w commandMode, cmd *exec.Cmd) { cmd.Dir = w.dir + "/link" }, "pwd", "-P"),
	newEditedCase("a missing Dir", "chdir", func(w commandMode, cmd *exec.Cmd) { cmd.Dir = w.dir + "/missing" }, "true"),
	newEditedCase("Args", `stdout="new\n"`, func(_ commandMode, cmd *exec.Cmd) { cmd.Args = []string{"echo", "new"} }, "echo", "old"),
	newEditedCase("Args appended to", "a b", func(_ commandMode, cmd *exec.Cmd) { cmd.Args = append(cmd.Args, "b") }, "echo", "a"),
	newEditedCase("Args emptied", `stdout="\n"`, func(_ commandMode, cmd *exec.Cmd) { cmd.Args = nil }, "echo", "a"),
	newEditedCase("Args[0]", "custom", func(_ commandMode, cmd *exec.Cmd) { cmd.Args[0] = "custom" }, "sh", "-c", "echo $0"),
	newEditedCase("a name with a dot", "dotted", withEnv("a.b=dotted"), "printenv", "a.b"),
	newEditedCase("the last of two values", "second", withEnv("A=first", "A=second"), "printenv", "A"),
	newEditedCase("a NUL in Env", "NUL", withEnv("A=\x00"), "true"),
	newEditedCase("Env's PATH does not find the program", "found", withEnv("PATH=/nowhere"), "echo", "found"),
	newEditedCase("Env's HOME", "/elsewhere", withEnv("HOME=/elsewhere"), "printenv", "HOME"),
	newEditedCase("Env's own proxy", "http://127.0.0.1:1", withEnv("HTTP_PROXY=http://127.0.0.1:1"), "printenv", "HTTP_PROXY"),
	newEditedCase("BASH_ENV", `stdout="" stderr=""`, withEnv("BASH_ENV=./script"), "true"),
	newEditedCase("Go's own variables", `stderr="" err=<nil>`, withEnv("GOMEMLIMIT=nonsense", "GODEBUG=inittrace=1"), "true"),
	newEditedCase("the command line is not in Env", `stdout=""`, withEnv(), "sh", "-c", "env | grep -e 'unique-marker' -e ZW52IHwg"),
	newSimpleCase("the limit on open files", "err=<nil>", "sh", "-c", "ulimit -Sn; umask"),
	newSimpleCase("signal dispositions", "SigIgn", "grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"),
	{"a second Start", "already started", func(w commandMode) string {
		cmd := w.newCommand("true")
		require.NoError(w, cmd.Run())
		return fmt.Sprint(cmd.Start())
	}},
	{"Env replaced", "ONLY=1", func(w commandMode) string {
		cmd := w.newCommand(getHelperCommand("dump", "x")...)
		cmd.Env = []string{"ONLY=1"}
		return readDump(w, cmd)
	}},
	{"every exit code", "code=255", func(w commandMode) (all string) {
		for code := range 256 {
			all += outcome(w.newShell(fmt.Sprint("exit ", code))) + "\n"
		}
		return all
	}},
}

var fileCases = []parityCase{
	newEditedCase("Stdin", "fed", func(_ commandMode, cmd *exec.Cmd) { cmd.Stdin = strings.NewReader("fed") }, "cat"),
	{"CombinedOutput keeps the order", "1\n2\n3\n", func(w commandMode) string { return requireSuccess(w.T, w.newShell("echo 1; echo 2 >&2; echo 3")) }},
	{"Output's ExitError.Stderr", `"oops\n"`, func(w commandMode) string {
		out, err := w.newShell("echo out; echo oops >&2; exit 3").Output()
		var exit *exec.ExitError
		require.ErrorAs(w, err, &exit)
		return fmt.Sprintf("%q %q %v", out, exit.Stderr, err)
	}},
	{"the three pipes", "in|in", func(w commandMode) string {
		cmd := w.newShell(`read line; echo $line; echo $line >&2`)
		in, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		stderr, _ := cmd.StderrPipe()
		require.NoError(w, cmd.Start())
		fmt.Fprintln(in, "in")
		a, _ := io.ReadAll(stdout)
		b, _ := io.ReadAll(stderr)
		return fmt.Sprintf("%s|%s %s", bytes.TrimSpace(a), b, describeExit(cmd, cmd.Wait()))
	}},
	{"EOF as soon as stdout closes", "EOF", func(w commandMode) string {
		s := startSession(w.T, w.newShell("exec >&-; read line"))
		_, err := s.out.ReadByte()
		return fmt.Sprint(err)
	}},
	{"a closed stdin", "broken pipe", func(w commandMode) string {
		s := startSession(w.T, w.newShell("exec <&-; echo closed; exec sleep 60"))
		s.readLine()
		_, err := s.in.Write(make([]byte, 1<<20))
		return fmt.Sprint(err)
	}},
	{"a closed stdout", "signal=13", func(w commandMode) string {
		cmd := w.newCommand("yes")
		out, _ := cmd.StdoutPipe()
		require.NoError(w, cmd.Start())
		require.NoError(w, out.Close())
		return describeExit(cmd, cmd.Wait())
	}},
	{"ExtraFiles, with a gap", "0 1 2 3 5 three five", func(w commandMode) string {
		r, extra, err := os.Pipe()
		require.NoError(w, err)
		defer r.Close()
		cmd := w.newCommand(append([]string{"sh", "-c", `printf three >&3; printf ' five' >&5; exec "$@"`, "sh"}, getHelperCommand("fds", "6")...)...)
		cmd.ExtraFiles = []*os.File{extra, nil, extra}
		out := requireSuccess(w.T, cmd)
		require.NoError(w, extra.Close())
		written, _ := io.ReadAll(r)
		return out + string(written)
	}},
	{"300 ExtraFiles", " 302 ", func(w commandMode) string {
		cmd := w.newCommand(getHelperCommand("fds", "303")...)
		cmd.ExtraFiles = slices.Repeat([]*os.File{os.Stdin}, 300)
		return requireSuccess(w.T, cmd)
	}},
	{"a shared pipe stays blocking", "nonblocking=false", func(w commandMode) string {
		var fds [2]int
		require.NoError(w, syscall.Pipe2(fds[:], syscall.O_CLOEXEC))
		r, out := os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w")
		defer r.Close()
		defer out.Close()
		cmd := w.newShell("echo; exec sleep 60")
		cmd.Stdout = out
		require.NoError(w, cmd.Start())
		_, _ = r.Read(make([]byte, 1))
		flags, _ := unix.FcntlInt(uintptr(fds[1]), unix.F_GETFL, 0)
		_, _ = cmd.Process.Kill(), cmd.Wait()
		return fmt.Sprint("nonblocking=", flags&unix.O_NONBLOCK != 0)
	}},
}

// newSignalCase sends each signal in turn to a handler, and returns what it saw.
func newSignalCase(w commandMode, attr *syscall.SysProcAttr, line []string, handlers int, toGroup bool) (seen string) {
	cmd := w.newCommand(line...)
	cmd.SysProcAttr = attr
	s := startSession(w.T, cmd)
	for range strings.Count(strings.Join(line, " "), helperMarker) {
		s.readLine()
	}
	for _, sig := range handledSignals {
		pid := cmd.Process.Pid
		if toGroup {
			pid = -pid
		}
		require.NoError(w, syscall.Kill(pid, sig.(syscall.Signal)))
		for range handlers {
			seen += s.readLine() + ","
		}
	}
	time.Sleep(50 * time.Millisecond) // for a second copy to show itself
	rest, err := s.closeAndWait()
	return seen + rest + describeExit(cmd, err)
}

// twoHandlers is a handler with another as its child.
var twoHandlers = slices.Concat([]string{"sh", "-c", `exec 3<&0; "$1" "$2" "$3" <&3 & exec "$4" "$5" "$6"`, "sh"}, getHelperCommand("signals"), getHelperCommand("signals"))

func newCancelCase(name, expected, script string, edit func(cmd *exec.Cmd)) parityCase {
	return parityCase{name, expected, func(w commandMode) string {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		cmd := w.make(ctx, "sh", "-c", script)
		edit(cmd)
		s := startSession(w.T, cmd)
		s.readLine()
		cancel()
		rest, _ := io.ReadAll(s.out)
		return string(rest) + describeExit(cmd, cmd.Wait())
	}}
}

func terminate(cmd *exec.Cmd) {
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
}

var signalCases = []parityCase{
	{"death by each signal", "signal=11", func(w commandMode) (all string) {
		for _, name := range strings.Fields("HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM XCPU PROF SYS 40") {
			all += outcome(w.newShell("ulimit -c 0; kill -"+name+" $$")) + "\n"
		}
		return all
	}},
	{"signals right after Start", "signal=10", func(w commandMode) (all string) {
		for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGALRM, syscall.SIGKILL} {
			cmd := w.newCommand("sleep", "60")
			require.NoError(w, cmd.Start())
			require.NoError(w, cmd.Process.Signal(sig))
			all += describeExit(cmd, cmd.Wait()) + "\n"
		}
		return all
	}},
	{"signals to a handler", "terminated,user", func(w commandMode) string { return newSignalCase(w, nil, getHelperCommand("signals"), 1, false) }},
	{"signals to a group", "terminated,terminated,user", func(w commandMode) string {
		return newSignalCase(w, &syscall.SysProcAttr{Setpgid: true}, twoHandlers, 2, true)
	}},
	{"signals to a group's leader alone", "quit,terminated,user", func(w commandMode) string {
		return newSignalCase(w, &syscall.SysProcAttr{Setpgid: true}, twoHandlers, 1, false)
	}},
	{"TSTP and CONT", "stopped=true", func(w commandMode) string {
		cmd := w.newShell("echo; read line; echo went on")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		s := startSession(w.T, cmd)
		s.readLine()
		require.NoError(w, cmd.Process.Signal(syscall.SIGTSTP))
		var info unix.Siginfo
		err := unix.Waitid(unix.P_PID, cmd.Process.Pid, &info, unix.WSTOPPED, nil)
		require.NoError(w, cmd.Process.Signal(syscall.SIGCONT))
		rest, waitErr := s.closeAndWait()
		return fmt.Sprint("stopped=", err == nil, rest, describeExit(cmd, waitErr))
	}},
	newEditedCase("Setsid", "leader", func(_ commandMode, cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} },
		"sh", "-c", `read pid _ _ _ _ session _ </proc/self/stat; [ $pid = $session ] && echo leader`),
	newCancelCase("the default Cancel", "signal=9", "echo; exec sleep 60", func(*exec.Cmd) {}),
	newCancelCase("a Cancel that is handled", "handled\nerr=context canceled", "trap 'echo handled; exit' TERM; echo; while :; do sleep 0.01; done", terminate),
	newCancelCase("a Cancel that is ignored, with WaitDelay", "signal=9", "trap '' TERM; echo; exec sleep 60", func(cmd *exec.Cmd) {
		terminate(cmd)
		cmd.WaitDelay = 100 * time.Millisecond
	}),
	newCancelCase("no Cancel", "late\nerr=<nil>", "echo; sleep 0.1; echo late", func(cmd *exec.Cmd) { cmd.Cancel = nil }),
	newCancelCase("a Cancel that fails", "canceling Cmd: no", "echo; sleep 0.1", func(cmd *exec.Cmd) {
		cmd.Cancel = func() error { return errors.New("no") }
	}),
	{"a context that is already done", "context canceled", func(w commandMode) string {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		return outcome(w.make(ctx, "true"))
	}},
}

func TestBehavesLikeOSExec(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	r.writeFile("plain.txt", "")
	r.writeFile("sub/file", "")
	require.NoError(t, os.Symlink("sub", filepath.Join(r.dir, "link")))
	testenv.WriteScript(t, filepath.Join(r.dir, "script"), "#!/bin/sh\necho script ran\n")
	testenv.WriteScript(t, filepath.Join(r.dir, "no-shebang"), "echo must not run\n")
	testenv.WriteScript(t, filepath.Join(r.dir, "bad-shebang"), "#!/bin/sh\r\necho must not run\n")
	instance := r.openInstance()
	defaultDir := func(c constructor) constructor {
		return func(ctx context.Context, name string, arg ...string) *exec.Cmd {
			cmd := c(ctx, name, arg...)
			cmd.Dir = filepath.Join(r.dir, "sub")
			return cmd
		}
	}
	for _, c := range slices.Concat(startCases, fileCases, signalCases) {
		t.Run(c.name, func(t *testing.T) {
			expected := c.run(commandMode{t, defaultDir(exec.CommandContext), r.dir})
			require.Contains(t, expected, c.expected)
			assert.Equal(t, expected, c.run(commandMode{t, defaultDir(r.CommandContext), r.dir}), "in a fresh sandbox")
			assert.Equal(t, expected, c.run(commandMode{t, defaultDir(instance.CommandContext), r.dir}), "in an instance")
		})
	}
}

func TestErrDot(t *testing.T) {
	r := newFixture(t)
	testenv.WriteScript(t, filepath.Join(r.dir, "here"), "#!/bin/sh\necho ran\n")
	t.Chdir(r.dir)
	t.Setenv("PATH", ".:"+os.Getenv("PATH"))
	require.ErrorIs(t, r.Command("here").Run(), exec.ErrDot)
	cmd := r.Command("here")
	cmd.Err = nil // as os/exec's documentation allows
	assert.Equal(t, "ran\n", requireSuccess(t, cmd))
}

func TestArbitraryBytesArriveUnchanged(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	instance := r.openInstance()
	text := rapid.Map(rapid.SliceOfN(rapid.ByteRange(1, 255), 0, 200), func(b []byte) string { return string(b) })
	cases := rapid.Custom(func(t *rapid.T) [2][]string {
		return [2][]string{rapid.SliceOfN(text, 1, 8).Draw(t, "args"), rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
			return text.Draw(t, "name") + "=" + text.Draw(t, "value")
		}), 1, 8).Draw(t, "env")}
	})
	for seed := range 25 {
		c := cases.Example(seed)
		var results []string
		for _, construct := range []constructor{exec.CommandContext, r.CommandContext, instance.CommandContext} {
			line := getHelperCommand("dump", c[0]...)
			cmd := construct(t.Context(), line[0], line[1:]...)
			cmd.Args[0], cmd.Env, cmd.Dir = c[0][0], c[1], r.dir
			results = append(results, readDump(t, cmd))
		}
		require.Equal(t, results[:2], results[1:], "seed %d", seed)
	}
}

func TestSysProcAttrIsRefusedWhereItCannotApply(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	for field, attr := range map[string]*syscall.SysProcAttr{
		"Chroot":       {Chroot: "/"},
		"Credential":   {Credential: &syscall.Credential{Uid: 1}},
		"Ptrace":       {Ptrace: true},
		"Cloneflags":   {Cloneflags: syscall.CLONE_NEWUTS},
		"Unshareflags": {Unshareflags: syscall.CLONE_NEWNS},
		"AmbientCaps":  {AmbientCaps: []uintptr{1}},
		"UseCgroupFD":  {UseCgroupFD: true},
	} {
		cmd := r.newShell("touch ran")
		cmd.SysProcAttr = attr
		err := cmd.Run()
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "SysProcAttr."+field)
	}
	assert.Empty(t, listNames(t, r.dir))
}

func TestBackgroundChildrenEndWithAFreshSandbox(t *testing.T) {
	t.Parallel()
	cmd := newFixture(t).newShell("sleep 600 & echo started")
	assert.Equal(t, "started\n", requireSuccess(t, cmd), "the child would hold the pipe for ten minutes")
	assert.True(t, srtexec.Inspect(cmd).Started)
}
