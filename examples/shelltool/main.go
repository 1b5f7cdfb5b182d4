// Shelltool is the shell tool of a coding agent. It runs each argument as a
// script in one sandbox, with a time-out and limits. Denials go back with the
// output, for the model to read, and what no rule names is put to the user.
//
//	go run ./examples/shelltool 'echo hello >greeting' 'cat ~/.bashrc'
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/srtkit/srtkit/srtexec"
)

var (
	terminal sync.Mutex // callbacks come from several goroutines
	answers  = bufio.NewScanner(os.Stdin)
)

func askUser(_ context.Context, _ *exec.Cmd, v srtexec.Violation) bool {
	terminal.Lock()
	defer terminal.Unlock()
	fmt.Printf("allow %s %q? [y/N] ", v.Kind, v.Target)
	return answers.Scan() && strings.EqualFold(answers.Text(), "y")
}

func printViolation(_ *exec.Cmd, v srtexec.Violation) {
	terminal.Lock()
	defer terminal.Unlock()
	fmt.Printf("[denied %s]\n", v)
}

// runScript returns the text for the model about one script.
func runScript(instance *srtexec.Instance, script string) string {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	cmd := instance.CommandContext(ctx, "sh", "-c", script)
	cmd.WaitDelay = time.Second // a server that it leaves running keeps the output open
	out, _ := cmd.CombinedOutput()
	switch report := srtexec.Inspect(cmd); {
	case errors.Is(report.Err, srtexec.ErrLimit):
		return fmt.Sprintf("%s[a runaway was stopped]", out)
	case report.Err != nil:
		return fmt.Sprintf("%s[%v]", out, report.Err)
	case ctx.Err() != nil:
		return fmt.Sprintf("%s[timed out]", out)
	}
	return fmt.Sprintf("%s[%s]", out, cmd.ProcessState)
}

func main() {
	sandbox, err := srtexec.New(srtexec.Config{
		Presets:     []srtexec.Preset{srtexec.PresetWorkDir},
		Limits:      srtexec.Limits{Memory: 2 << 30, CPU: 10 * time.Minute, Procs: 64},
		OnViolation: printViolation,
		Approve:     askUser,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer sandbox.Close()

	var instance *srtexec.Instance
	for _, script := range os.Args[1:] {
		// A sandbox that was stopped is replaced.
		if instance == nil || instance.Command("true").Run() != nil {
			instance, err = sandbox.Open(context.Background(), "")
		}
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println(runScript(instance, script))
	}
}
