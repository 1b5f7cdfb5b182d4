//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/srtexec"
)

// A fixture is a scratch directory with a home, and what must be closed at the end.
type fixture struct {
	root, cli, self string
	closers         []io.Closer
}

func newFixture() *fixture {
	fx := &fixture{root: must(os.MkdirTemp("", "bench")), cli: must(host.FindCLI(""))[0], self: must(os.Executable())}
	panicOnError(os.Setenv(host.CLIVar, fx.cli))
	panicOnError(os.Unsetenv("NODE_EXTRA_CA_CERTS")) // it slows every start of Node, and so flatters a warm worker
	panicOnError(os.Unsetenv("XDG_CONFIG_HOME"))
	panicOnError(os.Unsetenv("XDG_STATE_HOME"))
	for _, name := range []string{"HOME", "XDG_CACHE_HOME"} {
		panicOnError(os.Setenv(name, fx.makeDir()))
	}
	fillHome(os.Getenv("HOME"), 100)
	return fx
}

// fillHome gives a home its entries, of which a quarter have no leading dot.
func fillHome(home string, entries int) {
	for i := range entries - 1 {
		name := fmt.Sprintf("%s/.entry%d", home, i)
		if i%4 == 0 {
			name = fmt.Sprintf("%s/entry%d", home, i)
		}
		panicOnError(os.Mkdir(name, 0o755))
	}
	panicOnError(os.WriteFile(home+"/.gitconfig", []byte("[user]\nname = A\nemail = a@example.invalid\n[gc]\nauto = 0\n"), 0o644))
}

// makeProject makes a git repository of 100 files.
func (fx *fixture) makeProject() string {
	dir := fx.makeTree(100, 0)
	newRunner(dir, exec.Command, "sh", "-c", "git init -q && git add . && git commit -qm first")()
	return dir
}

func (fx *fixture) close() {
	for _, c := range fx.closers {
		_ = c.Close()
	}
	panicOnError(os.RemoveAll(fx.root))
}

func (fx *fixture) makeDir() string { return must(os.MkdirTemp(fx.root, "")) }

// makeTree makes files empty files, a hundred to a directory, and secrets .env files.
func (fx *fixture) makeTree(files, secrets int) string {
	root := fx.makeDir()
	for i := range files {
		dir := fmt.Sprintf("%s/p%d/d%d", root, i/3000, i/100)
		if i%100 == 0 {
			panicOnError(os.MkdirAll(dir, 0o755))
		}
		panicOnError(os.WriteFile(fmt.Sprintf("%s/f%d.go", dir, i), nil, 0o644))
		if secrets > 0 && i%(files/secrets) == 0 {
			panicOnError(os.WriteFile(dir+"/.env", nil, 0o644))
		}
	}
	return root
}

func (fx *fixture) writeSettings(s srtexec.Settings) string {
	path := filepath.Join(fx.makeDir(), "settings.json")
	panicOnError(os.WriteFile(path, must(json.Marshal(s)), 0o644))
	return path
}

func (fx *fixture) newSandbox(config srtexec.Config) *srtexec.Sandbox {
	s := must(srtexec.New(config))
	fx.closers = append(fx.closers, s)
	return s
}

type constructor func(name string, arg ...string) *exec.Cmd

// newRunner returns a function that runs one command line in dir.
func newRunner(dir string, construct constructor, line ...string) func() {
	return func() {
		cmd := construct(line[0], line[1:]...)
		cmd.Dir = dir
		if err := cmd.Run(); err != nil {
			panicOnError(fmt.Errorf("%q: %w", line, err))
		}
	}
}

func (fx *fixture) newCLIRunner(dir string, s srtexec.Settings, line ...string) func() {
	return newRunner(dir, exec.Command, append([]string{fx.cli, "-s", fx.writeSettings(s), "--"}, line...)...)
}

// runConcurrently calls each of workers n/len(workers) times, all at once.
func runConcurrently(n int, workers []func()) {
	var wg sync.WaitGroup
	for _, work := range workers {
		wg.Go(func() {
			for range n / len(workers) {
				work()
			}
		})
	}
	wg.Wait()
}

// startSourceServer starts a server that sends each client size bytes.
func (fx *fixture) startSourceServer(size int) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fx.closers = append(fx.closers, listener)
	go func() {
		for block := make([]byte, 1<<20); ; {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			for left := size; left > 0; left -= len(block) {
				must(conn.Write(block[:min(left, len(block))]))
			}
			panicOnError(conn.Close())
		}
	}()
	return listener.Addr().String()
}

// childModes are what this executable does when a row starts it.
var childModes = map[string]func(args []string){
	"-first":   func([]string) { panicOnError(srtexec.Command("true").Run()) },
	"-sockets": dialOwnSocket,
	"-peak":    printPeakMemory,
	"-idle":    runUnderIdleListener,
	"-fetch": func(args []string) {
		buf := make([]byte, 256<<10)
		for range must(strconv.Atoi(args[1])) {
			conn, left := must(net.Dial("tcp", args[0])), must(strconv.Atoi(args[2]))
			for left > 0 {
				left -= must(conn.Read(buf))
			}
			panicOnError(conn.Close())
		}
	},
}
