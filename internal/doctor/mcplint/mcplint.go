// Package mcplint finds the servers of an MCP config that run without a
// sandbox, or that srt or srtrun would start wrongly, and puts servers under
// srtrun. Only TestServers runs one, and its findings never hold a variable's value.
package mcplint

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/base/shellword"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// A Reference is a server's use of a settings file.
type Reference struct {
	Path   string // absolute
	Runner settingslint.Runner
	Dir    string // where the server starts, or ""
}

// A Config is an MCP config, and how to check the policies of its servers.
type Config struct {
	Name, Path string // for messages, and absolute

	// Use describes the host. Each server has its own Runner and Dir.
	settingslint.Environment

	// Settings returns how many findings a settings file has.
	Settings func(Reference) (int, error)
}

type checker struct {
	Config
	server
	ctx      context.Context
	file     *jsonfile.File
	findings []lint.Finding
}

// Check returns all the findings of a config with this content.
func (config Config) Check(ctx context.Context, content []byte) []lint.Finding {
	file, err := jsonedit.Parse(config.Name, content)
	if parseErr := (*jsonfile.Error)(nil); errors.As(err, &parseErr) {
		return []lint.Finding{lint.NewSyntaxFinding(parseErr)}
	}
	c := &checker{Config: config, ctx: ctx, file: file}
	holders := []*hujson.Value{&file.Root}
	for _, key := range []string{"mcpServers", "servers", "mcp_servers", "context_servers"} {
		holders = append(holders, jsonedit.Get(&file.Root, key))
	}
	for _, v := range holders {
		if v != nil && !jsonedit.IsKind(v, '{') {
			c.findings = append(c.findings, lint.NewFinding(file, v, lint.Value, jsonedit.Fix{}, `no server here can be checked; write an object, as in {"mcpServers": {"name": {"command": "srt"}}}`))
		}
	}
	all := c.findings
	for _, c.server = range c.getServers() {
		c.findings = nil
		if !c.client.isDisabled(c.entry) {
			c.checkServer()
		}
		all = append(all, c.findings...)
	}
	return lint.SortFindings(lint.RemoveIgnored(file, all))
}

func (c *checker) getServers() []server {
	return listServers(&c.file.Root, c.Path, getProjectDir(c.Path, c.Home))
}

func (c *checker) reportFinding(check lint.Check, v *hujson.Value, fix jsonedit.Fix, format string, args ...any) {
	if c.client.ownsFile {
		fix = jsonedit.Fix{}
	}
	c.findings = append(c.findings, lint.NewFinding(c.file, v, check, fix, "server %q %s", c.name, fmt.Sprintf(format, args...)))
}

// getLocalCommandLine returns the words that the user meant a server to run, or nil for
// one that is remote.
func (c *checker) getLocalCommandLine() []word {
	line := c.parseCommandLine()
	if line == nil || !c.isCommandLine(line[0]) {
		return line
	}
	c.reportUnsplitCommand(line[0])
	if words := line[0].splitWords(); words != nil {
		return append(words, line[1:]...)
	}
	return line
}

func (c *checker) checkServer() {
	if helper := jsonedit.Get(c.entry, "headersHelper"); helper != nil {
		if text, _ := jsonedit.GetString(helper); text != "" && !isSandboxedScript(word{text: text}) {
			c.reportFinding(lint.Unsandboxed, helper, jsonedit.Fix{}, `has a "headersHelper", which %s runs outside any sandbox; start it with "srtrun --"`, c.client.name)
		}
	}
	line := c.getLocalCommandLine()
	if line == nil {
		return
	}
	c.checkVariables(line)
	rest, assigned := findRunner(line)
	if rest == nil {
		c.checkUnsandboxed(line)
		return
	}
	name := rest[0].getProgramName()
	runner, in := settingslint.CLI, parseSrt(rest[1:])
	if name == "srtrun" {
		runner, in = settingslint.Srtkit, c.parseSrtrun(rest[1:])
	}
	if in.misread != nil {
		c.reportFinding(lint.Start, in.misread.from, jsonedit.Fix{}, "cannot start, because srtrun refuses its flags: %v", in.err)
		return
	}
	switch {
	case in.shell:
	case len(in.command) == 0:
		c.reportFinding(lint.Value, rest[0].from, jsonedit.Fix{}, `gives %s no command to run; end "args" with "--" and the server's command`, name)
	case c.isCommandLine(in.command[0]):
		c.reportUnsplitArgument(name, in)
	}
	c.checkSwallowed(in)
	file, usable := c.checkSettings(runner, in.settings, assigned)
	if runner == settingslint.Srtkit {
		c.checkEnv(rest, in, assigned)
		c.checkRules(rest, in)
	}
	switch {
	case !usable || len(in.command) == 0:
	case runner == settingslint.Srtkit:
		c.checkSrtrunStarts(rest[0], in, assigned)
	default:
		c.checkSrtStarts(in, file)
	}
}

// isSandboxedScript reports whether a shell script is one command, which srt or srtrun runs.
func isSandboxedScript(script word) bool {
	rest, _ := findRunner(script.splitWords())
	return rest != nil && !strings.ContainsAny(script.text, "|&;`(\n")
}

// isConfined reports whether something other than srt or srtrun confines a server.
func (c *checker) isConfined(line []word) bool {
	return c.isInContainer(line) || c.client.sandboxes && jsonedit.IsKind(jsonedit.Get(c.entry, "sandboxEnabled"), 't')
}

func (c *checker) checkUnsandboxed(line []word) {
	if c.isConfined(line) {
		return
	}
	advice := "to put it under srtrun, run srtdoctor -wrap " + shellword.Quote(c.Name)
	if _, _, err := c.planWrap(line); err != nil {
		advice = err.Error()
	}
	if jsonedit.IsKind(jsonedit.Get(c.entry, "enabled"), 'f') {
		advice = fmt.Sprintf(`%s does not read "enabled"; %s`, c.client.name, advice)
	}
	for _, key := range []string{"sandboxEnabled", "disabled"} {
		if jsonedit.IsKind(jsonedit.Get(c.entry, key), 't') {
			advice = fmt.Sprintf("%s does not read %q; %s", c.client.name, key, advice)
		}
	}
	c.reportFinding(lint.Unsandboxed, line[0].from, jsonedit.Fix{}, "is not sandboxed, so it has all your files and network; %s", advice)
}
