package mcplint

import (
	"bytes"
	"errors"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/settings/jsonedit"
)

// Unwrap returns content with srtrun and its flags removed from each server. It restores the bytes that Wrap changed.
func (config Config) Unwrap(content []byte) ([]byte, []Wrapping, error) {
	file, err := jsonedit.Parse(config.Name, content)
	if err != nil {
		return nil, nil, err
	}
	c := &checker{Config: config, file: file}
	var fixes []jsonedit.Fix
	var wrappings []Wrapping
	for _, c.server = range c.getServers() {
		c.findings = nil
		line := c.parseCommandLine()
		if rest, _ := findRunner(line); rest == nil || rest[0].getProgramName() != "srtrun" {
			continue
		}
		w := Wrapping{File: config.Name, Server: c.name, Flags: []string{}}
		fix, err := c.unwrapServer(line, &w)
		if err != nil {
			w.Refusal = err.Error()
		}
		fixes, wrappings = append(fixes, fix), append(wrappings, w)
	}
	content, err = jsonedit.Apply(config.Name, content, fixes)
	return content, wrappings, err
}

func (c *checker) unwrapServer(line []word, w *Wrapping) (jsonedit.Fix, error) {
	in := c.parseSrtrun(line[1:])
	if line[0].getProgramName() != "srtrun" || c.findings != nil || in.misread != nil || in.shell || len(in.command) == 0 {
		return jsonedit.Fix{}, errors.New("its command line is not srtrun, flags and a program; edit it by hand")
	}
	command := in.command
	w.Flags = append(w.Flags, getTexts(line[1:len(line)-len(command)])...)
	if last := len(w.Flags) - 1; last >= 0 && w.Flags[last] == "--" {
		w.Flags = w.Flags[:last]
	}
	if len(command) > 2 && command[0].text == "env" && strings.HasPrefix(command[1].text, memoryVariable+"=") && strings.HasSuffix(command[1].text, memoryFile) {
		w.Notes = []string{"its memory stays in ~" + memoryFile + "; to keep using it, set " + memoryVariable}
		command = command[2:]
	}
	program := command[0].from
	if c.client.oneList {
		return jsonedit.Splice(line[0].from.StartOffset, program.StartOffset, ""), nil
	}
	fix := jsonedit.Replace(line[0].from, c.getSourceText(program))
	if len(command) > 1 {
		return fix.And(jsonedit.Splice(line[1].from.StartOffset, command[1].from.StartOffset, "")), nil
	}
	return fix.And(c.removeAllArgs(line[1].from, program)), nil
}

// removeAllArgs empties "args", whose elements are first to last. It removes the key too if prependArgs added it.
func (c *checker) removeAllArgs(first, last *hujson.Value) jsonedit.Fix {
	args := c.getArgs()
	tail := c.file.Text[last.EndOffset : args.EndOffset-1]
	switch {
	case first.StartOffset != args.StartOffset+1 || bytes.Contains(tail, []byte(",")):
		return jsonedit.Replace(args, "[]")
	case len(tail) == 0 && c.hasArgsAfterCommand():
		return jsonedit.Splice(c.getCommand().EndOffset, args.EndOffset, "")
	}
	return jsonedit.Splice(first.StartOffset, last.EndOffset, "")
}

// hasArgsAfterCommand reports whether only the key "args" and punctuation are between the two values.
func (c *checker) hasArgsAfterCommand() bool {
	start, end := c.getCommand().EndOffset, c.getArgs().StartOffset
	if start > end {
		return false
	}
	between := string(c.file.Text[start:end])
	return strings.Count(between, ":")+strings.Count(between, "=") == 1 && !strings.ContainsAny(between, "/#")
}

func (c *checker) getSourceText(v *hujson.Value) string {
	return string(c.file.Text[v.StartOffset:v.EndOffset])
}
