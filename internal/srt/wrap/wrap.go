// Package wrap parses the shell command line that srt generates, so that it can be run without a shell and
// restricted further. It rejects any line that it cannot parse in full.
package wrap

import (
	"errors"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

// command is what the worker has srt wrap.
const command = "srtkit-agent"

// A Wrap is srt's sandbox for one command.
type Wrap struct {
	Program string   // bwrap or sandbox-exec
	Flags   []string // its options, apart from mounts and variables
	Mounts  []Mount

	Set   []string // NAME=value, for the command
	Unset []string

	Helper    string   // the program that applies seccomp, if there is one
	HelperEnv []string // NAME=value
	Files     []string // srt's own, to which the variables point the command
}

// Parse reads a line, and the NUL-separated mounts that were too long for it.
func Parse(line, mounts string) (*Wrap, error) {
	words, err := shlex.Split(line)
	if err != nil {
		return nil, err
	}
	if len(words) > 5 && words[3] == "srt-args" {
		words = words[5:]
	}
	if len(words) < 4 || words[len(words)-2] != "-c" {
		return nil, errors.New("srt command line does not end in a shell command")
	}
	script, words := words[len(words)-1], words[:len(words)-3]
	if strings.HasSuffix("/"+words[0], "/env") {
		return parseSeatbelt(words[1:], script)
	}
	if i := slices.Index(words, "--args"); mounts != "" && i > 0 && i+2 <= len(words) {
		words = slices.Replace(words, i, i+2, strings.Split(strings.TrimSuffix(mounts, "\x00"), "\x00")...)
	}
	return parseBwrap(words, script)
}

var javaAgent = lazy.Regexp(`-javaagent:(/[^"]*?\.jar)`)

func (w *Wrap) setVariable(name, value string) {
	w.Set = append(w.Set, name+"="+value)
	if jar := javaAgent().FindStringSubmatch(value); jar != nil {
		w.Files = append(w.Files, jar[1])
	} else if name == "SSL_CERT_FILE" {
		w.Files = append(w.Files, value)
	}
}

func parseSeatbelt(words []string, script string) (*Wrap, error) {
	w := &Wrap{}
	for len(words) > 3 {
		if words[0] == "-u" {
			w.Unset, words = append(w.Unset, words[1]), words[2:]
		} else if name, value, isVariable := strings.Cut(words[0], "="); isVariable {
			w.setVariable(name, value)
			words = words[1:]
		} else {
			break
		}
	}
	if len(words) != 3 || words[0] != "/usr/bin/sandbox-exec" || words[1] != "-p" || script != command {
		return nil, errors.New("srt command line does not run sandbox-exec")
	}
	w.Program, w.Flags = words[0], words[1:]
	return w, nil
}
