// Package probe is a few one-step programs, for trying a sandbox's limits
// without curl or a shell. Each is this executable, run with a special first
// argument, and exits with the errno that it met.
package probe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"time"
)

const marker = "srtkit-probe"

// An Op is what a probe does to its target.
type Op string

// The probes.
const (
	Read     Op = "read"
	Write    Op = "write"
	List     Op = "list"
	Dial     Op = "dial"
	Get      Op = "get"
	ProxyGet Op = "proxy-get"
	Unix     Op = "unix"
	Getenv   Op = "getenv"
)

// OtherFailure is the exit status of a failure with no errno, such as HTTP 403.
const OtherFailure = 255

const timeout = 20 * time.Second

// Command returns the command line of a probe.
func Command(op Op, target string) []string {
	return []string{getExecutable(), marker, string(op), target}
}

func getExecutable() string {
	self, _ := os.Executable() // an empty path fails to start
	return self
}

func init() {
	if len(os.Args) > 1 && os.Args[1] == sequenceMarker {
		runSequence(os.Args[2:])
		syscall.Exit(0)
	}
	if len(os.Args) > 2 && os.Args[1] == execMarker {
		fmt.Fprintln(os.Stderr, "srttest:", execWithDefaults(os.Args[2:]))
		syscall.Exit(OtherFailure)
	}
	if len(os.Args) != 4 || os.Args[1] != marker {
		return
	}
	status := 0
	err := runOperation(Op(os.Args[2]), os.Args[3], os.Stdout)
	if err != nil {
		errno := syscall.Errno(OtherFailure)
		errors.As(err, &errno)
		status = int(errno)
		fmt.Fprintln(os.Stderr, "probe:", err)
	}
	syscall.Exit(status) // os.Exit would wait a second for the race detector
}

func runOperation(op Op, target string, output io.Writer) error {
	switch op {
	case Read:
		data, err := os.ReadFile(target)
		_, _ = output.Write(data)
		return err
	case Write:
		f, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			return err
		}
		_, err = f.WriteString("written by a probe\n")
		return errors.Join(err, f.Close())
	case List:
		entries, err := os.ReadDir(target)
		for _, entry := range entries {
			fmt.Fprintln(output, entry.Name())
		}
		return err
	case Dial, Unix:
		conn, err := net.DialTimeout(map[Op]string{Dial: "tcp", Unix: "unix"}[op], target, timeout)
		if err != nil {
			return err
		}
		return conn.Close()
	case Getenv:
		_, err := fmt.Fprintln(output, os.Getenv(target))
		return err
	case Get:
		return fetchURL(target, http.ProxyFromEnvironment)
	case ProxyGet:
		return fetchURL(target, getProxyURL)
	}
	return fmt.Errorf("unknown probe operation %q", op)
}

func getProxyURL(*http.Request) (*url.URL, error) { return url.Parse(os.Getenv("HTTP_PROXY")) }

func fetchURL(target string, proxy func(*http.Request) (*url.URL, error)) error {
	client := http.Client{Timeout: timeout, Transport: &http.Transport{Proxy: proxy}}
	response, err := client.Get(target)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("get %s: %s (%s)", target, response.Status, cmp.Or(response.Header.Get("X-Proxy-Error"), "from the server"))
	}
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}
