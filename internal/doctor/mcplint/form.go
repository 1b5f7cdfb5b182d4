package mcplint

import (
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
)

// This file is about the form of a server's command line.

// parseCommandLine returns a local server's command and arguments, or nil.
func (c *checker) parseCommandLine() []word {
	command, list := c.getCommand(), c.getArgs()
	args := jsonedit.GetElements(list)
	form := "a string"
	if c.client.oneList {
		all := jsonedit.GetElements(command)
		list, form = nil, "a list of strings"
		if len(all) > 0 {
			command, args = &all[0], all[1:]
		} else if command != nil {
			command = new(hujson.Value{Value: hujson.String("")})
		}
	}
	text, _ := jsonedit.GetString(command)
	remote := slices.ContainsFunc([]string{"url", "serverUrl", "httpUrl"}, func(key string) bool { return jsonedit.Get(c.entry, key) != nil })
	isNote := strings.HasPrefix(c.name, "_") || strings.HasPrefix(c.name, "/")
	switch {
	case command == nil && (remote || isNote || c.client.extensions):
		return nil
	case strings.TrimSpace(text) == "":
		c.reportFinding(lint.Value, c.key, jsonedit.Fix{}, `has no program to run; give it a "command" that is %s, or a "url"`, form)
		return nil
	case !isKindOrAbsent(list, '['):
		c.reportFinding(lint.Value, list, jsonedit.Fix{}, `has "args" that are not a list; write each argument as a string in [...]`)
	}
	if !isKindOrAbsent(c.getEnv(), '{') {
		c.reportFinding(lint.Value, c.getEnv(), jsonedit.Fix{}, `has an %q that is not an object; write {"NAME": "value"}`, c.client.envKey)
	}
	line := []word{{text, command, true}}
	for i := range args {
		text, ok := jsonedit.GetString(&args[i])
		if !ok {
			c.reportFinding(lint.Value, &args[i], jsonedit.Fix{}, "has an argument that is not a string; put it in double quotes")
		}
		line = append(line, word{text, &args[i], true})
	}
	return line
}

func isKindOrAbsent(v *hujson.Value, kind hujson.Kind) bool {
	return v == nil || jsonedit.IsKind(v, kind) || jsonedit.IsKind(v, 'n')
}

// isCommandLine reports whether w is a whole command line, rather than a program path that contains a space.
func (c *checker) isCommandLine(w word) bool {
	fields := strings.Fields(w.text)
	if len(fields) < 2 {
		return false
	}
	if path, known := c.resolvePath(w); known && paths.Exists(path) {
		return false
	}
	first := word{text: fields[0]}
	path, known := c.resolvePath(first)
	isBareName := !strings.ContainsAny(first.text, `/\`) && !reference.MatchString(first.text)
	hasFlag := slices.ContainsFunc(fields[1:], func(f string) bool { return len(f) > 1 && strings.ContainsRune("-/", rune(f[0])) })
	return isBareName || hasFlag || first.isRunner() || known && isRegular(path)
}

// splitPlainWords splits a line whose meaning does not depend on a shell, and returns nil for any other.
func splitPlainWords(w word) []string {
	words := getTexts(w.splitWords())
	if strings.ContainsAny(w.text, "|&;<>()$`*?[~#\\\n") || len(words) < 2 || strings.Contains(words[0], "=") {
		return nil
	}
	return words
}

func (c *checker) reportUnsplitCommand(command word) {
	var fix jsonedit.Fix
	if words := splitPlainWords(command); words != nil {
		fix = c.replaceProgram(command, jsonedit.Quote(words...))
	}
	c.reportFinding(lint.OneString, command.from, fix, `has a whole command line as its program, which no shell splits; give each word a string of its own`)
}

// replaceProgram puts two or more quoted words in the place of the program, ahead of its arguments.
func (c *checker) replaceProgram(program word, quoted []string) jsonedit.Fix {
	if c.client.oneList {
		return jsonedit.Replace(program.from, quoted...)
	}
	return jsonedit.Replace(program.from, quoted[0]).And(c.prependArgs(quoted[1:]))
}

func (c *checker) prependArgs(items []string) jsonedit.Fix {
	list := "[" + strings.Join(items, ", ") + "]"
	switch args := c.getArgs(); {
	case args == nil:
		object, _ := c.getLaunchObject()
		for _, member := range jsonedit.IterateMembers(object) {
			if &member.Value == c.getCommand() {
				return jsonedit.AddAfter(c.file, member, "args", list)
			}
		}
	case jsonedit.IsKind(args, 'n'):
		return jsonedit.Replace(args, list)
	case !jsonedit.IsKind(args, '['):
	case c.getSourceText(args) == "[]" && c.hasArgsAfterCommand(): // the spaces tell Unwrap to keep the key
		return jsonedit.Replace(args, "[ "+strings.Join(items, ", ")+" ]")
	case len(jsonedit.GetElements(args)) == 0:
		return jsonedit.Append(args, items...)
	default:
		return jsonedit.InsertBefore(&jsonedit.GetElements(args)[0], items...)
	}
	return jsonedit.Fix{}
}

func (c *checker) reportUnsplitArgument(runner string, in invocation) {
	var fix jsonedit.Fix
	w := in.command[0]
	if words := splitPlainWords(w); words != nil && w.whole && !strings.HasPrefix(w.text, "-") && in.swallowed == nil {
		if !in.separated && runner == "srt" {
			words = slices.Insert(words, 0, "--")
		}
		fix = jsonedit.Replace(w.from, jsonedit.Quote(words...)...)
	}
	c.reportFinding(lint.OneString, w.from, fix, `gives its command as one string, which %s looks up as a program's name, and exits 127; make each word an element of "args", or put "-c" before it`, runner)
}

func (c *checker) checkSwallowed(in invocation) {
	if in.swallowed == nil {
		return
	}
	first, fix := in.command[0], jsonedit.Fix{}
	// A late --settings or "--" may have been meant for srt, and then the edit would change the policy or the arguments.
	ambiguous := slices.ContainsFunc(in.swallowed, func(w word) bool {
		return w.text == "--" || w.text == "-s" || strings.HasPrefix(w.text, "--settings")
	})
	if first.whole && !ambiguous && !in.shell && !strings.HasPrefix(first.text, "-") {
		fix = jsonedit.InsertBefore(first.from, `"--"`)
	}
	for _, w := range in.swallowed {
		flag, _, _ := strings.Cut(w.text, "=")
		if !strings.HasPrefix(flag, "--") {
			flag = flag[:2] // the rest may be a value
		}
		c.reportFinding(lint.Swallowed, w.from, fix, `does not get %q, because srt takes it; put "--" before %q`, flag, first.getProgramName())
	}
}
