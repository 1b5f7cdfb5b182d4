package git

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

// SandboxOnly precedes each exec command that a sandbox adds to a rebase. srt
// sets the variable; without it the shell prints the message and exits non-zero.
const SandboxOnly = `: "${SANDBOX_RUNTIME:?a sandbox added this step, so it runs only in one}"; `

const todoSpace = " \t\r"

// todoCommands lists the commands of a todo list that run no program, with their abbreviations.
var todoCommands = strings.Fields("pick p revert edit e reword r fixup f squash s break b label l reset t merge m update-ref u noop drop d")

var startsWithLetter = lazy.Regexp(`^[a-zA-Z]`)

// splitTodoLine returns the first word of a line and the rest. A comment has no command.
func splitTodoLine(line string) (command, argument string) {
	line = strings.Trim(line, todoSpace+"\n")
	if !startsWithLetter().MatchString(line) {
		return "", ""
	}
	end := strings.IndexAny(line+" ", todoSpace)
	return line[:end], strings.TrimLeft(line[end:], todoSpace)
}

func isExec(command string) bool { return command == "exec" || command == "x" }

// ConfineTodo returns the todo list to store when a command changes old to text.
// The exec commands that old has stay as they are. Each new one gets SandboxOnly.
func ConfineTodo(old, text string) (string, error) {
	if strings.Contains(text, "\x00") {
		return "", errors.New("the todo list contains a NUL byte")
	}
	remaining := map[string]int{}
	for line := range strings.Lines(old) {
		if command, argument := splitTodoLine(line); isExec(command) {
			remaining[argument]++
		}
	}
	var result strings.Builder
	for line := range strings.Lines(text) {
		command, argument := splitTodoLine(line)
		switch {
		case command == "" || slices.Contains(todoCommands, command):
		case !isExec(command):
			return "", fmt.Errorf("the todo list has the unknown command %.40q", command)
		case argument == "" || strings.HasPrefix(argument, SandboxOnly):
		case remaining[argument] > 0:
			remaining[argument]--
		default:
			line = command + " " + SandboxOnly + argument + "\n"
		}
		result.WriteString(line)
	}
	return result.String(), nil
}

// ValidateSequencerTodo accepts the todo list of a cherry-pick or a revert.
func ValidateSequencerTodo(text string) error {
	for line := range strings.Lines(text) {
		if command, _ := splitTodoLine(line); !slices.Contains([]string{"", "pick", "p", "revert"}, command) {
			return fmt.Errorf("the todo list of a cherry-pick has the command %.40q", command)
		}
	}
	return nil
}

// ValidateStrategy accepts the merge strategies that are built into git. It runs git-merge-NAME for any other.
func ValidateStrategy(text string) error {
	name := strings.TrimSuffix(text, "\n")
	if !slices.Contains([]string{"", "ort", "recursive", "resolve", "octopus", "ours", "subtree"}, name) {
		return fmt.Errorf("merge strategy %.40q is not built into git", name)
	}
	return nil
}

var sequencerOptions = strings.Fields("no-commit edit allow-empty allow-empty-message drop-redundant-commits keep-redundant-commits signoff " +
	"record-origin allow-ff mainline strategy gpg-sign strategy-option allow-rerere-auto default-msg-cleanup")

// ValidateSequencerOptions accepts the options of a cherry-pick or a revert.
func ValidateSequencerOptions(settings []Setting) error {
	for _, s := range settings {
		name, isOption := strings.CutPrefix(s.Key, "options.")
		if !isOption || !slices.Contains(sequencerOptions, name) {
			return fmt.Errorf("%.80q is not an option of a cherry-pick", s.Key)
		}
		if err := ValidateStrategy(s.Value); name == "strategy" && err != nil {
			return err
		}
	}
	return nil
}

var (
	quotedWord  = lazy.Regexp(`^ *'((?:[^'\x00]|'\\['!]')*)'( |$)`)
	applyOption = lazy.Regexp(`^(--(no-)?(ignore-space-change|ignore-whitespace|reject)|--whitespace=[a-z-]+|--(exclude|include|directory)=.*|-[Cp]\d+)$`)
)

// ValidateApplyOptions accepts the options that git am passes to git apply, as it quotes them.
func ValidateApplyOptions(text string) error {
	for text = strings.TrimSpace(text); text != ""; {
		word := quotedWord().FindStringSubmatch(text)
		if word == nil {
			return errors.New("the options for git apply are not quoted as git am quotes them")
		}
		directory, hasDirectory := strings.CutPrefix(word[1], "--directory=")
		if !applyOption().MatchString(word[1]) || hasDirectory && !isValidPath(filepath.Clean(directory), false) {
			return fmt.Errorf("git am may not pass %.80q to git apply", word[1])
		}
		text = text[len(word[0]):]
	}
	return nil
}

// ValidateRererePaths accepts MERGE_RR, which lists the files that rerere reads and rewrites.
func ValidateRererePaths(text string) error {
	for record := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == 0 }) {
		if _, path, _ := strings.Cut(record, "\t"); !isValidPath(path, false) {
			return fmt.Errorf("rerere may not record the path %.200q", path)
		}
	}
	return nil
}

var reftableName = lazy.Regexp(`^[\w-]+\.(ref|log)\n?$`)

// ValidateReftableList accepts tables.list. git deletes the files that it names after a compaction.
func ValidateReftableList(text string) error {
	for line := range strings.Lines(text) {
		if !reftableName().MatchString(line) {
			return fmt.Errorf("%.200q is not the name of a reftable", line)
		}
	}
	return nil
}

// CommonDirContent is the only commondir that a command may write.
const CommonDirContent = "../..\n"

var pointerPath = lazy.Regexp(`^[^\x00-\x20"#]([^\x00-\x1f]*[^\x00-\x20])?$`)

// ResolvePointer returns the absolute path that text names, in a file whose paths
// are relative to dir. It accepts ".." only at the start, where dir alone decides its meaning.
func ResolvePointer(text, dir string) (string, error) {
	text = strings.TrimSuffix(text, "\n")
	if !pointerPath().MatchString(text) || filepath.Clean(text) != text {
		return "", fmt.Errorf("%.200q is not a clean path", text)
	}
	if filepath.IsAbs(text) {
		return text, nil
	}
	return filepath.Join(dir, text), nil
}
