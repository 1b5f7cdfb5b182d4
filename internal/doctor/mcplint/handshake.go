package mcplint

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/base/capture"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
)

// A Handshake is the result of starting one server and sending it MCP's initialize request.
type Handshake struct {
	File   string   `json:"file"`
	Server string   `json:"server"`
	Error  string   `json:"error,omitzero"`
	Stderr []string `json:"stderr,omitzero"` // the last lines, if there is an Error
}

const (
	initializeRequest = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"srtdoctor","version":"1"}}}` + "\n"

	stopTimeout    = 5 * time.Second
	maxStderrBytes = 1 << 16
	maxStderrLines = 20
)

// TestServers starts each enabled server whose program is srtrun as its client would, waits up to timeout
// for its response to initialize, and stops it.
func (config Config) TestServers(ctx context.Context, content []byte, timeout time.Duration) (results []Handshake) {
	file, err := jsonedit.Parse(config.Name, content)
	if err != nil {
		return nil // Check reports it
	}
	c := &checker{Config: config, ctx: ctx, file: file}
	for _, c.server = range c.getServers() {
		line := c.parseCommandLine()
		if line == nil || line[0].getProgramName() != "srtrun" || c.client.isDisabled(c.entry) {
			continue
		}
		h := Handshake{File: config.Name, Server: c.name}
		stderr := &capture.Buffer{Limit: maxStderrBytes, KeepEnd: true}
		if err := c.testServer(line, stderr, timeout); err != nil {
			text := stderr.String()
			if stderr.Overflowed() { // the first line may start within a secret
				_, text, _ = strings.Cut(text, "\n")
			}
			h.Error, h.Stderr = c.redactValues(line, err.Error()), getLastLines(c.redactValues(line, text))
		}
		results = append(results, h)
	}
	return results
}

func (c *checker) testServer(line []word, stderr io.Writer, timeout time.Duration) error {
	var args []string
	for _, w := range line {
		text, known := c.expandVariables(w)
		if !known {
			return fmt.Errorf("it was not started, because a variable in %q has no value here", w.text)
		}
		args = append(args, text)
	}
	env, err := c.buildEnvironment()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = cmp.Or(c.getWorkingDir(), "/"), env, stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, stopTimeout
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := cmp.Or(stdinErr, stdoutErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = stdout.Close() })
	_, _ = io.WriteString(stdin, initializeRequest) // a server that has exited is reported below
	responded, err := readInitializeResponse(stdout)
	timedOut := ctx.Err() != nil
	_ = stdin.Close()
	defer time.AfterFunc(stopTimeout, cancel).Stop()
	_ = cmd.Wait()
	switch {
	case responded:
		return err
	case timedOut:
		return fmt.Errorf("it did not respond to initialize within %s", timeout)
	}
	return fmt.Errorf("it ended without a response to initialize (%s)", cmd.ProcessState)
}

func readInitializeResponse(stdout io.Reader) (responded bool, err error) {
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var response struct {
			ID     int
			Result json.RawMessage
			Error  *struct{ Message string }
		}
		switch {
		case json.Unmarshal(lines.Bytes(), &response) != nil || response.ID != 1:
		case response.Error != nil:
			return true, errors.New("initialize failed: " + response.Error.Message)
		case response.Result != nil:
			return true, nil
		}
	}
	return false, nil
}

// buildEnvironment returns the environment that the client gives the server.
func (c *checker) buildEnvironment() ([]string, error) {
	env := os.Environ()
	if c.client.minimalEnv {
		env = slices.DeleteFunc(env, func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return !slices.Contains([]string{"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"}, name)
		})
	}
	if c.client == claudeCode && c.project != "" {
		env = append(env, "CLAUDE_PROJECT_DIR="+c.project)
	}
	for _, v := range c.listVariables() {
		value, known := c.getValue(v)
		if !known {
			return nil, fmt.Errorf("it was not started, because the value of %q has a variable that has no value here", v.name)
		}
		env = append(env, v.name+"="+value)
	}
	return env, nil
}

func (c *checker) getValue(v variable) (value string, known bool) {
	if v.value.from == nil {
		return os.Getenv(v.name), true
	}
	return c.expandVariables(v.value)
}

// redactValues hides the values of the server's variables, and of those that line refers to, unless they are
// paths or too short to be secrets.
func (c *checker) redactValues(line []word, text string) string {
	var values []string
	for _, v := range c.listVariables() {
		value, _ := c.getValue(v)
		values, line = append(values, value), append(slices.Clip(line), v.value)
	}
	for _, w := range line {
		for _, match := range reference.FindAllString(c.addBraces(w.text), -1) {
			if value, known := c.expandVariables(word{text: match}); known {
				values = append(values, value)
			}
		}
	}
	for _, value := range values {
		if len(value) >= 6 && value[0] != '/' {
			text = strings.ReplaceAll(text, value, "(hidden)")
		}
	}
	return text
}

func getLastLines(text string) []string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	return lines[max(0, len(lines)-maxStderrLines):]
}
