package main

import (
	"context"
	"crypto/rand"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/srtkit/srtkit/internal/base/paths"
	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/srtexec"
)

// A prompter asks the user about each access that no rule covers, and stores the answers.
type prompter struct {
	console *console
	dir     string

	// nonce prefixes every prompt. The command cannot read the screen, so it cannot forge a prompt.
	nonce string

	mu        sync.Mutex // one question is asked at a time
	deniesAll bool       // the user has answered q
	answers   answers
}

// answers is what the user has allowed.
type answers struct {
	hosts []string
	dirs  []string // with all that they hold
	files []approvedFile
}

// An approvedFile is a single path, which may also become a directory.
type approvedFile struct {
	path   string
	wasDir bool // it was one already, so the answer said nothing about its content
	wasNew bool
}

func newPrompter(dir string) (*prompter, error) {
	console, err := openConsole()
	if err != nil {
		return nil, err
	}
	a := &prompter{console: console, dir: dir, nonce: strings.ToLower(rand.Text()[:4])}
	console.printLine("srtrun: in this run, a question is srtrun's only if it starts with [" + a.nonce + "]")
	return a, nil
}

// approve is a srtexec.Config.Approve.
func (a *prompter) approve(ctx context.Context, _ *exec.Cmd, v srtexec.Violation) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	isWrite := v.Kind == srtexec.DeniedWrite
	if isWrite && paths.IsWithinAny(v.Target, a.answers.dirs) {
		return true
	}
	if a.deniesAll {
		return false
	}
	question, choices := "Let the command connect to "+v.Target+"?", "y = yes"
	var dir string
	if isWrite {
		question = "Let the command " + strings.Replace(string(v.Operation), "change_metadata", "change the mode or times of", 1) + " " + v.Target + "?"
		dir = a.getOfferedDir(v.Target)
	}
	if dir != "" {
		choices += ", d = all of " + dir
	}
	switch a.promptChoice(ctx, question, choices+", n = no, q = no to all [n]:", dir != "") {
	case 'y':
		a.answers.add(v)
		return true
	case 'd':
		a.answers.dirs = append(a.answers.dirs, dir)
		return true
	case 'q':
		a.deniesAll = true
	}
	return false
}

// getOfferedDir returns the directory that one answer could allow as a whole, or "" if that would be too much.
func (a *prompter) getOfferedDir(target string) string {
	dir := filepath.Dir(target)
	if paths.IsDir(target) {
		dir = target
	}
	if isOverbroadGrant(dir, a.dir) {
		return ""
	}
	return dir
}

// promptChoice returns the first letter of the answer. Anything but a whole answer, such
// as a report from the terminal, brings the question again.
func (a *prompter) promptChoice(ctx context.Context, question, choices string, offersDir bool) (answer byte) {
	lines := []string{"[" + a.nonce + "] " + printable.EscapeLine(question), "[" + a.nonce + "] " + printable.EscapeLine(choices)}
	valid := map[string]byte{"y": 'y', "yes": 'y', "": 'n', "n": 'n', "no": 'n', "q": 'q'}
	if offersDir {
		valid["d"] = 'd'
	}
	a.console.runExclusively(func() {
		for answer == 0 {
			line, err := a.console.readPromptLine(ctx, lines)
			answer = valid[strings.ToLower(strings.TrimSpace(line))]
			if err != nil {
				answer = 'n'
			}
		}
	})
	return answer
}

func (a *answers) add(v srtexec.Violation) {
	if v.Kind == srtexec.DeniedWrite {
		a.files = append(a.files, approvedFile{path: v.Target, wasDir: paths.IsDir(v.Target), wasNew: !paths.Exists(v.Target)})
	} else {
		a.hosts = append(a.hosts, v.Target)
	}
}

// getAnswers returns the answers so far. It accepts a nil receiver.
func (a *prompter) getAnswers() answers {
	if a == nil {
		return answers{}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.answers
}
