package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/base/shellword"
	"github.com/srtkit/srtkit/internal/doctor/mcplint"
	"github.com/srtkit/srtkit/internal/host"
)

// handshakeTimeout leaves time for a server's first download.
const handshakeTimeout = 2 * time.Minute

// wrapServers puts the unsandboxed servers of the named configs under srtrun, or under
// -diff shows how, and returns the findings of the files as they then are on disk.
func (c *fileChecker) wrapServers(ctx context.Context) (r result) {
	srtrun, found := findSrtrun()
	r.Fixed, r.Wrapped = c.editServers("wrap", "unsandboxed server", func(config mcplint.Config, data []byte) ([]byte, []mcplint.Wrapping, error) {
		return config.Wrap(ctx, data, srtrun)
	})
	if !found && r.Fixed != nil {
		c.addError("srtrun is not on PATH, so the servers cannot start yet; run: go install github.com/srtkit/srtkit/cmd/srtrun@latest")
	}
	if !c.diff && slices.ContainsFunc(c.configs, func(f file) bool { return c.newMCPConfig(f).IsUsers() }) {
		if err := host.LinkTools(); err != nil {
			c.addError("cannot record where node is, for a client whose PATH lacks it: %v", err)
		}
	}
	for _, f := range c.configs {
		if c.test {
			r.Tested = append(r.Tested, c.newMCPConfig(f).TestServers(ctx, c.getContent(f).now, handshakeTimeout)...)
		}
	}
	r.mergeResult(c.checkFiles(ctx))
	return r
}

// unwrapServers undoes wrapServers. It returns no findings, since each server would have one.
func (c *fileChecker) unwrapServers() (r result) {
	r.Fixed, r.Unwrapped = c.editServers("unwrap", "server under srtrun", mcplint.Config.Unwrap)
	r.Errors = c.errors
	return r
}

// editServers applies edit to each named config and saves it. verb and subject are for messages.
func (c *fileChecker) editServers(verb, subject string, edit func(mcplint.Config, []byte) ([]byte, []mcplint.Wrapping, error)) (saved []string, servers []mcplint.Wrapping) {
	wrappings := map[*content][]mcplint.Wrapping{}
	for _, f := range c.configs {
		text := c.getContent(f)
		edited, wrapped, err := edit(c.newMCPConfig(f), text.now)
		if err != nil {
			c.addError("%s: not %sped: %v", text.name, verb, err)
			continue
		}
		if wrapped == nil && !c.json && !c.test {
			fmt.Fprintln(os.Stderr, printable.EscapeLine(fmt.Sprintf("srtdoctor: %s has no %s to %s", text.name, subject, verb)))
		}
		text.now = edited
		wrappings[text] = append(wrappings[text], wrapped...)
	}
	for _, f := range slices.Concat(c.settings, c.claudeFiles) {
		if _, isConfig := wrappings[c.getContent(f)]; !isConfig {
			c.addError("%s has no MCP servers to %s", getDisplayPath(f.path), verb)
		}
	}
	saved = c.saveFiles()
	for _, f := range c.configs {
		text := c.getContent(f)
		if !text.unsaved {
			servers = append(servers, wrappings[text]...)
		}
		delete(wrappings, text)
	}
	return saved, servers
}

// findSrtrun looks on PATH, and then beside srtdoctor.
func findSrtrun() (program mcplint.Program, found bool) {
	const name = "srtrun"
	if path, err := exec.LookPath(name); err == nil {
		return mcplint.Program{InProject: name, ForUser: path}, true
	}
	self, _ := os.Executable()
	if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil && filepath.IsAbs(path) {
		return mcplint.Program{InProject: path, ForUser: path}, true
	}
	return mcplint.Program{InProject: name, ForUser: name}, false
}

func (r result) printServers(out io.Writer) {
	line := func(format string, args ...any) {
		fmt.Fprintln(out, printable.EscapeLine(fmt.Sprintf(format, args...)))
	}
	granted := false
	for _, w := range slices.Concat(r.Wrapped, r.Unwrapped) {
		switch {
		case w.Refusal != "":
			line("%s: server %q is left as it was: %s", w.File, w.Server, w.Refusal)
		case r.Unwrapped != nil:
			line("%s: server %q now runs without a sandbox", w.File, w.Server)
		case len(w.Flags) == 0:
			line("%s: server %q runs under srtrun, with no grants", w.File, w.Server)
		default:
			line("%s: server %q runs under srtrun, with %s", w.File, w.Server, shellword.Quote(w.Flags...))
		}
		for _, note := range w.Notes {
			line("  %s", note)
		}
		granted = granted || w.Refusal == ""
	}
	for _, h := range r.Tested {
		if h.Error == "" {
			line("%s: server %q starts and responds", h.File, h.Server)
			continue
		}
		line("%s: server %q failed the test: %s", h.File, h.Server, h.Error)
		for _, text := range h.Stderr {
			line("  %s", text)
		}
	}
	if granted && r.Unwrapped == nil {
		line("A server can reach no other host, and write nowhere else. If one needs more, add -explain to its flags and read its log.")
	}
}
