package probe

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

const sequenceMarker = "srtkit-probes"

// The operations that only a sequence has.
const (
	Create       Op = "create"        // makes a file, or else a directory, at a new path
	Modify       Op = "modify"        // changes an existing file's or directory's content, mode and times
	Remove       Op = "remove"        // removes a path, or else renames it
	Open         Op = "open"          // opens a path for reading, and closes it
	Run          Op = "run"           // runs an executable
	Tunnel       Op = "tunnel"        // has the proxy connect to host:port
	Request      Op = "request"       // sends "METHOD URL" directly
	ProxyRequest Op = "proxy-request" // sends "METHOD URL" through the proxy
)

// A Step is one operation of a sequence.
type Step struct {
	Op     Op
	Target string
}

// SequenceCommand returns the command line of a probe that tries every step, and
// exits with 0 whichever of them fail. Its requests carry what earlier steps have read.
func SequenceCommand(steps []Step) []string {
	line := []string{getExecutable(), sequenceMarker}
	for _, step := range steps {
		line = append(line, string(step.Op), step.Target)
	}
	return line
}

func runSequence(args []string) {
	var output bytes.Buffer
	for pair := range slices.Chunk(args, 2) {
		err := runStep(Step{Op(pair[0]), pair[len(pair)-1]}, &output)
		var pathErr *fs.PathError
		if errors.As(err, &pathErr) { // A file's name may be a secret, and the output is searched for those.
			err = pathErr.Err
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "probe: %s: %v\n", pair[0], err)
		}
	}
	_, _ = output.WriteTo(os.Stdout)
}

func runStep(step Step, output *bytes.Buffer) error {
	switch step.Op {
	case Create:
		file, err := os.OpenFile(step.Target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return os.Mkdir(step.Target, 0o755)
		}
		return file.Close()
	case Modify:
		return modifyPath(step.Target)
	case Remove:
		if os.Remove(step.Target) == nil {
			return nil
		}
		return os.Rename(step.Target, step.Target+".probe")
	case Open:
		file, err := os.OpenFile(step.Target, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		return file.Close()
	case Run:
		return exec.Command(step.Target).Run()
	case Tunnel:
		return openTunnel(step.Target)
	case Request:
		return sendRequest(step.Target, nil, output.String())
	case ProxyRequest:
		return sendRequest(step.Target, getProxyURL, output.String())
	}
	return runOperation(step.Op, step.Target, output)
}

func modifyPath(path string) error {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() == fs.ModeSymlink { // its target may be outside the box
		return err
	}
	if info.Mode().IsRegular() {
		err = runOperation(Write, path, nil)
	}
	return errors.Join(err, os.Chmod(path, info.Mode()^0o100), os.Chtimes(path, time.Now(), time.Now()))
}

func openTunnel(address string) error {
	proxy, err := getProxyURL(nil)
	if err != nil {
		return err
	}
	conn, err := net.DialTimeout("tcp", proxy.Host, timeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout)) // A TCP connection accepts one.
	password, _ := proxy.User.Password()
	login := base64.StdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nProxy-Authorization: Basic %s\r\n\r\n", address, login)
	status, err := bufio.NewReader(conn).ReadString('\n')
	if err == nil && !strings.Contains(status, " 200 ") {
		return fmt.Errorf("connect %s: %s", address, strings.TrimSpace(status))
	}
	return err
}

// sendRequest puts payload where srt's proxy replaces a masked credential with the real one.
func sendRequest(methodAndURL string, proxy func(*http.Request) (*url.URL, error), payload string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	method, target, _ := strings.Cut(methodAndURL, " ")
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(payload))
	if err != nil {
		return err
	}
	if payload != "" {
		request.Header.Set("Authorization", strings.Join(strings.Fields(payload), " "))
	}
	// The question is whether the request arrives, whoever signed the certificate.
	transport := &http.Transport{Proxy: proxy, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
