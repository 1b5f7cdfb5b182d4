//go:build linux || darwin

package srtexec_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/srtkit/srtkit/srtexec"
)

func ExampleCommand() {
	out, err := srtexec.Command("echo", "hello from the sandbox").Output()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", out)
}

func ExampleNew() {
	sandbox, err := srtexec.New(srtexec.Config{Settings: srtexec.Settings{
		Filesystem: srtexec.Filesystem{AllowWrite: []string{"."}, DenyWrite: []string{".env"}},
	}})
	if errors.Is(err, srtexec.ErrEnvironmentBlocked) {
		log.Fatal("this machine cannot sandbox: ", err)
	} else if err != nil {
		log.Fatal(err)
	}
	defer sandbox.Close()

	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	for _, file := range []string{"notes.txt", ".env"} {
		cmd := sandbox.Command("touch", file)
		cmd.Dir = dir
		fmt.Println(file, cmd.Run())
	}
	// Output:
	// notes.txt <nil>
	// .env exit status 1
}

func ExampleSandbox_Open() {
	sandbox, err := srtexec.New(srtexec.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer sandbox.Close()
	instance, err := sandbox.Open(context.Background(), "")
	if err != nil {
		log.Fatal(err)
	}
	defer instance.Close()

	_ = instance.Command("sh", "-c", `echo shared >"$TMPDIR/file"`).Run()
	out, _ := instance.Command("sh", "-c", `cat "$TMPDIR/file"`).Output()
	fmt.Printf("%s", out)
	// Output: shared
}

func ExampleInspect() {
	sandbox, err := srtexec.New(srtexec.Config{Monitor: true})
	if err != nil {
		log.Fatal(err)
	}
	defer sandbox.Close()

	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	cmd := sandbox.Command("touch", dir+"/file")
	fmt.Println(cmd.Run())
	for _, v := range srtexec.Inspect(cmd).Violations {
		fmt.Println(v.Kind, v.Reason)
	}
}
