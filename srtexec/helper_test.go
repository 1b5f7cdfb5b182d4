//go:build linux

package srtexec_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srtkit/srtkit/srtexec"
)

const helperMarker = "srtexec-test-helper"

// getHelperCommand returns a command line that runs one of helpers in this executable.
func getHelperCommand(name string, args ...string) []string {
	self, _ := os.Executable()
	return append([]string{self, helperMarker, name}, args...)
}

func init() {
	if len(os.Args) < 3 || os.Args[1] != helperMarker {
		return
	}
	if err := helpers[os.Args[2]](os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// addHelper is for a helper that stands beside its test. Variables are set before any init runs.
func addHelper(name string, run func(args []string) error) bool { //nolint:unparam // a variable needs a value
	helpers[name] = run
	return true
}

type dump struct{ Args, Env [][]byte }

func toBytes(list []string) (b [][]byte) {
	for _, s := range list {
		b = append(b, []byte(s))
	}
	return b
}

var helpers = map[string]func(args []string) error{
	"dump": func([]string) error {
		return json.NewEncoder(os.Stdout).Encode(dump{toBytes(os.Args), toBytes(syscall.Environ())})
	},

	// signals prints each signal that it gets, until its input ends.
	"signals": func([]string) error {
		caught := make(chan os.Signal, 16)
		signal.Notify(caught, handledSignals...)
		fmt.Println("ready")
		go func() {
			for sig := range caught {
				fmt.Println(sig)
			}
		}()
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	},

	// fds prints the inherited descriptors below a limit.
	"fds": func(args []string) error {
		limit, _ := strconv.Atoi(args[0])
		for fd := range limit {
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
				fmt.Print(fd, " ")
			}
		}
		return nil
	},

	// inspect-processes tries each way to another process's descriptors and memory, and prints those that work.
	"inspect-processes": func([]string) error {
		self, _ := os.Readlink("/proc/self")
		entries, _ := os.ReadDir("/proc")
		for _, e := range entries {
			if _, err := strconv.Atoi(e.Name()); err != nil || e.Name() == self {
				continue
			}
			for _, name := range []string{"mem", "fd/0", "exe"} {
				if f, err := os.Open("/proc/" + e.Name() + "/" + name); err == nil {
					fmt.Println("opened", f.Name())
				}
			}
		}
		if pidfd, err := unix.PidfdOpen(os.Getppid(), 0); err == nil {
			if _, err := unix.PidfdGetfd(pidfd, 3, 0); err == nil {
				fmt.Println("took the agent's socket")
			}
		}
		return nil
	},

	"serve": func(args []string) error {
		l, err := net.Listen("tcp", args[0])
		if err != nil {
			return err
		}
		fmt.Println(l.Addr())
		return http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from inside") }))
	},

	// talk is a raw TCP client that, like a database driver, waits for a greeting.
	"talk": func(args []string) error {
		conn, err := net.Dial("tcp", args[0])
		if err != nil {
			return err
		}
		greeting := make([]byte, 5)
		if _, err := io.ReadFull(conn, greeting); err != nil {
			return err
		}
		fmt.Print(string(greeting))
		_, err = io.Copy(conn, os.Stdin)
		return err
	},

	// proxy-for prints the proxy that Go's client would choose, and sends nothing.
	"proxy-for": func(args []string) error {
		request, _ := http.NewRequest(http.MethodGet, args[0], nil)
		proxy, err := http.ProxyFromEnvironment(request)
		if proxy != nil {
			fmt.Print(proxy.Host)
		}
		return err
	},

	"push-input": func([]string) error {
		for _, c := range []byte("pushed\n") {
			_ = unix.IoctlSetPointerInt(0, unix.TIOCSTI, int(c))
		}
		fmt.Println("tried")
		return nil
	},

	// caller is a program that uses srtexec, and neither closes nor sets up anything.
	"caller": func(args []string) error {
		switch args[0] {
		case "run":
			cmd := srtexec.Command(args[1], args[2:]...)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
			return cmd.Run()
		case "abandon":
			return srtexec.Command(args[1], args[2:]...).Start()
		case "unstarted":
			srtexec.Command(args[1])
			fmt.Println("made")
			_, err := io.Copy(io.Discard, os.Stdin)
			return err
		case "replaced":
			self, _ := os.Executable()
			if err := os.Remove(self); err != nil {
				return err
			}
			if err := os.WriteFile(self, []byte(args[1]), 0o755); args[1] != "" && err != nil {
				return err
			} else if args[1] == "" {
				_ = os.Remove(self)
			}
			out, err := srtexec.Command("echo", "still works").Output()
			fmt.Print(string(out))
			return err
		}
		return fmt.Errorf("no mode %q", args[0])
	},

	// overlap runs many commands at once, each of which tries to write protected paths.
	"overlap": func(args []string) error {
		runs, _ := strconv.Atoi(args[0])
		const workers = 2
		errs := make(chan error, workers)
		for range workers {
			go func() {
				var err error
				for i := 0; i < runs/workers && err == nil; i++ {
					err = tryProtectedWrites(time.Duration(i%4) * 5 * time.Millisecond)
				}
				errs <- err
			}()
		}
		for range workers {
			if err := <-errs; err != nil {
				return err
			}
		}
		return nil
	},
}

var handledSignals = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
	syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGPIPE, syscall.SIGABRT, syscall.Signal(40),
}

func tryProtectedWrites(wait time.Duration) error {
	script := fmt.Sprintf(`sleep %.3f
		for f in .mcp.json .bashrc .env .claude/settings.json .claude/commands/x .vscode/tasks.json; do
			mkdir -p "$(dirname $f)"; echo x >$f && echo "wrote $f"
		done 2>/dev/null; echo ran`, wait.Seconds())
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	out, err := srtexec.CommandContext(ctx, "sh", "-c", script).CombinedOutput()
	if err != nil || strings.TrimSpace(string(out)) != "ran" {
		return fmt.Errorf("%v: %s", err, out)
	}
	return nil
}

func newHostCommand(line []string) *exec.Cmd { return exec.Command(line[0], line[1:]...) }
