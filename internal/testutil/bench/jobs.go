//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/srtkit/srtkit/srtexec"
)

// jobRows time what the guard and the features that rest on it cost a command at work.
var jobRows = []row{
	{"unpack and remove 1,000 files", 7, newUnpackVariants(1000)},
	{"unpack and remove 10,000 files", 3, newUnpackVariants(10000)},
	{"journal: 100 edits among 1,000 files", 9, newJournalVariants(1000)},
	{"journal: 100 edits among 100,000 files", 9, newJournalVariants(100_000)},
	{"job: cold go build", 3, newJobVariants(func(dir string) {
		panicOnError(os.WriteFile(dir+"/go.mod", []byte("module sample\n"), 0o644))
		panicOnError(os.WriteFile(dir+"/main.go", []byte("package main\nimport \"go/format\"\nfunc main() { format.Source(nil) }\n"), 0o644))
	}, "GOCACHE=$PWD/cache GOFLAGS=-buildvcs=false go build -o out . && rm -r cache out")},
	{"job: make, 100 C files", 3, newJobVariants(func(dir string) {
		for i := range 100 {
			panicOnError(os.WriteFile(fmt.Sprintf("%s/c%d.c", dir, i), []byte("#include <stdio.h>\nint main() { puts(\"\"); }\n"), 0o644))
		}
	}, "make -sj2 $(ls *.c | sed 's/c$/o/') && rm *.o")},
	{"job: python -m venv", 3, newJobVariants(func(string) {}, "/usr/bin/python3 -m venv env && rm -r env")},
	{"job: git add and commit, 2,000 files", 3, newJobVariants(func(dir string) { writeSourceFiles(dir+"/src", 2000) }, "cd src && git init -q && git add . && git -c user.name=A -c user.email=a@example.invalid -c gc.auto=0 commit -qm a && rm -rf .git")},
	{"job: grep 10,000 files", 7, newJobVariants(func(dir string) { writeSourceFiles(dir+"/src", 10000) }, "! grep -rq absent src")},
}

// writeSourceFiles makes files of 2 KB, a hundred to a directory.
func writeSourceFiles(root string, files int) {
	for i := range files {
		dir := fmt.Sprintf("%s/d%d", root, i/100)
		panicOnError(os.MkdirAll(dir, 0o755))
		panicOnError(os.WriteFile(fmt.Sprintf("%s/f%d.js", dir, i), []byte(strings.Repeat(fmt.Sprintf("line %14d\n", i), 100)), 0o644))
	}
}

// newJobVariants runs a script in a project: sandboxed, natively, with every feature that watches, and through srttest and srtrun.
func newJobVariants(fill func(dir string), script string) func(*fixture) []variant {
	return func(fx *fixture) []variant {
		dir := fx.makeProject()
		fill(dir)
		with := func(config srtexec.Config) func() {
			config.Settings = writable
			return newRunner(dir, fx.newSandbox(config).Command, "sh", "-c", script)
		}
		return []variant{
			{"", 1, with(srtexec.Config{})},
			{"native", 1, newRunner(dir, exec.Command, "sh", "-c", script)},
			{"an idle listener", 1, newRunner(dir, exec.Command, fx.self, "-idle", "sh", "-c", script)},
			{"with Record", 1, with(srtexec.Config{Record: true})},
			{"with Journal", 1, with(srtexec.Config{Journal: true})},
			{"with Limits", 1, with(srtexec.Config{Limits: srtexec.Limits{Memory: 8 << 30, CPU: time.Hour, Procs: 1000}})},
			{"srttest", 1, newRunner(dir, newBoxConstructor(fx.newBox(writable)), "sh", "-c", script)},
			{"srtrun -no-journal", 1, newRunner(dir, exec.Command, fx.getSrtrunPath(), "-no-journal", "-s", fx.writeSettings(writable), "--", "sh", "-c", script)},
			{"srtrun", 1, newRunner(dir, exec.Command, fx.getSrtrunPath(), "-s", fx.writeSettings(writable), "--", "sh", "-c", script)},
		}
	}
}

func newUnpackVariants(files int) func(*fixture) []variant {
	return newJobVariants(func(dir string) {
		writeSourceFiles(dir+"/src", files)
		newRunner(dir, exec.Command, "sh", "-c", "tar cf src.tar src && rm -r src")()
	}, "tar xf src.tar && rm -r src")
}

// newJournalVariants makes the same change in a tree of fileCount files, with and without a journal, and undoes it.
func newJournalVariants(fileCount int) func(*fixture) []variant {
	const script = `for file in p0/d0/*.go; do echo edit >>"$file"; done`
	return func(fx *fixture) []variant {
		dir := fx.makeTree(fileCount, 0)
		recording := fx.newSandbox(srtexec.Config{Settings: writable, Journal: true})
		undo := func() {
			cmd := recording.Command("sh", "-c", script)
			cmd.Dir = dir
			panicOnError(cmd.Run())
			journal := srtexec.Inspect(cmd).Journal
			startTime = time.Now()
			panicOnError(journal.Undo())
		}
		return []variant{
			{"", 1, newRunner(dir, fx.newSandbox(srtexec.Config{Settings: writable}).Command, "sh", "-c", script)},
			{"with Journal", 1, newRunner(dir, recording.Command, "sh", "-c", script)},
			{"its Undo", 1, undo},
		}
	}
}
