package mcplint

import (
	"path"
	"slices"
	"strings"

	"github.com/google/shlex"
	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/host"
	"github.com/srtkit/srtkit/internal/runconfig"
)

// A word is one argument, and the JSON string that it came from.
type word struct {
	text  string
	from  *hujson.Value
	whole bool // it is all of a string in "args" or "env", which no shell has read
}

func getTexts(words []word) (all []string) {
	for _, w := range words {
		all = append(all, w.text)
	}
	return all
}

// splitWords reads a word as a shell line, or returns nil if its quotes do not match.
func (w word) splitWords() (words []word) {
	parts, err := shlex.Split(w.text)
	if err != nil {
		return nil
	}
	for _, part := range parts {
		words = append(words, word{text: part, from: w.from})
	}
	return words
}

// getProgramName returns the name that a word runs, without directory or version.
func (w word) getProgramName() string {
	text := strings.ReplaceAll(w.text, `\`, "/")
	if strings.HasPrefix(text, host.Package) || strings.HasSuffix(text, "/sandbox-runtime/dist/cli.js") {
		return "srt"
	}
	name, _, _ := strings.Cut(path.Base(text), "@")
	return strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd")
}

func (w word) isRunner() bool { return w.getProgramName() == "srt" || w.getProgramName() == "srtrun" }

func (w word) isShell() bool {
	return slices.Contains([]string{"sh", "bash", "zsh", "dash"}, w.getProgramName())
}

func (w word) isAssignment() bool {
	return !strings.HasPrefix(w.text, "-") && strings.Contains(w.text, "=")
}

// hasScript reports whether a shell's line goes on with -c, or the like, and a script.
func hasScript(line []word) bool { return len(line) > 2 && strings.HasSuffix(line[1].text, "c") }

// wrapperPrograms run the program that follows their own arguments.
var wrapperPrograms = []string{"env", "exec", "nice", "nohup", "npx", "bunx", "pnpx", "npm", "pnpm", "yarn", "node", "go", "wsl", "cmd"}

// findRunner returns line from srt or srtrun on, looking through the programs
// that may start one, and the variables that those set. It is nil if neither runs.
func findRunner(line []word) (rest, assigned []word) {
	for i, w := range line {
		switch {
		case w.isAssignment():
			assigned = append(assigned, w)
		case w.isRunner():
			return line[i:], assigned
		case w.isShell() && hasScript(line[i:]):
			return findRunner(getLastCommand(line[i+2].splitWords()))
		case slices.Contains(wrapperPrograms, w.getProgramName()):
		case i == 0 || !strings.HasPrefix(w.text, "-") && !slices.Contains([]string{"run", "tool", "dlx", "/c"}, w.text):
			return nil, nil
		}
	}
	return nil, nil
}

// getLastCommand drops what a shell line does first, such as "cd x &&".
func getLastCommand(words []word) []word {
	for i, w := range slices.Backward(words) {
		if w.text == "&&" || strings.HasSuffix(w.text, ";") {
			return words[i+1:]
		}
	}
	return words
}

// An invocation is how srt or srtrun reads its arguments.
type invocation struct {
	settings  *word
	shell     bool   // -c gave the command
	command   []word // as the user meant it
	separated bool   // "--" came before the command
	swallowed []word // those of command that srt keeps
	// The rest is only for srtrun.
	options   runconfig.Options
	uncertain bool  // a flag holds a variable that has no value here
	misread   *word // the flag or value that srtrun refuses
	err       error // and why
}

// parseSrt follows commander, which takes known flags from anywhere before "--".
func parseSrt(args []word) (in invocation) {
	passedFlag := false
	for i := 0; i < len(args); i++ {
		w, started := args[i], in.command != nil
		flag, value, hasValue := parseSrtFlag(w.text)
		switch {
		case w.text == "--":
			// commander keeps it only if an unknown flag came before.
			in.separated = !started
			if started && !passedFlag {
				in.swallowed = append(in.swallowed, w)
			}
			in.command = append(in.command, args[i+1:]...)
			return in
		case flag == "":
			passedFlag = passedFlag || strings.HasPrefix(w.text, "-")
			in.command = append(in.command, w)
		case started:
			in.command, in.swallowed = append(in.command, w), append(in.swallowed, w)
		case flag == "-s" || flag == "-c" || flag == "--control-fd":
			w.text = value
			if !hasValue && i+1 < len(args) {
				i++
				w = args[i]
			}
			if flag == "-s" {
				in.settings = &w
			}
			in.shell = in.shell || flag == "-c"
		}
	}
	return in
}

// parseSrtFlag returns which of srt's flags arg is, and the value joined to it.
func parseSrtFlag(arg string) (flag, value string, hasValue bool) {
	name, value, hasValue := strings.Cut(arg, "=")
	switch {
	case name == "--settings":
		return "-s", value, hasValue
	case name == "--control-fd":
		return name, value, hasValue
	case slices.Contains([]string{"--debug", "--version", "--help", "-h"}, arg):
		return arg, "", false
	case len(arg) >= 2 && arg[0] == '-' && strings.ContainsRune("cdsV", rune(arg[1])):
		return arg[:2], arg[2:], len(arg) > 2
	}
	return "", "", false
}
