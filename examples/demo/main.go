// Demo builds and tests a small Go module inside the sandbox, and then proves
// that this machine contains commands. `make demo` runs it.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing/fstest"

	"github.com/srtkit/srtkit/internal/assertion/smoke"
	"github.com/srtkit/srtkit/srtexec"
)

var module = fstest.MapFS{
	"go.mod": {Data: []byte("module greet\n\ngo 1.22\n")},
	"greet.go": {Data: []byte(`package greet

func Hello(name string) string { return "hello, " + name }
`)},
	"greet_test.go": {Data: []byte(`package greet

import "testing"

func TestHello(t *testing.T) {
	if got := Hello("sandbox"); got != "hello, sandbox" {
		t.Fatal(got)
	}
}
`)},
}

func main() {
	err := buildAndTest()
	if err != nil {
		err = smoke.Classify(os.Stdout, err)
	} else {
		fmt.Println("\nLive proof:")
		err = smoke.Run(context.Background(), os.Stdout)
	}
	if err != nil {
		os.Exit(1)
	}
}

func buildAndTest() error {
	dir, err := os.MkdirTemp("", "srtkit-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, module); err != nil {
		return err
	}
	cache, err := filepath.Abs("bin/democache")
	if err != nil {
		return err
	}
	sandbox, err := srtexec.New(srtexec.Config{Settings: srtexec.Settings{Filesystem: srtexec.Filesystem{AllowWrite: []string{".", cache}}}})
	if err != nil {
		return err
	}
	defer sandbox.Close()
	for _, verb := range []string{"build", "test"} {
		fmt.Printf("In the sandbox: go %s ./...\n", verb)
		cmd := sandbox.Command("go", verb, "./...")
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
		cmd.Env = append(cmd.Env, "GOCACHE="+cache)
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("go %s: %w", verb, err)
		}
	}
	return nil
}
