package mcplint

import (
	"context"
	"errors"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// A Wrapping is the result of wrapping or unwrapping one server.
type Wrapping struct {
	File    string   `json:"file"`
	Server  string   `json:"server"`
	Flags   []string `json:"flags"`            // srtrun's, which are all that it was granted
	Notes   []string `json:"notes,omitzero"`   // what the user may have to do
	Refusal string   `json:"refusal,omitzero"` // why it was left as it was
}

// Wrap returns content with each unsandboxed server started by srtrun. srtrun is
// that program's name or path.
func (config Config) Wrap(ctx context.Context, content []byte, srtrun Program) ([]byte, []Wrapping, error) {
	file, err := jsonedit.Parse(config.Name, content)
	if err != nil {
		return nil, nil, err
	}
	c := &checker{Config: config, ctx: ctx, file: file}
	var fixes []jsonedit.Fix
	var wrappings []Wrapping
	ignored := c.findIgnoredServers()
	for _, c.server = range c.getServers() {
		c.findings = nil
		line := c.getLocalCommandLine()
		if rest, _ := findRunner(line); line == nil || rest != nil || c.isConfined(line) || ignored[c.entry] {
			continue
		}
		w := Wrapping{File: config.Name, Server: c.name, Flags: []string{}}
		fix, err := c.wrapServer(line, srtrun, &w)
		if err != nil {
			w.Refusal = err.Error()
		}
		fixes = append(fixes, fix)
		wrappings = append(wrappings, w)
	}
	content, err = jsonedit.Apply(config.Name, content, fixes)
	return content, wrappings, err
}

// IsUsers reports whether the config is the user's, rather than a project's. Its client may not have the shell's PATH.
func (config Config) IsUsers() bool { return getProjectDir(config.Path, config.Home) == "" }

// A Program is how configs are to name srtrun.
type Program struct {
	InProject string // for a file that others may share
	ForUser   string // for a client that may not have the shell's PATH
}

// findIgnoredServers returns the entries for which the user ignores the unsandboxed finding.
func (c *checker) findIgnoredServers() map[*hujson.Value]bool {
	ignored, entries := map[*hujson.Value]bool{}, map[jsonfile.Position]*hujson.Value{}
	var findings []lint.Finding
	for _, s := range c.getServers() {
		if command := s.getCommand(); command != nil {
			f := lint.NewFinding(c.file, command, lint.Unsandboxed, jsonedit.Fix{}, "")
			findings, entries[f.Position], ignored[s.entry] = append(findings, f), s.entry, true
		}
	}
	for _, f := range lint.RemoveIgnored(c.file, findings) {
		delete(ignored, entries[f.Position])
	}
	return ignored
}

// explainUnwrappable says what to do about a server that could not work under srtrun, and is "" for any other.
func explainUnwrappable(line []word) string {
	rest, _ := unwrapCommand(line)
	switch {
	case rest == nil:
	case rest[0].isContainerEngine():
		return "the server needs the container engine, which can do anything on the host; run its image with a plain `docker run`, without privileges and without mounting the home directory"
	case slices.Contains([]string{"cmd", "powershell", "pwsh", "wsl"}, rest[0].getProgramName()):
		return "the server starts on Windows, where srtrun does not run; under WSL, put srtrun after wsl"
	}
	return ""
}

// planWrap returns the server's requirements and the quoted words of its program, or why it cannot be wrapped.
func (c *checker) planWrap(line []word) (n *requirements, quoted []string, err error) {
	if why := explainUnwrappable(line); why != "" {
		return nil, nil, errors.New(why)
	}
	trial := *c
	trial.findings = nil
	program := trial.parseCommandLine()[0]
	quoted = []string{c.getSourceText(program.from)}
	if c.isCommandLine(program) {
		quoted = jsonedit.Quote(splitPlainWords(program)...)
	}
	if trial.findings != nil || quoted == nil {
		return nil, nil, errors.New("the server's command line has the wrong form; repair that first")
	}
	n, err = c.inferRequirements(line)
	return n, quoted, err
}

func (c *checker) wrapServer(line []word, srtrun Program, w *Wrapping) (jsonedit.Fix, error) {
	n, quoted, err := c.planWrap(line)
	if err != nil {
		return jsonedit.Fix{}, err
	}
	runner := srtrun.InProject
	if c.project == "" {
		runner = srtrun.ForUser
	}
	flags := n.FormatGrantFlags()
	fix := c.replaceProgram(line[0], append(jsonedit.Quote(slices.Concat([]string{runner}, flags, []string{"--"}, n.prefix)...), quoted...))
	if fix.IsZero() {
		return fix, errors.New("the server's arguments cannot be inserted; give the entry an empty list of args first")
	}
	if shared := c.findSettingsWord(settingslint.Srtkit, nil, nil); shared != nil {
		n.addNote("the rules in %s apply to it too", shared.text)
	}
	w.Flags = append(w.Flags, flags...)
	w.Notes = n.notes
	return fix, nil
}
