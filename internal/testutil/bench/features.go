//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/assertion"
	"github.com/srtkit/srtkit/srtexec"
)

// A feature is timed through each interface, at its size and at ten times that.
type feature struct {
	name   string // with a verb for the size
	size   int
	script string // gets this executable as $0, and the size as $1

	// The rest is optional.
	config    srtexec.Config // its project is always writable
	flags     []string       // that give srtrun what config has besides Settings
	fill      func(dir, home string, size int)
	files     func(cmd *exec.Cmd) // gives the command descriptors, which are closed afterwards
	hasServer bool                // $SERVER is an allowed loopback port that sends one byte
	noNative  bool                // the script would do something else outside a sandbox
}

var features = []feature{
	{name: "%d MB through files as stdin and stdout", size: 20, script: "cat", fill: writeDataFile, files: func(cmd *exec.Cmd) {
		cmd.Stdin = must(os.Open(cmd.Dir + "/data"))
		cmd.Stdout = must(os.Create(cmd.Dir + "/copy"))
	}},
	{name: "a read-write file of %d MB, handed in", size: 20, script: "echo changed >&3", fill: writeDataFile, files: func(cmd *exec.Cmd) {
		cmd.ExtraFiles = []*os.File{must(os.OpenFile(cmd.Dir+"/data", os.O_RDWR, 0))}
	}},
	{name: "a home of %d entries", size: 100, script: "true", fill: func(_, home string, size int) { fillHome(home, size) }},
	{
		name: "%d files under ten denyWrite globs", size: 1000, script: "mkdir d && cd d && touch $(seq $1) && cd .. && rm -r d",
		config: srtexec.Config{Settings: srtexec.Settings{Filesystem: srtexec.Filesystem{DenyWrite: []string{
			"**/*.pem", "**/*.key", "**/*.lock", "**/.env*", "**/secrets/**", "*.yml", "ci/**", "**/Makefile", "docs/*.md", "**/*.sh",
		}}}},
	},
	{name: "git init of %d repositories", size: 10, script: "for i in $(seq $1); do git init -q r/$i; done; rm -rf r"},
	{
		name: "%d connections to its own Unix socket", size: 1000, script: `"$0" -sockets $1`,
		config: srtexec.Config{Settings: srtexec.Settings{Network: srtexec.Network{AllowUnixSockets: []string{"sockets"}}}},
	},
	{
		name: "%d denials told live", size: 1000, script: "touch $(seq -f /usr/%g $1) 2>/dev/null; true", noNative: true,
		config: srtexec.Config{OnViolation: func(*exec.Cmd, srtexec.Violation) {}}, flags: []string{"-explain"},
	},
	{
		name: "%d files journaled and removed", size: 1000, script: "cp -r src copy && rm -r copy", fill: writeSourceTree,
		config: srtexec.Config{Journal: true},
	},
	{
		name: "%d reads under a denyRead glob", size: 1000, script: "cat src/*/* >/dev/null", fill: writeSourceTree,
		config: srtexec.Config{Settings: srtexec.Settings{Filesystem: srtexec.Filesystem{DenyRead: []string{"**/.env"}}}},
	},
	{
		name: "git status of %d files, with the project preset", size: 1000, script: "git status -s >/dev/null", flags: []string{"-preset", "project"},
		config: srtexec.Config{Presets: []srtexec.Preset{srtexec.PresetProject}},
		fill: func(dir, _ string, size int) {
			writeSourceFiles(dir+"/src", size)
			newRunner(dir, exec.Command, "sh", "-c", "touch go.mod package.json && git init -q && git add . && git commit -qm first")()
		},
	},
	{name: "%d connections to an allowed port", size: 100, script: `"$0" -fetch $SERVER $1 1`, hasServer: true},
	{
		name: "%d processes under Limits", size: 20, script: "for i in $(seq $1); do sleep 0.2 & done; wait",
		config: srtexec.Config{Limits: srtexec.Limits{Memory: 8 << 30, Procs: 1000}}, flags: []string{"-memory", "8G", "-procs", "1000"},
	},
}

func writeSourceTree(dir, _ string, size int) { writeSourceFiles(dir+"/src", size) }

func writeDataFile(dir, _ string, size int) {
	panicOnError(os.WriteFile(dir+"/data", make([]byte, size<<20), 0o644))
}

// listFeatureRows time each feature, and then those that only one interface has.
func listFeatureRows() (rows []row) {
	add := func(name string, size int, variants func(fx *fixture, size int) []variant) {
		for _, size := range []int{size, 10 * size} {
			rows = append(rows, row{"feature: " + fmt.Sprintf(name, size), 5, func(fx *fixture) []variant { return variants(fx, size) }})
		}
	}
	for _, f := range features {
		add(f.name, f.size, f.listVariants)
	}
	add("%d approved writes", 100, listApprovalVariants)
	add("cancelling %d processes in an instance", 20, listCancelVariants)
	add("a denial in a box of %d files", 1000, listDenialVariants)
	add("%d calls of a stub", 200, listStubVariants)
	add("%d writes under a fault that they do not match", 10000, listFaultVariants)
	return rows
}

func (f feature) listVariants(fx *fixture, size int) []variant {
	config := f.config
	config.Settings.Filesystem.AllowWrite = []string{"."}
	var server string
	if f.hasServer {
		server = fx.startSourceServer(1)
		config.Settings.Network.AllowedDomains = []string{server}
	}
	box := fx.newBox(config.Settings)
	config.Home, config.Dir = box.Home, box.Dir
	if f.fill != nil {
		f.fill(box.Dir, box.Home, size)
	}
	through := func(construct constructor, before ...string) func() {
		line := slices.Concat(before, []string{"sh", "-c", f.script, fx.self, strconv.Itoa(size)})
		return func() {
			cmd := construct(line[0], line[1:]...)
			cmd.Dir = box.Dir
			cmd.Env = append(cmd.Environ(), "HOME="+box.Home, "SERVER="+server)
			if f.files != nil {
				f.files(cmd)
				defer closeFiles(cmd)
			}
			startTime = time.Now()
			panicOnError(cmd.Run())
		}
	}
	srtrun := slices.Concat([]string{fx.getSrtrunPath(), "-s", fx.writeSettings(config.Settings), "-allow-env", "SERVER"}, f.flags, []string{"--"})
	variants := []variant{{"", 1, through(fx.newSandbox(config).Command)}, {"srtrun", 1, through(exec.Command, srtrun...)}}
	if config.Limits == (srtexec.Limits{}) && !config.Journal && config.Presets == nil { // a box has none of these
		variants = append(variants, variant{"srttest", 1, through(newBoxConstructor(box))})
	}
	if !f.noNative {
		variants = append(variants, variant{"native", 1, through(exec.Command)})
	}
	return variants
}

func closeFiles(cmd *exec.Cmd) {
	stdin, _ := cmd.Stdin.(*os.File)
	stdout, _ := cmd.Stdout.(*os.File)
	for _, file := range append(cmd.ExtraFiles, stdin, stdout) {
		_ = file.Close() // nil is harmless
	}
}

// dialOwnSocket is the child that connects to a Unix socket of its own.
func dialOwnSocket(args []string) {
	listener := must(net.Listen("unix", fmt.Sprintf("%s/bench%d.sock", os.TempDir(), os.Getpid())))
	defer listener.Close()
	for range must(strconv.Atoi(args[0])) {
		client := must(net.Dial("unix", listener.Addr().String()))
		panicOnError(cmp.Or(must(listener.Accept()).Close(), client.Close()))
	}
}

func listApprovalVariants(fx *fixture, count int) []variant {
	dir, line := fx.makeProject(), []string{"sh", "-c", fmt.Sprintf("touch $(seq %d)", count)}
	asking := fx.newSandbox(srtexec.Config{Approve: func(context.Context, *exec.Cmd, srtexec.Violation) bool { return true }})
	return []variant{{"", 1, newRunner(dir, asking.Command, line...)}, {"granted by a rule", 1, fx.newFreshRunner(dir, writable, line...)}}
}

// listCancelVariants times from the end of a command's context to the return of Wait.
func listCancelVariants(fx *fixture, count int) []variant {
	instance := must(fx.newSandbox(srtexec.Config{}).Open(ctx, fx.makeDir()))
	cancel := func(count int) func() {
		return func() {
			running, stop := context.WithCancel(ctx)
			cmd := instance.CommandContext(running, "sh", "-c", fmt.Sprintf("for i in $(seq %d); do setsid sleep 60 & done; echo; wait", count))
			out := bufio.NewReader(must(cmd.StdoutPipe()))
			panicOnError(cmd.Start())
			must(out.ReadString('\n'))
			time.Sleep(300 * time.Millisecond) // for the last of them to start
			startTime = time.Now()
			stop()
			_ = cmd.Wait() // it was killed
		}
	}
	return []variant{{"", 1, cancel(count)}, {"srtkit, one process", 1, cancel(1)}}
}

func listDenialVariants(fx *fixture, files int) []variant {
	denial := func(files int) func() {
		box := fx.newBox(writable)
		writeSourceFiles(box.Dir, files)
		key := must(box.NewSecretFile("key"))
		return func() { panicOnError(box.CheckDenied(ctx, time.Minute, key, []string{"cat", key.Path})) }
	}
	return []variant{{"", 1, denial(files)}, {"srtkit, an empty box", 1, denial(0)}}
}

func listStubVariants(fx *fixture, count int) []variant {
	box := fx.newBox(writable)
	must(box.NewStub("stubbed", nil))
	loop := func(construct constructor, program string) func() {
		return newRunner(box.Dir, construct, "sh", "-c", fmt.Sprintf("for i in $(seq %d); do /usr/bin/%s; done", count, program))
	}
	instance := must(box.Open(ctx))
	sandboxed := func(name string, arg ...string) *exec.Cmd { return instance.Command(ctx, name, arg) }
	return []variant{{"", 1, loop(sandboxed, "stubbed")}, {"true in the box", 1, loop(sandboxed, "true")}, {"native true", 1, loop(exec.Command, "true")}}
}

func listFaultVariants(fx *fixture, count int) []variant {
	withFault, without := fx.newBox(writable), fx.newBox(writable)
	must(withFault.NewWriteFault("*.db", syscall.ENOSPC, 0))
	write := func(box *assertion.Box) func() {
		return newRunner(box.Dir, newBoxConstructor(box), "dd", "if=/dev/zero", "of=out", "bs=1", "count="+strconv.Itoa(count))
	}
	return []variant{{"", 1, write(withFault)}, {"srtkit, no fault", 1, write(without)}}
}

// newBox makes what srttest.New does.
func (fx *fixture) newBox(s srtexec.Settings) *assertion.Box {
	box := must(assertion.NewBox(assertion.Options{Settings: &s, Linger: true}))
	fx.closers = append(fx.closers, box)
	return box
}

func newBoxConstructor(box *assertion.Box) constructor {
	return func(name string, arg ...string) *exec.Cmd { return box.Command(ctx, name, arg) }
}
