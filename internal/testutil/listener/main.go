//go:build linux

// Listener runs a program where the guard cannot run, as on WSL2:
//
//	go test -exec "$PWD/bin/listener" ./srtexec
package main

import (
	"fmt"
	"os"
	"os/exec"

	"github.com/srtkit/srtkit/internal/testutil/testmode"
)

func main() {
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), testmode.UnguardedVar+"=1")
	if err := testmode.RunUnderListener(cmd); err != nil {
		fmt.Fprintln(os.Stderr, "listener:", err)
		os.Exit(max(1, cmd.ProcessState.ExitCode()))
	}
}
